import { type Addon, addon, type PreprocessPlan, type Window } from './addon.js';
import { callOnHost, changing } from './placing.js';
import { makingEach, makingOnHost, Tensor } from './tensor.js';

export type { Axis, PreprocessPlan, Window } from './addon.js';

export interface Planned {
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

export interface SignStep {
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

export interface Addition {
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
export interface Covered {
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
