#!/usr/bin/env node
import { inspect } from 'node:util';
import { CommanderError, type OutputConfiguration } from 'commander';
import { codeOf, EnvironmentError, InputError, messageOf } from '../base/errors.js';
import { flagOf } from '../base/wording.js';
import { plain } from '../report/plain.js';
import { EXIT } from './command.js';
import { makeProgram } from './program.js';
import { writeErr, writeOut } from './streams.js';

/** A URL that follows a mistyped flag, or stands in a path's place, is repeated in the message. */
function withoutPasswords(message: string): string {
  return message
    .replace(/(:\/\/)(?!user:password@)[^\s/:]*:[^\s/]*@/gi, '$1')
    .replace(/([?&]password=)[^\s&']+/gi, '$1[hidden]');
}

function complain(message: string): void {
  writeErr(`ragproof: ${plain(withoutPasswords(message)).trim()}\n`);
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
  const flag = (name: string): string => FLAGS.get(name) ?? flagOf(name);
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
  if (process.env.RAGPROOF_DEBUG) writeErr(`${withoutPasswords(inspect(error))}\n`);
  return error instanceof InputError ? EXIT.input : EXIT.environment;
}

// A reader such as `head` may leave before the output ends.
process.stdout.on('error', (error) => {
  if (codeOf(error) !== 'EPIPE') process.exitCode = exitCodeOf(error);
});
// Progress that cannot be shown is no reason to stop, least of all with the exit code of a finding.
process.stderr.on('error', () => {});

const output: OutputConfiguration = {
  writeOut,
  writeErr,
  outputError: (message) =>
    complain(
      `${message
        .replace(/^error: /, '')
        .trim()
        .replace(/([^.?)])$/, '$1.')} See --help.`,
    ),
};
const program = await makeProgram(output, process.argv[2]);
program.hook('preAction', (_, command) => {
  running = command.name();
});

await program.parseAsync().catch((error: unknown) => {
  process.exitCode = exitCodeOf(error);
});
