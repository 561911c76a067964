import { combine, throughUnit, unit, type Vector } from '../metrics/vectors.js';

/**
 * `normalized` gives each term unit length before adding. `raw` adds them as the model gives them, as the paper does.
 */
export const FUSIONS = ['normalized', 'raw'] as const;
export type Fusion = (typeof FUSIONS)[number];

export interface Fused {
  readonly vector: Vector;
  /** Carries a gradient at `unit(vector)`, which is what cosines are taken of, back to the image's embedding. */
  pullBack(gradient: Vector): Vector;
}

/** `Ei + weight * Et`, or the image's term alone when there is no text. */
export function fuse(fusion: Fusion, image: Vector, text: Vector | undefined, weight: number): Fused {
  const term = fusion === 'raw' ? (vector: Vector): Vector => vector : unit;
  const vector = text
    ? combine([
        [1, term(image)],
        [weight, term(text)],
      ])
    : term(image);
  return {
    vector,
    pullBack(gradient) {
      const atSum = throughUnit(vector, gradient);
      return fusion === 'raw' ? atSum : throughUnit(image, atSum);
    },
  };
}
