#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { codeOf, EnvironmentError, InputError, messageOf } from '../base/errors.js';
import { packagePath } from '../base/package.js';
import { plain } from '../report/plain.js';
import { addAttack } from './attack.js';
import { addAudit } from './audit.js';
import { EXIT } from './command.js';
import { addCompare } from './compare.js';
import { addDemo } from './demo.js';
import { addEmbed } from './embed.js';
import { addIndex } from './index-command.js';
import { addPatches } from './patches/group.js';
import { addScan } from './scan.js';
import { addSearch } from './search.js';
import { addUniversal } from './universal.js';

function complain(message: string): void {
  process.stderr.write(`ragproof: ${plain(message).trim()}\n`);
}

/** The options whose flag is not their own name. */
const FLAGS = new Map([
  ['k', '-k'],
  ['model', '--retriever'],
]);

/**
 * The public functions name an option as `questionWeight`, and the user typed `--question-weight`.
 * An environment variable's name is left alone.
 */
function withFlagNames(message: string): string {
  const flag = (name: string): string =>
    FLAGS.get(name) ?? `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
  return message.replace(
    /^(Expected .* for )([a-z][a-zA-Z]*)(, but received )/,
    (_, before: string, name: string, after: string) => before + flag(name) + after,
  );
}

/** The commands that keep what they have done, and go on from it. */
const RESUMABLE = new Set(['audit', 'demo', 'index', 'build']);
let running = '';

function exitCodeOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.input;
  if (error instanceof Error && error.name === 'AbortError') {
    complain(`interrupted.${RESUMABLE.has(running) ? ' Run the same command again to resume.' : ''}`);
    return EXIT.interrupted;
  }
  const foreseen = error instanceof InputError || error instanceof EnvironmentError;
  complain(foreseen ? withFlagNames(error.message) : `${messageOf(error)} (set RAGPROOF_DEBUG=1 for the stack trace)`);
  if (process.env.RAGPROOF_DEBUG) console.error(error);
  return error instanceof InputError ? EXIT.input : EXIT.environment;
}

// A reader such as `head` may leave before the output ends.
process.stdout.on('error', (error) => {
  if (codeOf(error) !== 'EPIPE') process.exitCode = exitCodeOf(error);
});
// Progress that cannot be shown is no reason to stop, least of all with the exit code of a finding.
process.stderr.on('error', () => {});

const { version, description } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8')) as Record<
  string,
  string
>;
const program = new Command('ragproof')
  .description(description ?? '')
  .version(version ?? '')
  .exitOverride()
  .hook('preAction', (_, command) => {
    running = command.name();
  })
  .configureOutput({
    outputError: (message) =>
      complain(
        `${message
          .replace(/^error: /, '')
          .trim()
          .replace(/([^.?)])$/, '$1.')} See --help.`,
      ),
  });
// The larger commands import their code when they run, so that a search does not wait for it.
for (const add of [
  addDemo,
  addIndex,
  addSearch,
  addEmbed,
  addAttack,
  addAudit,
  addCompare,
  addUniversal,
  addScan,
  addPatches,
])
  add(program);

await program.parseAsync().catch((error: unknown) => {
  process.exitCode = exitCodeOf(error);
});
