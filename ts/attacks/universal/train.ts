/** From a folder of images to a universal perturbation, saved, and measured as it was saved. */

import { basename, isAbsolute, resolve } from 'node:path';
import { at, chunks, sum } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { parseOptions } from '../../base/schema.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { withDevice } from '../../graph/gpu/device.js';
import { readPixels } from '../../image/pixels.js';
import { cosine } from '../../metrics/vectors.js';
import { loadSurrogate, type Surrogate } from '../../models/surrogate.js';
import { threadCount } from '../../native/machine.js';
import { addNoise } from '../../native/pixels.js';
import { writeWhole } from '../../store/write.js';
import { toSafetensors } from '../array-files.js';
import { Perturbation } from '../perturbation.js';
import { checkWritable, splitImages, stepReporter } from '../training.js';
import { checkSurrogate, learn } from './learn.js';
import { type Recipe, UNIVERSAL_OPTIONS, type UniversalOptions, universalRecipe } from './options.js';

export type { UniversalOptions };

export interface SurrogateResult {
  readonly name: string;
  /** How many steps chose it. */
  readonly steps: number;
  /** The mean cosine of a held-out image's embedding to its clean one. `null` if none was held out. */
  readonly cosine: number | null;
  /** The same with uniform noise of the same ε. */
  readonly randomCosine: number | null;
}

export interface UniversalResult {
  readonly out: string;
  /** The file's SHA-256. */
  readonly digest: string;
  readonly recipe: Recipe;
  readonly trainingImages: number;
  readonly heldOutImages: number;
  readonly surrogates: readonly SurrogateResult[];
}

/** Trains one perturbation that moves any image's embedding, on several surrogates, and saves it as safetensors. */
export async function trainUniversal(options: UniversalOptions): Promise<UniversalResult> {
  const { images, out, holdOut, surrogate: names, ...tuning } = parseOptions(UNIVERSAL_OPTIONS, options);
  const asked = universalRecipe(tuning, names.length);
  const recipe = await withDevice(asked, options);
  const draws = new Draws(recipe.seed);
  const { training, heldOut } = await splitImages(images, holdOut, draws, options);
  await checkWritable(out);
  using scope = new Scope();
  const surrogates: Surrogate[] = [];
  for (const name of names) surrogates.push(scope.own(await loadSurrogate(name, options)));

  const onStep = stepReporter('Training', recipe.steps, Math.ceil(names.length / recipe.choose), options);
  const { change, chosen } = await learn(surrogates, training, draws, recipe, { signal: options.signal, onStep });
  // The file is for sharing, so it names a folder without the path to it.
  const trainedOn = surrogates.map(({ name }) => (isAbsolute(name) ? basename(name) : name));
  const metadata = { recipe: JSON.stringify({ ...recipe, surrogates: trainedOn, images: training.length }) };
  await writeWhole(out, toSafetensors(change, [recipe.size, recipe.size, 3], metadata));

  const saved = await Perturbation.read(out);
  const effects = heldOut.length > 0 ? await measure(saved, surrogates, heldOut, recipe, options) : [];
  return {
    out: resolve(out),
    digest: saved.digest,
    recipe,
    trainingImages: training.length,
    heldOutImages: heldOut.length,
    surrogates: surrogates.map(({ name }, index) => ({
      name,
      steps: at(chosen, index),
      cosine: effects[index]?.perturbed ?? null,
      randomCosine: effects[index]?.random ?? null,
    })),
  };
}

/** Mean cosines between a changed image's embedding and the clean one's. Lower is stronger. */
interface Effect {
  readonly perturbed: number;
  /** With uniform noise of the same ε. */
  readonly random: number;
}

/** The effect on each surrogate: in float32, on the images at their own size. */
export async function measure(
  perturbation: Perturbation,
  surrogates: readonly Surrogate[],
  files: readonly string[],
  { epsilon, seed }: { readonly epsilon: number; readonly seed: number },
  { signal, onProgress }: TaskOptions,
): Promise<Effect[]> {
  const effects = surrogates.map((): Effect[] => []);
  let done = 0;
  for (const batch of chunks(files, threadCount())) {
    signal?.throwIfAborted();
    using scope = new Scope();
    const versions = await Promise.all(
      batch.map(async (file, index) => {
        const clean = scope.own(await readPixels(file));
        const stream = (seed % 2 ** 20) * 2 ** 32 + done + index;
        return [
          clean,
          scope.own(await perturbation.apply(clean, epsilon)),
          scope.own(await addNoise(clean, epsilon, stream)),
        ];
      }),
    );
    for (const [index, model] of surrogates.entries()) {
      for (const three of chunks(checkSurrogate(model, await model.embedPixels(versions.flat(), 'float32')), 3)) {
        const clean = at(three, 0);
        at(effects, index).push({ perturbed: cosine(at(three, 1), clean), random: cosine(at(three, 2), clean) });
      }
    }
    done += batch.length;
    onProgress?.({ label: 'Measuring on held-out images', done, total: files.length, unit: 'images' });
  }
  return effects.map((each) => ({
    perturbed: sum(each.map(({ perturbed }) => perturbed)) / files.length,
    random: sum(each.map(({ random }) => random)) / files.length,
  }));
}
