import type { Command } from 'commander';
import type { CraftOptions, CraftResult } from '../../attacks/patches/craft.js';
import type { Compared } from '../../attacks/patches/measure.js';
import { plain } from '../../report/plain.js';
import { handle } from '../command.js';
import { gradientFlags, list, number } from '../flags.js';

const CELL = 14;

function photos(count: number, kind = ''): string {
  return `${count} ${kind}${count === 1 ? 'photo' : 'photos'}`;
}

function summary({ recipe, targetClass, targetText, trainingImages }: CraftResult, out: string): string {
  const name = targetClass?.name ? ` (${targetClass.name})` : '';
  const aim = targetClass ? ` toward class ${targetClass.index}${name}` : targetText ? ` toward "${targetText}"` : '';
  const made =
    recipe.attack === 'brown'
      ? `a ${recipe.size} px patch${aim}, from ${recipe.steps} steps on ${photos(trainingImages)}`
      : `${photos(trainingImages)}, clean and with a ${recipe.size} px patch${aim}, and labels.jsonl`;
  return plain(`Wrote ${out}: ${made}.`);
}

function effects({ recipe, measuredImages, classifiers, retriever }: CraftResult): string[] {
  if (measuredImages === 0) {
    return ['No photo was held out, so its effect was not measured. Give 5 photos or more, or pass --hold-out.'];
  }
  const line = (title: string, cells: readonly string[]): string =>
    `  ${title.padEnd(CELL + 6)}${cells.map((cell) => cell.padStart(CELL)).join('')}`;
  const row = (title: string, { patched, random, clean }: Compared, show: (value: number) => string): string =>
    line(title, [patched, random, clean].map(show));
  const share = (count: number): string => `${count} (${Math.round((100 * count) / measuredImages)}%)`;
  return [
    `On ${photos(measuredImages, recipe.attack === 'brown' ? 'held-out ' : '')}, beside noise of the same size and place:`,
    line('', ['patch', 'noise', 'clean']),
    ...classifiers.flatMap(({ classifier, onTarget, changed }) => [
      plain(classifier),
      ...(onTarget ? [row('target class', onTarget, share)] : []),
      row('changed prediction', changed, share),
    ]),
    ...(retriever
      ? [plain(retriever.retriever), row('cosine to the text', retriever.cosine, (mean) => mean.toFixed(3))]
      : []),
  ];
}

export function addCraft(patches: Command): void {
  const command = patches
    .command('craft')
    .description('craft an adversarial patch, and measure what it does')
    .requiredOption('--out <path>', 'the .png file to write, or for patchfool and pgd a new folder')
    .option('--attack <name>', 'brown: one patch for all photos; patchfool or pgd: one for each (default: brown)')
    .option('--images <dir>', "folder of photos (default: the demo's)")
    .option('--image <file>', 'one photo, for patchfool and pgd')
    .option('--classifier <models>', 'hub ids or folders (default: ResNet-50, or ViT-B/16 for patchfool)', list(String))
    .option('--target-class <class>', 'a number or a name (default: toaster for brown, any wrong class for the others)')
    .option('--target-text <text>', "pull a retriever's embedding to this text, in place of fooling a classifier")
    .option('--retriever <model>', 'the model for --target-text (default: SigLIP base)')
    .option('--size <pixels>', "the patch's side on a 224 px photo (default: 50)", number)
    .option('--resolution <pixels>', "the patch's own pixels along a side (default: the size)", number)
    .option('--mask <shape>', 'square, round or triangle (default: square)')
    .option('--start <image>', 'grey, noise or an image file (default: grey for brown, noise for the others)')
    .option('--steps <n>', 'steps for a patch (default: 500 for brown, 100 for the others)', number)
    .option('--optimizer <name>', 'sign, adam or sgd (default: adam, or sign for pgd)')
    .option('--rate <levels>', 'the first step, out of 255 (default: 16 for adam, 12 for the others)', number)
    .option('--smooth <weight>', 'weight of total variation; 1 is strong (default: 0)', number)
    .option('--batch <n>', 'brown: photos a step (default: 4)', number)
    .option('--scale <share>', 'brown: most that the size varies (default: 0.2)', number)
    .option('--turn <degrees>', 'brown: most that the patch is turned (default: 20)', number)
    .option('--print <strength>', 'brown: print-like changes to survive, from 0 to 1 (default: 0)', number)
    .option('--window <pixels>', 'brown: train on crops of this side, which is faster (default: 224)', number)
    .option('--hold-out <n>', 'brown: photos kept for measuring (default: a fifth, at most 100)', number)
    .option('--attention-weight <a>', 'patchfool: weight of the attention term (default: 5)', number)
    .option('--seed <n>', 'for every random choice (default: 0)', number);
  handle<CraftOptions>(gradientFlags(command), async (options) => {
    const { craftPatch } = await import('../../attacks/patches/craft.js');
    const result = await craftPatch(options);
    return { json: result, text: `${[summary(result, options.out), ...effects(result)].join('\n')}\n` };
  });
}
