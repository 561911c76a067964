import type { Command } from 'commander';
import { counted } from '../../report/format.js';
import { plain } from '../../report/plain.js';
import type { AddedPatches, AddPatchesOptions } from '../../screen/database/build.js';
import { handle } from '../command.js';
import { withPatchFlags } from './build.js';
import { calibrateHint, contents, lines } from './summary.js';

function describe(grown: AddedPatches): string {
  const { added, folder, thresholds } = grown;
  const head = plain(`Added ${counted(added.length, 'patch', 'patches')}. ${folder} holds ${contents(grown)}.`);
  if (added.length === 0 || thresholds.length === 0) return lines(head);
  return lines(
    head,
    'Its thresholds stay. They were set on fewer patches, so false positives may have risen.',
    calibrateHint(grown),
  );
}

export function addAdd(patches: Command): void {
  const command = patches
    .command('add')
    .description('add patches to a database, with no rebuild')
    .argument('<paths...>', 'patch images, or folders of them')
    .option('--db <dir>', 'the database; a new or empty folder starts as a copy of the built-in one')
    .option('--encoder <model>', "where the database's encoder is, if it has moved");
  handle<Omit<AddPatchesOptions, 'patches'>>(withPatchFlags(command), async (options) => {
    const { addPatches } = await import('../../screen/database/build.js');
    const grown = await addPatches({ ...options, patches: command.args });
    return { json: grown, text: describe(grown) };
  });
}
