/** The flags that the screen's commands share. */
import type { Command } from 'commander';

/** As `DetectorOptions` names them. */
export function withDetectorFlags(command: Command): Command {
  return command
    .option('--db <dir>', 'patch database (default: the built-in one)')
    .option('--method <name>', 'dense, or paper for the 5×5 grid as published (default: dense)')
    .option('--encoder <model>', "hub id or folder of the image model (default: the database's own)")
    .option('--distance <name>', 'cosine, l2, l1 or wasserstein, for --method paper (default: cosine)');
}
