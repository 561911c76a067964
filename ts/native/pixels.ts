/** The native calls on whole images: preprocessing, attack steps and filters, each beside its adjoint. */
import { type Addon, addon, type Box, type Fitting, type PreprocessPlan, type Sides, type Window } from './addon.js';
import { callOnHost, changing, changingOn, making, makingEach, makingOnHost, Tensor } from './tensor.js';

export type { Axis, Fitting, PreprocessPlan, Sides, Window } from './addon.js';

interface Planned {
  readonly tensor: Tensor;
  readonly plan: PreprocessPlan;
}

/** [height, width, 3] levels to a model's [1, 3, rows, columns] input. */
export function preprocess(items: readonly Planned[]): Promise<Tensor[]> {
  return makingEach(items, addon().preprocess);
}

/** A gradient at the model's input, to the gradient at the image's own levels. */
export function preprocessAdjoint(items: readonly Planned[]): Promise<Tensor[]> {
  return makingEach(items, addon().preprocessAdjoint);
}

interface SignStep {
  readonly original: Tensor;
  readonly gradient: Tensor;
  readonly current: Tensor;
  readonly step: number;
  readonly epsilon: number;
}

/** Moves each `current` downhill in place, within ε and 0..255. Gives each gradient's sum of magnitudes. */
export function signStep(items: readonly SignStep[]): Promise<number[]> {
  return changing(
    items.map(({ current }) => current),
    items.flatMap(({ original, gradient }) => [original, gradient]),
    (of) =>
      addon().signStep(
        items.map((item) => ({
          ...item,
          original: of(item.original),
          gradient: of(item.gradient),
          current: of(item.current),
        })),
      ),
  );
}

/** [2, height, width, 3] floats: `current`'s change and the one before it, with noise of ±`spread` on both. */
export async function startChange(original: Tensor, current: Tensor, spread: number, seed: number): Promise<Tensor> {
  return new Tensor(
    await callOnHost([original, current], (of) => addon().startChange(of(original), of(current), spread, seed)),
  );
}

interface RealStep extends SignStep {
  /** From `startChange`. */
  readonly change: Tensor;
  /** The share of the last move that is made again. */
  readonly inertia: number;
}

/** As `signStep`, but it is the real-valued `change` that moves, by any `step`, and `current` is that rounded. */
export function realStep(items: readonly RealStep[]): Promise<number[]> {
  return changingOn(
    undefined,
    items.flatMap(({ current, change }) => [current, change]),
    items.flatMap(({ original, gradient }) => [original, gradient]),
    (of) =>
      addon().realStep(
        items.map(({ original, gradient, change, current, ...size }) => ({
          ...size,
          ...{ original: of(original), gradient: of(gradient), change: of(change), current: of(current) },
        })),
      ),
  );
}

/** Sets `current` to the original, moved against `direction` in whole levels within ε and a root mean square of `size`. */
export function sizedChange(
  original: Tensor,
  direction: Tensor,
  size: number,
  epsilon: number,
  current: Tensor,
): Promise<number> {
  return changingOn(undefined, [current], [original, direction], (of) =>
    addon().sizedChange(of(original), of(direction), size, epsilon, of(current)),
  );
}

interface Square extends Pick<SignStep, 'original' | 'current' | 'epsilon'> {
  readonly box: Box;
  readonly seed: number;
  /** Whether each column has signs of its own. */
  readonly striped: boolean;
}

/** Copies of each `current` in whose box each channel is the original's plus or minus ε. */
export function drawSquare(items: readonly Square[]): Promise<Tensor[]> {
  return makingOnHost(
    items.flatMap(({ original, current }) => [original, current]),
    (of) =>
      addon().drawSquare(items.map((item) => ({ ...item, original: of(item.original), current: of(item.current) }))),
  );
}

interface Addition {
  readonly sum: Tensor;
  readonly term: Tensor;
  readonly keep: number;
  /** Whether the term is first scaled to a mean magnitude of 1. */
  readonly unit: boolean;
}

