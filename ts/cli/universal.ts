import type { Command } from 'commander';
import type { UniversalOptions, UniversalResult } from '../attacks/universal/train.js';
import { plain } from '../report/plain.js';
import { handle } from './command.js';
import { gradientFlags, list, number } from './flags.js';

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
    .description('train one perturbation for all images, on surrogate models')
    .requiredOption('--images <dir>', 'folder of photos')
    .requiredOption('--out <file>', 'the .safetensors file to write')
    .option('--surrogate <models>', 'retrievers or DINOv2 (default: SigLIP base and DINOv2-small)', list(String))
    .option('--epsilon <levels>', 'largest change, out of 255 (default: 8)')
    .option('--steps <n>', 'steps in all (default: 1000)', number)
    .option('--batch <n>', 'photos a step (default: 4)', number)
    .option('--choose <n>', 'surrogates a step (default: a quarter of them, rounded up)', number)
    .option('--size <pixels>', "the perturbation's side (default: 224)", number)
    .option('--tiles <n>', 'copies of one tile along each side; 1 for no repeats (default: 8)', number)
    .option('--zoom <factor>', 'most that a part of it is enlarged in training; 1 for never (default: 2.5)', number)
    .option('--hold-out <n>', 'photos kept for measuring (default: a tenth, at most 100)', number)
    .option('--seed <n>', 'for every random choice (default: 0)', number);
  handle<UniversalOptions>(gradientFlags(command), async (options) => {
    const { trainUniversal } = await import('../attacks/universal/train.js');
    const result = await trainUniversal(options);
    return { json: result, text: describe(result, options.out) };
  });
}
