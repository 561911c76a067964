import type { Command } from 'commander';
import { list, number } from './flags.js';

const SETTINGS = 'a setting follows a colon, as in jpeg:75';

function withWeightFlags(command: Command): Command {
  return command
    .option('--sac-weights <dir>', "folder of SAC's ONNX weights")
    .option('--diffender-weights <dir>', "folder of DIFFender's ONNX weights");
}

/** `--defense` for those that change an image, on a command that has a `--db` already. */
export function withFilterFlags(command: Command): Command {
  const names = 'jpeg, smooth, rescale, bit-depth, vrag, sac or diffender';
  return withWeightFlags(command.option('--defense <names>', `a row for each of ${names}; ${SETTINGS}`, list(String)));
}

/** `--defense`, and the flags that `DefenseOptions` names. */
export function withDefenseFlags(command: Command): Command {
  command
    .option(
      '--defense <names>',
      `jpeg, smooth, rescale, bit-depth, vrag, drift, sac or diffender; ${SETTINGS}`,
      list(String),
    )
    .option('--db <dir>', 'patch database for vrag, and thresholds for drift (default: the built-in one)');
  return withWeightFlags(command)
    .option(
      '--noise-threshold <score>',
      "the score from which drift rejects (default: the retriever's stored one)",
      number,
    )
    .option('--calibration <dir>', "clean photos to set drift's threshold on");
}
