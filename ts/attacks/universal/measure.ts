import { at, chunks, sum } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { readPixels } from '../../image/pixels.js';
import { cosine } from '../../metrics/vectors.js';
import type { Surrogate } from '../../models/surrogate.js';
import { threadCount } from '../../native/machine.js';
import { addNoise } from '../../native/pixels.js';
import type { Perturbation } from '../perturbation.js';
import { checkSurrogate } from './learn.js';

/** Mean cosines between a changed photo's embedding and the clean one's. Lower is stronger. */
export interface Effect {
  readonly perturbed: number;
  /** With uniform noise of the same ε. */
  readonly random: number;
}

/** The effect on each surrogate: in float32, on the photos at their own size. */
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
    const pictures = await Promise.all(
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
      for (const three of chunks(checkSurrogate(model, await model.embedPixels(pictures.flat(), 'float32')), 3)) {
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