/** `sum = keep * sum + term`, in place. Gives each term's sum of magnitudes. */
export function accumulate(items: readonly Addition[]): Promise<number[]> {
  return changing(
    items.map(({ sum }) => sum),
    items.map(({ term }) => term),
    (of) => addon().accumulate(items.map((item) => ({ ...item, sum: of(item.sum), term: of(item.term) }))),
  );
}

/** An image, or a gradient of its size, and the [height, width, 3] floats that are stretched over it. */
interface Covered {
  readonly tensor: Tensor;
  readonly pattern: Tensor;
  /** Default: the whole pattern. */
  readonly window?: Window | undefined;
}

const WHOLE: Window = { top: 0, left: 0, height: 1, width: 1 };

function covering(items: readonly Covered[], call: Addon['overlayAdjoint']): Promise<Tensor[]> {
  return makingOnHost(
    items.flatMap(({ tensor, pattern }) => [tensor, pattern]),
    (of) =>
      call(items.map(({ tensor, pattern, window = WHOLE }) => ({ tensor: of(tensor), pattern: of(pattern), window }))),
  );
}

/** Copies with `scale` times the pattern added: clamped to ±ε, resized bilinearly, and rounded to whole levels. */
export function overlay(items: readonly Covered[], scale: number, epsilon: number): Promise<Tensor[]> {
  return covering(items, (covered) => addon().overlay(covered, scale, epsilon));
}

/** A gradient at each image, to the gradient at its scaled pattern. */
export function overlayAdjoint(items: readonly Covered[]): Promise<Tensor[]> {
  return covering(items, addon().overlayAdjoint);
}

/** A copy with a whole number from -ε to ε added to each level. */
export async function addNoise(original: Tensor, epsilon: number, seed: number): Promise<Tensor> {
  return new Tensor(await callOnHost([original], (of) => addon().addNoise(of(original), epsilon, seed)));
}

/** The L∞ distance, in levels. */
export function largestDifference(a: Tensor, b: Tensor): Promise<number> {
  return callOnHost([a, b], (of) => addon().largestDifference(of(a), of(b)));
}

/** The root mean square of the difference, in levels. */
export function rmsDifference(a: Tensor, b: Tensor): Promise<number> {
  return callOnHost([a, b], (of) => addon().rmsDifference(of(a), of(b)));
}

export function sidesOf([height = 0, width = 0]: readonly number[]): Sides {
  return { width, height };
}

/** Copies with each level rounded to the nearest of 2^bits evenly spaced ones. */
export function reduceDepth(images: readonly Tensor[], bits: number): Promise<Tensor[]> {
  return makingOnHost(images, (of) => addon().reduceDepth(images.map(of), bits));
}

/** Each channel's median over a square of an odd `window`. The edge's pixels repeat beyond it. */
export function median(images: readonly Tensor[], window: number): Promise<Tensor[]> {
  return makingOnHost(images, (of) => addon().median(images.map(of), window));
}

/** Shares each seed among the values of its window that are within `tolerance` levels of their median. 0 is exact. */
export function medianAdjoint(
  items: readonly { pixels: Tensor; seed: Tensor }[],
  window: number,
  tolerance: number,
): Promise<Tensor[]> {
  return makingOnHost(
    items.flatMap(({ pixels, seed }) => [pixels, seed]),
    (of) =>
      addon().medianAdjoint(
        items.map(({ pixels, seed }) => ({ pixels: of(pixels), seed: of(seed) })),
        window,
        tolerance,
      ),
  );
}

export function fit(items: readonly (Fitting & { tensor: Tensor })[]): Promise<Tensor[]> {
  return makingEach(items, addon().fit);
}

/** With a gradient at the whole as each `tensor`, the gradient at its source. */
export function fitAdjoint(items: readonly (Fitting & { tensor: Tensor })[]): Promise<Tensor[]> {
  return makingEach(items, addon().fitAdjoint);
}

/** A gradient at a box, to the gradient at the whole image. */
export function cropAdjoint(items: readonly { seed: Tensor; box: Box; whole: Sides }[]): Promise<Tensor[]> {
  return making(
    items.map(({ seed }) => seed),
    (of) => addon().cropAdjoint(items.map((item) => ({ ...item, seed: of(item.seed) }))),
  );
}
