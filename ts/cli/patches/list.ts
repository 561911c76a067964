import type { Command } from 'commander';
import { plain } from '../../report/plain.js';
import type { ListPatchesOptions, PatchDatabaseSummary } from '../../screen/database/open.js';
import { handle } from '../command.js';
import { contents, lines, noiseTable, table, thresholdTable } from './summary.js';

function describe(held: PatchDatabaseSummary): string {
  const rows = held.patches
    .toSorted((a, b) => a.family.localeCompare(b.family, 'en'))
    .map(({ family, name, examples }) => [family, name, String(examples)]);
  return lines(
    ...table([['family', 'patch', 'examples'], ...rows]),
    '',
    plain(`${held.folder} holds ${contents(held)}.`),
    plain(`Its encoder is ${held.encoder}.`),
    ...thresholdTable(held),
    ...noiseTable(held),
  );
}

export function addList(patches: Command): void {
  const command = patches
    .command('list')
    .description("show a database's patches, methods and thresholds")
    .option('--db <dir>', 'patch database (default: the built-in one)');
  handle<ListPatchesOptions>(command, async (options) => {
    const { listPatches } = await import('../../screen/database/open.js');
    const held = await listPatches(options);
    return { json: held, text: describe(held) };
  });
}
