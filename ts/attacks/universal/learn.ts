/**
 * X-Transfer's training on the one descent loop. The perturbation is one tile, repeated, and that tile is
 * the loop's one iterate.
 */
import { at, range, sum } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import type { Stage } from '../../graph/stage.js';
import { decodeImage } from '../../image/decode.js';
import { sharpOf } from '../../image/encode.js';
import { toPixels } from '../../image/pixels.js';
import { cosine, isUsable, throughUnit, unit, type Vector } from '../../metrics/vectors.js';
import type { Surrogate } from '../../models/surrogate.js';
import { accumulate, addNoise, overlay, overlayAdjoint, type Window } from '../../native/pixels.js';
import { Tensor } from '../../native/tensor.js';
import { descend, epsilonBall, type Iterate } from '../descent.js';
import type { Recipe } from './options.js';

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

/** One surrogate, with its embedding of each clean image. */
class Arm {
  readonly #clean = new Map<string, Vector>();

  constructor(
    private readonly model: Surrogate,
    private readonly recipe: Recipe,
  ) {}

  /** The mean cosine of the perturbed images to the clean ones, and the gradient of each cosine at its image. */
  async lossAndGradients(
    views: readonly View[],
    perturbed: readonly Tensor[],
    scope: Scope,
  ): Promise<{ loss: number; gradients: Tensor[] }> {
    const clean = await this.#embedClean(views);
    const stage = await this.model.imageStage(this.recipe.precision, this.recipe.device);
    const { outputs, pullBack } = await stage(perturbed, scope);
    const embeddings = checkSurrogate(this.model, await Promise.all(outputs.map((tensor) => tensor.floats())));
    const outputGradients = embeddings.map(async (embedding, item) => ({
      item,
      tensor: scope.own(await Tensor.of(throughUnit(embedding, at(clean, item)), at(outputs, item).shape)),
    }));
    return {
      loss: sum(embeddings.map((embedding, item) => cosine(embedding, at(clean, item)))) / views.length,
      gradients: await pullBack(await Promise.all(outputGradients)),
    };
  }

  async #embedClean(views: readonly View[]): Promise<Vector[]> {
    const unseen = views.filter(({ file }) => !this.#clean.has(file));
    const images = unseen.map(({ tensor }) => tensor);
    const embeddings = checkSurrogate(this.model, await this.model.embedPixels(images, this.recipe.precision));
    for (const [index, { file }] of unseen.entries()) this.#clean.set(file, unit(at(embeddings, index)));
    return views.flatMap(({ file }) => this.#clean.get(file) ?? []);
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
    const drawn = range(recipe.batch).map(() => ({
      file: stream.next().value,
      window: randomWindow(draws, recipe.zoom),
    }));
    const views = await Promise.all(
      drawn.map(async (draw) => ({ ...draw, pattern, tensor: scope.own(await readTrainingImage(draw.file)) })),
    );
    const perturbed = scope.ownAll(await overlay(views, recipe.epsilon / RADIUS, recipe.epsilon));

    const gradient = scope.own(await Tensor.of(new Float32Array(3 * recipe.size ** 2), shape));
    let total = 0;
    for (const arm of bandit.choose(recipe.choose)) {
      // One surrogate's tapes are freed before the next runs.
      using tapes = new Scope();
      const { loss, gradients } = await at(arms, arm).lossAndGradients(views, perturbed, tapes);
      const terms = tapes.ownAll(await overlayAdjoint(views.map((view, i) => ({ ...view, tensor: at(gradients, i) }))));
      // Each image and surrogate has the same weight, since the sizes of their gradients differ by orders of magnitude.
      for (const term of terms) await accumulate([{ sum: gradient, term, keep: 1, unit: true }]);
      bandit.reward(arm, loss);
      total += 1 + loss;
    }
    const folded = scope.own(await Tensor.of(fold(await gradient.floats(), recipe.size, recipe.tiles), current.shape));
    return { outputs: [scope.own(await Tensor.of(Float32Array.of(total)))], pullBack: async () => [folded] };
  };
}

interface Learnt {
  /** [size, size, 3], where 127 is ε. */
  readonly change: Int8Array;
  /** How many steps chose each surrogate. */
  readonly chosen: readonly number[];
}

/**
 * Lowers the cosine between each perturbed image's embedding and the clean one's, on the surrogates that the bandit
 * chooses.
 */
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

/** X-Transfer's settings: the weight of exploration, and how fast an arm's average forgets. */
const EXPLORATION = 2;
const RATE = 0.01;

/** Chooses surrogates by an upper confidence bound. The reward is the loss, so the least fooled are chosen most. */
export class Bandit {
  readonly pulls: number[];
  readonly #rewards: number[];

