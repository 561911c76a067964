import { basename, isAbsolute, resolve } from 'node:path';
import { at } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import { withDevice } from '../../graph/gpu/device.js';
import { loadSurrogate, type Surrogate } from '../../models/surrogate.js';
import { writeWhole } from '../../store/write.js';
import { toSafetensors } from '../arrays/safetensors.js';
import { checkWritable, stepReporter } from '../long-run.js';
import { Perturbation } from '../perturbation.js';
import { Draws } from './draws.js';
import { learn } from './learn.js';
import { measure } from './measure.js';
import { checkOptions, type Recipe, type UniversalOptions } from './options.js';
import { splitPhotos } from './photos.js';

export type { UniversalOptions } from './options.js';

export interface SurrogateResult {
  readonly name: string;
  /** How many steps chose it. */
  readonly steps: number;
  /** The mean cosine of a held-out photo's embedding to its clean one. `null` if none was held out. */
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

/** Trains one perturbation that moves any photo's embedding, on several surrogates, and saves it as safetensors. */
export async function trainUniversal(options: UniversalOptions): Promise<UniversalResult> {
  const { surrogates: names, recipe: asked } = checkOptions(options);
  const recipe = await withDevice(asked, options);
  const draws = new Draws(recipe.seed);
  const { training, heldOut } = await splitPhotos(options.images, options.holdOut, draws, options);
  await checkWritable(options.out);
  using scope = new Scope();
  const surrogates: Surrogate[] = [];
  for (const name of names) surrogates.push(scope.own(await loadSurrogate(name, options)));

  const onStep = stepReporter('Training', recipe.steps, Math.ceil(names.length / recipe.choose), options);
  const { change, chosen } = await learn(surrogates, training, draws, recipe, { signal: options.signal, onStep });
  // The file is for sharing, so it names a folder without the path to it.
  const trainedOn = surrogates.map(({ name }) => (isAbsolute(name) ? basename(name) : name));
  const metadata = { recipe: JSON.stringify({ ...recipe, surrogates: trainedOn, images: training.length }) };
  await writeWhole(options.out, toSafetensors(change, [recipe.size, recipe.size, 3], metadata));

  const saved = await Perturbation.read(options.out);
  const effects = heldOut.length > 0 ? await measure(saved, surrogates, heldOut, recipe, options) : [];
  return {
    out: resolve(options.out),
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
