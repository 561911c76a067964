import type { Command } from 'commander';
import { counted } from '../../report/format.js';
import { plain } from '../../report/plain.js';
import type { PatchDatabaseOptions } from '../../screen/database/build.js';
import type { PatchDatabaseSummary } from '../../screen/database/open.js';
import { handle } from '../command.js';
import { list, number } from '../flags.js';
import { calibrateHint, contents, lines, thresholdTable } from './summary.js';

/** As `PatchOptions` names them. */
export function withPatchFlags(command: Command): Command {
  return command
    .option('--mask <shape>', "alpha (the file's own outline), square, round or triangle (default: alpha)")
    .option('--family <name>', "the patches' family (default: the name of each one's folder)");
}

function describe(made: PatchDatabaseSummary): string {
  const provisional = made.thresholds.find((threshold) => threshold.provisional);
  return lines(
    plain(`Stored ${contents(made)}, in ${made.folder} with ${made.encoder}.`),
    ...thresholdTable(made),
    provisional
      ? `A threshold set on only ${counted(provisional.cleanImages, 'clean photo')} says little about false positives.`
      : "The threshold is the built-in database's, and was set with its patches.",
    calibrateHint(made),
  );
}

export function addBuild(patches: Command): void {
  const command = patches
    .command('build')
    .description('paste patches on photos, and store them as a database for "scan"')
    .requiredOption('--out <dir>', 'folder for the database')
    .option('--patches <paths...>', 'patch images, or folders of them (default: the built-in patches)')
    .option('--images <dir>', "ordinary photos to paste them on (default: the demo's)")
    .option('--method <names>', 'dense, paper or both (default: dense for DINOv2, otherwise paper)', list(String))
    .option('--encoder <model>', 'hub id or folder of the image model (default: DINOv2-small)');
  withPatchFlags(command)
    .option('--photos-per-patch <n>', 'photos that each patch is pasted on (default: 8)', number)
    .option('--placements <n>', 'times that it is pasted on each (default: 1)', number)
    .option('--sizes <pixels>', 'smallest and largest patch, on a photo of 224 px (default: 25,65)', list(number))
    .option('--grid <n>', 'cells along each side, for the paper method (default: 5)', number)
    .option('--cover <share>', "least share of a stored cell that the patch hides (default: the method's own)", number)
    .option('--background <dirs...>', "photos to measure the dense method's statistics on; they are not stored")
    .option('--seed <n>', 'for every random choice (default: 0)', number);
  handle<PatchDatabaseOptions>(command, async (options) => {
    const { buildPatchDatabase } = await import('../../screen/database/build.js');
    const made = await buildPatchDatabase(options);
    return { json: made, text: describe(made) };
  });
}
