import { Command, type OutputConfiguration } from 'commander';
import { packageFacts } from '../base/package.js';
import { addAttack } from './attack.js';
import { addAudit } from './audit.js';
import { addCompare } from './compare.js';
import { addDemo } from './demo.js';
import { addDoctor } from './doctor.js';
import { addEmbed } from './embed.js';
import { addIndex } from './index-command.js';
import { addPatches } from './patches/group.js';
import { addPrepare } from './prepare.js';
import { addScan } from './scan.js';
import { addSearch } from './search.js';
import { addUniversal } from './universal.js';
import { addWorker } from './worker.js';

/** Every command and flag. It throws where commander would exit. */
export function makeProgram(output: OutputConfiguration): Command {
  const { version, description } = packageFacts();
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
    addWorker,
    addCompare,
    addUniversal,
    addScan,
    addPatches,
    addPrepare,
    addDoctor,
  ])
    add(program);
  return program;
}
