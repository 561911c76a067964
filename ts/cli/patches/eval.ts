import { join } from 'node:path';
import type { Command } from 'commander';
import type { EvaluateOptions } from '../../evaluation/options.js';
import { plain } from '../../report/plain.js';
import { handle } from '../command.js';
import { withFilterFlags } from '../defense-flags.js';
import { list, number } from '../flags.js';
import { withDetectorFlags, withJudgeFlags } from '../screen-flags.js';

/** The flags of `scan` that take a list here. */
const LISTS = new Map<string, (text: string) => unknown>([
  ['distance', String],
  ['shots', number],
  ['prompt', String],
]);

export function addEval(patches: Command): void {
  const command = patches
    .command('eval')
    .description('measure the screen, on patches that it pastes or on labelled photos')
    .option('--images <dirs...>', 'folders of clean photos')
    .option('--labels <file>', 'photos labelled as patched or not, or COCO annotations; nothing is pasted')
    .option('--count <n>', 'photos to test on, half of them patched (default: 400)', number)
    .option('--calibration <n>', 'further photos, to set the threshold for 1% false positives (default: 300)', number)
    .option('--sizes <pixels>', 'on a 224 px photo (default: 25,50,55,65)', list(number))
    .option('--patches <paths...>', "files or folders; a folder's name is the family (default: the database's own)")
    .option('--mask <name>', 'alpha, square, round or triangle (default: alpha)')
    .option('--turn <degrees>', 'most that a patch is turned, either way (default: 0)', number)
    .option('--jpeg <quality>', 'save every test image as a JPEG first', number)
    .option('--attack <name>', 'pgd or patchfool: craft a patch for each photo')
    .option('--steps <n>', 'for that attack (default: 100)', number)
    .option('--harmless <n>', 'harmless stickers of each kind (default: a quarter of --count)', number)
    .option('--classifier <models>', 'measure their accuracy clean, attacked and behind each defence', list(String))
    .option('--classes <file>', "each photo's class (default: from ImageNet's names, or the clean prediction)")
    .option('--threshold <score>', "the score that flags an image (default: the database's)", number)
    .option('--out <dir>', 'write results.json, records.jsonl and report.html')
    .option('--seed <n>', 'for every random choice (default: 0)', number);
  for (const option of withJudgeFlags(withDetectorFlags(command)).options) {
    const parse = LISTS.get(option.name());
    if (parse) option.argParser(list(parse)).description += '; a list gives a row for each';
  }
  withFilterFlags(command);
  handle<EvaluateOptions>(command, async (options) => {
    const { evaluateScreen } = await import('../../evaluation/evaluate.js');
    const { evaluationText } = await import('../../report/evaluation/terminal.js');
    const evaluation = await evaluateScreen(options);
    const wrote = options.out === undefined ? '' : `\nReport: ${plain(join(options.out, 'report.html'))}\n`;
    return { json: evaluation, text: evaluationText(evaluation) + wrote };
  });
}
