import type { Command } from 'commander';
import type { CraftOptions, CraftResult } from '../../attacks/patches/craft.js';
import type { Compared } from '../../attacks/patches/measure.js';
import { CRAFT_OPTIONS } from '../../attacks/patches/options.js';
import { plain } from '../../report/plain.js';
import { handle } from '../command.js';
import { addFlags } from '../flags.js';

const CELL = 14;

function photos(count: number, kind = ''): string {
  return `${count} ${kind}${count === 1 ? 'photo' : 'photos'}`;
}

function summary({ recipe, targetClass, targetText, trainingImages }: CraftResult, out: string): string {
  const name = targetClass?.name ? ` (${targetClass.name})` : '';
  const toward = targetClass
    ? ` toward class ${targetClass.index}${name}`
    : targetText
      ? ` toward "${targetText}"`
      : '';
  const split = recipe.pieces > 1 ? ` in ${recipe.pieces} pieces` : '';
  const made =
    recipe.attack === 'brown'
      ? `a ${recipe.size} px patch${toward}, from ${recipe.steps} steps on ${photos(trainingImages)}`
      : `${photos(trainingImages)}, clean and with a ${recipe.size} px patch${split}${toward}, and labels.jsonl`;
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
  const command = patches.command('craft').description('craft an adversarial patch, and measure what it does');
  handle<CraftOptions>(addFlags(command, CRAFT_OPTIONS), async (options) => {
    const { craftPatch } = await import('../../attacks/patches/craft.js');
    const result = await craftPatch(options);
    return { json: result, text: `${[summary(result, options.out), ...effects(result)].join('\n')}\n` };
  });
}
