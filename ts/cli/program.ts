import { Command, type OutputConfiguration } from 'commander';
import { packageFacts } from '../base/package.js';

/** Each command's module, in the order of `--help`. */
const COMMANDS = new Map<string, () => Promise<(program: Command) => void>>([
  ['demo', async () => (await import('./audit.js')).addDemo],
  ['index', async () => (await import('./retrieval.js')).addIndex],
  ['search', async () => (await import('./retrieval.js')).addSearch],
  ['embed', async () => (await import('./retrieval.js')).addEmbed],
  ['attack', async () => (await import('./audit.js')).addAttack],
  ['audit', async () => (await import('./audit.js')).addAudit],
  ['worker', async () => (await import('./audit.js')).addWorker],
  ['compare', async () => (await import('./compare.js')).addCompare],
  ['guard', async () => (await import('./guard.js')).addGuard],
  ['universal', async () => (await import('./universal.js')).addUniversal],
  ['scan', async () => (await import('./scan.js')).addScan],
  ['patches', async () => (await import('./patches.js')).addPatches],
  ['prepare', async () => (await import('./scan.js')).addPrepare],
  ['doctor', async () => (await import('./doctor.js')).addDoctor],
]);

/**
 * Every command and flag, or only the command `name` if there is one, so that a search does not wait for the audit's
 * code. It throws where commander would exit.
 */
export async function makeProgram(output: OutputConfiguration, name = ''): Promise<Command> {
  const { version, description } = packageFacts();
  const program = new Command('ragproof')
    .description(description)
    .version(version)
    .exitOverride()
    .configureOutput(output);
  const named = COMMANDS.get(name);
  for (const load of named ? [named] : COMMANDS.values()) (await load())(program);
  return program;
}
