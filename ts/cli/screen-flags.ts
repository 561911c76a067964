/** The flags that the screen's commands share. */
import type { Command } from 'commander';
import { number } from './flags.js';

/** As `DetectorOptions` names them. */
export function withDetectorFlags(command: Command): Command {
  return command
    .option('--db <dir>', 'patch database (default: the built-in one)')
    .option('--method <name>', 'dense, or paper for the 5×5 grid as published (default: dense)')
    .option('--encoder <model>', "hub id or folder of the image model (default: the database's own)")
    .option('--distance <name>', 'cosine, l2, l1 or wasserstein, for --method paper (default: cosine)');
}

/** As `JudgeOptions` names them. */
export function withJudgeFlags(command: Command): Command {
  return command
    .option(
      '--vlm <model>',
      'the model that decides: local, a hub id, a folder or an OpenAI-compatible URL (default: none)',
    )
    .option('--vlm-model <name>', "the model's name at that URL")
    .option('--shots <n>', 'retrieved examples to show it, from 0 to 6 (default: 4)', number)
    .option('--prompt <name>', 'combined, instruction, images, patches or reasoning (default: combined)')
    .option('--ask <when>', 'candidates, region or always (default: candidates, or always for --method paper)')
    .option('--max-tokens <n>', 'its longest reply (default: 64, or 512 for --prompt reasoning)', number)
    .option('--concurrency <n>', 'most requests in flight to an endpoint (default: 4)', number)
    .option('--timeout <seconds>', 'for one request to an endpoint (default: 300)', number);
}
