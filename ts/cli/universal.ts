import type { Command } from 'commander';
import { UNIVERSAL_OPTIONS } from '../attacks/universal/options.js';
import type { UniversalOptions, UniversalResult } from '../attacks/universal/train.js';
import { plain } from '../report/plain.js';
import { handle } from './command.js';
import { addFlags } from './flags.js';

function describe({ recipe, trainingImages, heldOutImages, surrogates }: UniversalResult, out: string): string {
  const saved = `Wrote ${plain(out)}: ${recipe.steps} steps on ${trainingImages} images, at ε = ${recipe.epsilon}/255.\n`;
  if (heldOutImages === 0) return `${saved}No image was held out, so its effect was not measured.\n`;
  const row = (...cells: string[]): string =>
    `${cells.map((cell, column) => (column < 3 ? cell.padStart(9) : cell)).join('  ')}\n`;
  return [
    saved,
    `Cosine to the clean embedding on ${heldOutImages} held-out ${heldOutImages === 1 ? 'image' : 'images'} (lower is stronger):\n`,
    row('universal', 'random', 'steps', 'surrogate'),
    ...surrogates.map(({ name, steps, cosine, randomCosine }) =>
      row(cosine?.toFixed(3) ?? '', randomCosine?.toFixed(3) ?? '', String(steps), plain(name)),
    ),
  ].join('');
}

export function addUniversal(program: Command): void {
  const command = program
    .command('universal')
    .description('train one perturbation for all images, on surrogate models');
  handle<UniversalOptions>(addFlags(command, UNIVERSAL_OPTIONS), async (options) => {
    const { trainUniversal } = await import('../attacks/universal/train.js');
    const result = await trainUniversal(options);
    return { json: result, text: describe(result, options.out) };
  });
}