  constructor(arms: number) {
    this.pulls = new Array<number>(arms).fill(0);
    this.#rewards = new Array<number>(arms).fill(0);
  }

  /** The `count` arms with the highest bounds. One that was never pulled comes first. */
  choose(count: number): number[] {
    const spread = EXPLORATION * Math.log(sum(this.pulls));
    const bounds = this.pulls.map((pulls, arm) =>
      pulls === 0 ? Number.MAX_VALUE : at(this.#rewards, arm) + Math.sqrt(spread / pulls),
    );
    return range(bounds.length)
      .sort((a, b) => at(bounds, b) - at(bounds, a))
      .slice(0, count);
  }

  reward(arm: number, value: number): void {
    const pulls = at(this.pulls, arm) + 1;
    this.pulls[arm] = pulls;
    // A plain mean at first: an average that starts from zero would favour whichever arm was pulled most.
    const rate = Math.max(RATE, 1 / pulls);
    this.#rewards[arm] = (1 - rate) * at(this.#rewards, arm) + rate * value;
  }
}

/** The share of images that get the whole perturbation, as they do when it is used. */
const WHOLE = 1 / 3;

/**
 * A part of the perturbation, enlarged by up to `zoom`. A model with a larger input, or one that crops or tiles, sees
 * it so. It also keeps the effect from resting on one spot, or on one model's grid of patches.
 */
function randomWindow(draws: Draws, zoom: number): Window {
  const side = draws.fraction() < WHOLE ? 1 : 1 / (1 + (zoom - 1) * draws.fraction());
  return { top: draws.fraction() * (1 - side), left: draws.fraction() * (1 - side), height: side, width: side };
}

/** A longer side costs time and memory, and shows a surrogate nothing more. */
const LONGEST_SIDE = 1024;

async function readTrainingImage(file: string): Promise<Tensor> {
  const image = await decodeImage(file);
  const { width, height } = image;
  if (Math.max(width, height) <= LONGEST_SIDE) return toPixels(image);
  const { data, info } = await sharpOf(image)
    .resize(LONGEST_SIDE, LONGEST_SIDE, { fit: 'inside' })
    .raw()
    .toBuffer({ resolveWithObject: true });
  return toPixels({ data, width: info.width, height: info.height });
}

/** Calls `visit` with where each of the tile's rows lies in the tile, and where each copy of it lies in the whole. */
function eachRow(size: number, tiles: number, visit: (inTile: number, inWhole: number, length: number) => void): void {
  const side = size / tiles;
  for (let y = 0; y < size; y++) {
    for (let x = 0; x < size; x += side) visit(3 * side * (y % side), 3 * (y * size + x), 3 * side);
  }
}

/**
 * [size / tiles, size / tiles, 3] to [size, size, 3]. Every copy adds to the tile's gradient, so far fewer images are
 * needed, and every part of an image gets the whole effect.
 */
export function repeat(tile: Int8Array, size: number, tiles: number): Int8Array {
  const whole = new Int8Array(3 * size * size);
  eachRow(size, tiles, (inTile, inWhole, length) => whole.set(tile.subarray(inTile, inTile + length), inWhole));
  return whole;
}

/** The adjoint of `repeat`. */
export function fold(whole: Float32Array, size: number, tiles: number): Float32Array {
  const tile = new Float32Array(whole.length / tiles ** 2);
  eachRow(size, tiles, (inTile, inWhole, length) => {
    for (let i = 0; i < length; i++) tile[inTile + i] = (tile[inTile + i] ?? 0) + (whole[inWhole + i] ?? 0);
  });
  return tile;
}
