import type { Command } from 'commander';
import { list, number } from './flags.js';

/** `--defense`, and the flags that `DefenseOptions` names. A command may have a `--db` of its own already. */
export function withDefenseFlags(command: Command): Command {
  command.option(
    '--defense <names>',
    'jpeg, smooth, rescale, bit-depth, vrag, drift, sac or diffender; a setting follows a colon, as in jpeg:75',
    list(String),
  );
  if (!command.options.some((option) => option.long === '--db')) {
    command.option('--db <dir>', 'patch database for vrag, and thresholds for drift (default: the built-in one)');
  }
  return command
    .option('--sac-weights <dir>', "folder of SAC's ONNX weights")
    .option('--diffender-weights <dir>', "folder of DIFFender's ONNX weights")
    .option(
      '--noise-threshold <score>',
      "the score from which drift rejects (default: the retriever's stored one)",
      number,
    )
    .option('--calibration <dir>', "clean photos to set drift's threshold on");
}
