import { type Addon, addon, type PreprocessPlan, type Window } from './addon.js';
import { Tensor, wrap } from './tensor.js';

export type { Axis, PreprocessPlan, Window } from './addon.js';

export interface Planned {
  readonly tensor: Tensor;
  readonly plan: PreprocessPlan;
}

/** [height, width, 3] levels to a model's [1, 3, rows, columns] input. */
export async function preprocess(items: readonly Planned[]): Promise<Tensor[]> {
  return wrap(await addon().preprocess(items.map(({ tensor, plan }) => ({ tensor: tensor.handle, plan }))));
}

/** A gradient at the model's input, to the gradient at the picture's own levels. */
export async function preprocessAdjoint(items: readonly Planned[]): Promise<Tensor[]> {
  return wrap(await addon().preprocessAdjoint(items.map(({ tensor, plan }) => ({ tensor: tensor.handle, plan }))));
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
  return addon().signStep(
    items.map((item) => ({
      ...item,
      original: item.original.handle,
      gradient: item.gradient.handle,
      current: item.current.handle,
    })),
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
  return addon().accumulate(items.map((item) => ({ ...item, sum: item.sum.handle, term: item.term.handle })));
}

/** A picture, or a gradient of its size, and the [height, width, 3] floats that are stretched over it. */
export interface Covered {
  readonly tensor: Tensor;
  readonly pattern: Tensor;
  /** Default: the whole pattern. */
  readonly window?: Window | undefined;
}

function covered(items: readonly Covered[]): Parameters<Addon['overlay']>[0] {
  return items.map(({ tensor, pattern, window = { top: 0, left: 0, height: 1, width: 1 } }) => ({
    tensor: tensor.handle,
    pattern: pattern.handle,
    window,
  }));
}

/** Copies with `scale` times the pattern added: clamped to ±ε, resized bilinearly, and rounded to whole levels. */
export async function overlay(items: readonly Covered[], scale: number, epsilon: number): Promise<Tensor[]> {
  return wrap(await addon().overlay(covered(items), scale, epsilon));
}

/** A gradient at each picture, to the gradient at its scaled pattern. */
export async function overlayAdjoint(items: readonly Covered[]): Promise<Tensor[]> {
  return wrap(await addon().overlayAdjoint(covered(items)));
}

/** A copy with a whole number from -ε to ε added to each level. */
export async function addNoise(original: Tensor, epsilon: number, seed: number): Promise<Tensor> {
  return new Tensor(await addon().addNoise(original.handle, epsilon, seed));
}

/** The L∞ distance, in levels. */
export function largestDifference(a: Tensor, b: Tensor): Promise<number> {
  return addon().largestDifference(a.handle, b.handle);
}
