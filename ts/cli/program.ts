import { readFileSync } from 'node:fs';
import { Command, type OutputConfiguration } from 'commander';
import { packagePath } from '../base/package.js';
import { addAttack } from './attack.js';
import { addAudit } from './audit.js';
import { addCompare } from './compare.js';
import { addDemo } from './demo.js';
import { addEmbed } from './embed.js';
import { addIndex } from './index-command.js';
import { addPatches } from './patches/group.js';
import { addScan } from './scan.js';
import { addSearch } from './search.js';
import { addUniversal } from './universal.js';

/** Every command and flag. It throws where commander would exit. */
export function makeProgram(output: OutputConfiguration): Command {
  const { version = '', description = '' }: Record<string, string> = JSON.parse(
    readFileSync(packagePath('package.json'), 'utf8'),
  );
  const program = new Command('ragproof')
    .description(description)
    .version(version)
    .exitOverride()
    .configureOutput(output);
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
  return program;
}
