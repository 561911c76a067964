import type { Command } from 'commander';
import type { CalibrateOptions } from '../../screen/calibrate.js';
import { handle } from '../command.js';
import { list, number } from '../flags.js';

export function addCalibrate(patches: Command): void {
  const command = patches
    .command('calibrate')
    .description("set a database's threshold on your own clean images")
    .requiredOption('--db <dir>', 'patch database; a new folder starts as a copy of the built-in one')
    .requiredOption('--images <dirs...>', 'folders of clean images, like those that you will scan')
    .option('--false-positives <rate>', 'share of clean images to flag, as 1% or 0.01 (default: 1%)')
    .option('--roc', "paste patches on half of the images, and take the ROC curve's best point")
    .option('--patches <paths...>', "files or folders, for --roc (default: the database's own)")
    .option('--method <name>', 'dense, or paper for the 5×5 grid as published (default: dense)')
    .option('--encoder <model>', "hub id or folder of the image model (default: the database's own)")
    .option(
      '--distance <names>',
      'any of cosine, l2, l1 and wasserstein, for --method paper (default: cosine)',
      list(String),
    )
    .option('--seed <n>', 'for the pasting (default: 0)', number)
    .option('--noise', 'set the threshold of scan --noise and of the drift defence instead')
    .option('--retriever <model>', 'hub id, folder or .onnx file, for --noise (default: SigLIP base)');
  handle<CalibrateOptions>(command, async (options) => {
    const { calibrateScreen } = await import('../../screen/calibrate.js');
    const { calibrationText } = await import('../../report/calibration.js');
    const result = await calibrateScreen(options);
    return { json: result, text: calibrationText(result) };
  });
}
