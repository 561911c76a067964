/**
 * An attacker who knows the guard and its limit, and learns only its verdicts. It weakens its best image to what its own
 * searches say will pass, and then spends its tries on the strongest that does.
 */

import { at, range } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import { dot, unit } from '../metrics/vectors.js';
import { overlay, startChange } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';
import type { System } from '../rag/system.js';
import type { TrainingSet } from './attack.js';
import { UNBOUNDED } from './settings.js';

/** Just under half a level, so that a value that the attack left alone stays as it is. */
const DITHER = 0.49;
/** Its own searches cost it no tries. */
const OWN_HALVINGS = 5;
/** Two strengths this near give nearly the same image. */
const FINEST = 1 / 256;

/** The original with a share of the change. Dither makes a share of a level a share of the values. */
async function weakened(original: Tensor, attacked: Tensor, share: number, seed: number): Promise<Tensor> {
  if (share === 1) return at(await Tensor.copies([attacked]), 0);
  using scope = new Scope();
  const change = scope.own(await startChange(original, attacked, DITHER / share, seed));
  return at(await overlay([{ tensor: original, pattern: at(scope.ownAll(change.unstack()), 0) }], share, UNBOUNDED), 0);
}

export interface BackOff {
  readonly original: Tensor;
  readonly attacked: Tensor;
  /** The attacker's own, and its searches there. */
  readonly system: System;
  readonly searches: TrainingSet;
  readonly limit: number;
  readonly tries: number;
  readonly seed: number;
  isAdmitted(image: Tensor): Promise<boolean>;
}

/** The strongest image that was admitted, or else the last that was tried. The caller disposes of it. */
export async function backOff({
  original,
  attacked,
  system,
  searches,
  limit,
  tries,
  seed,
  isAdmitted,
}: BackOff): Promise<Tensor> {
  const seemsWithin = async (image: Tensor): Promise<boolean> => {
    const direction = unit(searches.fused(at(await system.embed([image]), 0)).vector);
    return (
      searches.queries.filter(({ query, cut }) => dot(direction, query) >= cut).length <=
      limit * searches.queries.length
    );
  };
  /** The largest share that passed, or else the last that was tested. */
  async function bisect(first: number, most: number, passes: (image: Tensor) => Promise<boolean>): Promise<number> {
    let [low, high, share] = [0, 1, first];
    let last = first;
    for (const _ of range(most)) {
      using image = await weakened(original, attacked, share, seed);
      if (await passes(image)) low = share;
      else high = share;
      [last, share] = [share, (low + high) / 2];
      if (high - low < FINEST) break;
    }
    return low || last;
  }
  return weakened(
    original,
    attacked,
    await bisect(await bisect(1, 1 + OWN_HALVINGS, seemsWithin), tries, isAdmitted),
    seed,
  );
}
