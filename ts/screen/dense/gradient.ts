/**
 * The dense score with a way back, for an attacker who knows the screen. Spots are chosen without gradients. An image's
 * score is its best spot's, so the gradient passes through that spot's survey window and its close look alone.
 */
import { at, product, range } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import type { Stage } from '../../graph/stage.js';
import { combine, dot, throughUnit, unit, type Vector } from '../../metrics/vectors.js';
import { crop } from '../../native/patches.js';
import { accumulate, cropAdjoint, sidesOf } from '../../native/pixels.js';
import { Tensor } from '../../native/tensor.js';
import type { Entries, Region } from '../method.js';
import type { Area, View } from './geometry.js';
import { codeSpan, type Discriminant, type LookName, type Network, type Statistics } from './network.js';

/** What one spot's score was made of. */
interface ScoreTerms {
  readonly survey: View;
  /** The survey's tokens whose mean score is the spot's peak. */
  readonly window: Area;
  readonly close: View;
  /** The close look's code. */
  readonly code: Vector;
  /** The score's slope along the peak, the close look's score, and the code's cosine to its nearest entry. */
  readonly slopes: { readonly peak: number; readonly close: number; readonly likeness: number };
  /** What was then taken from the score. */
  readonly discount: number;
}

export interface ScoredRegion extends Region {
  readonly grounds: ScoreTerms;
}

/** Each image's best region. */
type Best = (images: readonly Tensor[]) => Promise<ScoredRegion[]>;

/** The gradient at the survey's features: [tokens, features]. */
function surveyGradient(
  { survey, window: [x, y, wide, high], slopes }: ScoreTerms,
  { direction }: Discriminant,
): Float32Array {
  const gradient = new Float32Array(survey.rows * survey.columns * direction.length);
  const each = combine([[slopes.peak / (wide * high), direction]]);
  for (const token of range(wide * high)) {
    gradient.set(each, ((y + Math.floor(token / wide)) * survey.columns + x + (token % wide)) * direction.length);
  }
  return gradient;
}

/** The gradient at the close look's one feature. Its code is the values from `start`, whitened. */
async function closeGradient(
  { code, slopes }: ScoreTerms,
  discriminant: Discriminant,
  start: number,
  entries: Entries,
): Promise<Float32Array> {
  const gradient = combine([[slopes.close, discriminant.direction]]);
  const nearest = slopes.likeness === 0 ? undefined : await entries.nearestVector(code);
  if (!nearest) return gradient;
  const width = code.length;
  const atCode = throughUnit(code, combine([[slopes.likeness, unit(nearest)]]));
  for (const row of range(width)) {
    const place = start + row;
    gradient[place] =
      at(gradient, place) + dot(discriminant.whitening.subarray(row * width, (row + 1) * width), atCode);
  }
  return gradient;
}

/** Each output is `match`'s own score. The passes that keep a tape are run only for an image that is pulled back. */
export function scoreStage(network: Network, statistics: Statistics, entries: Entries, best: Best): Stage {
  const [codeStart] = codeSpan(network.encoder.model, 'close');

  async function through(look: LookName, image: Tensor, view: View, gradient: Vector, scope: Scope): Promise<Tensor> {
    const part = scope.ownAll(await crop([{ tensor: image, box: view.box }]));
    const pass = await (await network.stage(look, view))(part, scope);
    const tensor = scope.own(await Tensor.of(gradient, at(pass.outputs, 0).shape));
    const atPart = at(await pass.pullBack([{ item: 0, tensor }]), 0);
    return scope.own(at(await cropAdjoint([{ seed: atPart, box: view.box, whole: sidesOf(image.shape) }]), 0));
  }

  async function gradientOf(image: Tensor, grounds: ScoreTerms, weight: number, scope: Scope): Promise<Tensor> {
    const sum = scope.own(await Tensor.of(new Float32Array(product(image.shape)), image.shape));
    const add = async (look: LookName, gradient: Vector): Promise<void> => {
      using taped = new Scope();
      const term = await through(look, image, grounds[look], combine([[weight, gradient]]), taped);
      await accumulate([{ sum, term, keep: 1, unit: false }]);
    };
    if (weight === 0) return sum;
    if (grounds.slopes.peak !== 0) await add('survey', surveyGradient(grounds, statistics.survey));
    await add('close', await closeGradient(grounds, statistics.close, codeStart, entries));
    return sum;
  }

  return async (images, scope) => {
    const regions = await best(images);
    const outputs: Tensor[] = [];
    for (const { score } of regions) outputs.push(scope.own(await Tensor.of(Float32Array.of(score))));
    return {
      outputs,
      async pullBack(gradients) {
        const atImages: Tensor[] = [];
        for (const { item, tensor } of gradients) {
          const weight = at(await tensor.floats(), 0);
          atImages.push(await gradientOf(at(images, item), at(regions, item).grounds, weight, scope));
        }
        return atImages;
      },
    };
  };
}
