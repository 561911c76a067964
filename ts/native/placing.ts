/**
 * Where a native call runs. One that a GPU can do runs there if any of its tensors lies only there. So once a gradient
 * has come from a GPU, the image that it moves follows it, and stays for the later steps.
 */
import { allOf } from '../base/arrays.js';
import type { TensorHandle } from './addon.js';
import type { Copies, Place } from './copies.js';
import { blameGpu } from './gpu/errors.js';

/** `of` gives a tensor's handle at the place of the call. */
export type Call<T> = (of: (tensor: Copies) => TensorHandle) => Promise<T>;

export function placeOf(tensors: readonly Copies[]): Place {
  return tensors.find(({ place }) => place)?.place;
}

/** Brings the tensors there. If they lie there already the call starts at once, so they may be disposed of right after. */
export function callOn<T>(place: Place, tensors: readonly Copies[], call: Call<T>): Promise<T> {
  const start = (): Promise<T> => {
    const started = call((tensor) => tensor.handleOn(place));
    return place ? started.catch(blameGpu) : started;
  };
  const away = tensors.filter((tensor) => !tensor.liesOn(place));
  return away.length === 0 ? start() : allOf(away.map((tensor) => tensor.bring(place))).then(start);
}

/** For a call that has no kernel on a GPU. */
export function callOnHost<T>(tensors: readonly Copies[], call: Call<T>): Promise<T> {
  return callOn(undefined, tensors, call);
}

/** For a call that changes some of its tensors in place. */
export function changing<T>(changed: readonly Copies[], read: readonly Copies[], call: Call<T>): Promise<T> {
  const all = [...changed, ...read];
  const place = placeOf(all);
  return callOn(place, all, call).finally(() => {
    for (const tensor of changed) tensor.keepOnly(place);
  });
}
