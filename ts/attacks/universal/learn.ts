/** X-Transfer's recipe on the one descent loop. The loop's one iterate is the perturbation's tile. */
import { at, range, sum } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import type { Stage } from '../../graph/stage.js';
import { cosine, isUsable, throughUnit, unit, type Vector } from '../../metrics/vectors.js';
import type { Surrogate } from '../../models/surrogate.js';
import { accumulate, addNoise, overlay, overlayAdjoint, type Window } from '../../native/pixels.js';
import { Tensor } from '../../native/tensor.js';
import { descend, epsilonBall, type Iterate } from '../descent.js';
import { Bandit } from './bandit.js';
import type { Draws } from './draws.js';
import type { Recipe } from './options.js';
import { readTrainingPhoto } from './photos.js';
import { fold, repeat } from './tiles.js';

/** The loop moves whole levels, and training needs finer steps. So the iterate is grey, and ±127 around it is ±ε. */
const GREY = 128;
const RADIUS = 127;
/** In those units. X-Transfer steps by ε/24 on batches far larger than these, whose noise momentum has to average. */
const FIRST_STEP = 24;
const MOMENTUM = 0.8;

interface View {
  readonly file: string;
  readonly tensor: Tensor;
  readonly pattern: Tensor;
  readonly window: Window;
}

/** One surrogate, and what it made of each clean photo. */
class Arm {
  readonly #clean = new Map<string, Vector>();

  constructor(
    private readonly model: Surrogate,
    private readonly recipe: Recipe,
  ) {}

  /** The mean cosine of the perturbed photos to the clean ones, and the gradient of each cosine at its photo. */
  async judge(
    views: readonly View[],
    perturbed: readonly Tensor[],
    scope: Scope,
  ): Promise<{ loss: number; gradients: Tensor[] }> {
    const clean = await this.#embedClean(views);
    const stage = await this.model.imageStage(this.recipe.precision, this.recipe.device);
    const { outputs, pullBack } = await stage(perturbed, scope);
    const embeddings = this.#checked(await Promise.all(outputs.map((tensor) => tensor.floats())));
    const seeds = embeddings.map(async (embedding, item) => ({
      item,
      tensor: scope.own(await Tensor.of(throughUnit(embedding, at(clean, item)), at(outputs, item).shape)),
    }));
    return {
      loss: sum(embeddings.map((embedding, item) => cosine(embedding, at(clean, item)))) / views.length,
      gradients: await pullBack(await Promise.all(seeds)),
    };
  }

  async #embedClean(views: readonly View[]): Promise<Vector[]> {
    const unseen = views.filter(({ file }) => !this.#clean.has(file));
    const photos = unseen.map(({ tensor }) => tensor);
    const embeddings = this.#checked(await this.model.embedPixels(photos, this.recipe.precision));
    for (const [index, { file }] of unseen.entries()) this.#clean.set(file, unit(at(embeddings, index)));
    return views.flatMap(({ file }) => this.#clean.get(file) ?? []);
  }

  #checked(embeddings: Vector[]): Vector[] {
    return checkSurrogate(this.model, embeddings);
  }
}

export function checkSurrogate(model: Surrogate, embeddings: Vector[]): Vector[] {
  if (embeddings.every(isUsable)) return embeddings;
  throw new InputError(`${model.name}: the model gave an embedding that is zero or not finite. Check its weights.`);
}

async function changeOf(current: Tensor, { size, tiles }: Recipe): Promise<Int8Array> {
  return repeat(new Int8Array((await current.levels()).map((level) => level - GREY).buffer), size, tiles);
}

/** From the perturbation to the sum, over a new batch and a new choice of surrogates, of one plus the cosine. */
function lossStage(
  arms: readonly Arm[],
  bandit: Bandit,
  files: readonly string[],
  draws: Draws,
  recipe: Recipe,
): Stage {
  const shape = [recipe.size, recipe.size, 3];
  const stream = draws.endless(files);
  return async (inputs, scope) => {
    const current = at(inputs, 0);
    const pattern = scope.own(await Tensor.of(new Float32Array(await changeOf(current, recipe)), shape));
    const drawn = range(recipe.batch).map(() => ({ file: stream.next().value, window: draws.window(recipe.zoom) }));
    const views = await Promise.all(
      drawn.map(async (draw) => ({ ...draw, pattern, tensor: scope.own(await readTrainingPhoto(draw.file)) })),
    );
    const perturbed = scope.ownAll(await overlay(views, recipe.epsilon / RADIUS, recipe.epsilon));

    const gradient = scope.own(await Tensor.of(new Float32Array(3 * recipe.size ** 2), shape));
    let total = 0;
    for (const arm of bandit.choose(recipe.choose)) {
      // One surrogate's tapes are freed before the next runs.
      using tapes = new Scope();
      const { loss, gradients } = await at(arms, arm).judge(views, perturbed, tapes);
      const terms = tapes.ownAll(await overlayAdjoint(views.map((view, i) => ({ ...view, tensor: at(gradients, i) }))));
      // Each photo and surrogate gets an equal say: the sizes of their gradients differ by orders of magnitude.
      for (const term of terms) await accumulate([{ sum: gradient, term, keep: 1, unit: true }]);
      bandit.reward(arm, loss);
      total += 1 + loss;
    }
    const folded = scope.own(await Tensor.of(fold(await gradient.floats(), recipe.size, recipe.tiles), current.shape));
    return { outputs: [scope.own(await Tensor.of(Float32Array.of(total)))], pullBack: async () => [folded] };
  };
}

export interface Learnt {
  /** [size, size, 3], where 127 is ε. */
  readonly change: Int8Array;
  /** How many steps chose each surrogate. */
  readonly chosen: readonly number[];
}

export async function learn(
  surrogates: readonly Surrogate[],
  files: readonly string[],
  draws: Draws,
  recipe: Recipe,
  { signal, onStep }: { readonly signal: AbortSignal | undefined; readonly onStep: () => void },
): Promise<Learnt> {
  const { steps } = recipe;
  const side = recipe.size / recipe.tiles;
  using original = await Tensor.of(new Uint8Array(3 * side * side).fill(GREY), [side, side, 3]);
  // The cosine is at its peak where nothing is changed, and has no gradient there.
  using current = await addNoise(original, RADIUS, recipe.seed);
  const iterate: Iterate = { original, current, gradients: 0 };
  const arms = surrogates.map((model) => new Arm(model, recipe));
  const bandit = new Bandit(arms.length);

  await descend([{ iterate, objectives: [async (loss) => ({ loss: at(loss, 0), gradient: Float32Array.of(1) })] }], {
    terms: [lossStage(arms, bandit, files, draws, recipe)],
    projection: epsilonBall(RADIUS),
    steps,
    stepSize: (step) => Math.ceil(FIRST_STEP * (1 - step / steps)),
    momentum: MOMENTUM,
    signal,
    onStep,
  });
  if (iterate.failure) throw new InputError(`Training stopped, as ${iterate.failure}. Check the surrogates' weights.`);
  return { change: await changeOf(current, recipe), chosen: bandit.pulls };
}
