/** DIFFender's localisation: a patch is where a prompt most changes what one step of denoising gives. */
import { at, range } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import { lazy } from '../../base/lazy.js';
import { above, type Mask, type Plane, resized } from '../learned/planes.js';
import type { Hole, Prompted } from './diffusion.js';

/** The published settings: halfway along 50 steps, three noises, and two deviations over the mean. */
const TIMESTEP = 480;
const NOISES = 3;
const THRESHOLD = 2;

/** Gives an image's map, at the latent's size, in deviations from the map's own mean. */
export type Mapper = (picture: Float32Array, draws: Draws, signal?: AbortSignal) => Promise<Plane>;

function standardized(values: Float32Array): Float32Array {
  const mean = values.reduce((total, value) => total + value, 0) / values.length;
  const deviation = Math.sqrt(values.reduce((total, value) => total + (value - mean) ** 2, 0) / (values.length - 1));
  return values.map((value) => (deviation > 0 ? (value - mean) / deviation : 0));
}

export function mapper({ diffusion, prompts }: Prompted): Mapper {
  const { latentSide, side, inpaints, scheduler } = diffusion.model;
  const area = latentSide ** 2;
  // Told that everything is missing, an inpainting U-Net denoises as a text-to-image one does.
  const nothing = lazy(() => diffusion.encode(new Float32Array(3 * side ** 2)));
  return async (picture, draws, signal) => {
    const [latent, totals] = [await diffusion.encode(picture), new Float32Array(area)];
    const hole: Hole | undefined = inpaints ? [new Float32Array(area).fill(1), (await nothing())(draws)] : undefined;
    for (const _ of range(NOISES)) {
      signal?.throwIfAborted();
      const noisy = scheduler.noised(latent(draws), diffusion.noise(draws), TIMESTEP);
      // The two denoised latents differ by a constant times the two predictions' difference, whatever the guidance.
      // Standardising removes that constant.
      const predictions = await diffusion.predict(noisy, hole, TIMESTEP, prompts);
      for (const [i, plain] of at(predictions, 0).entries()) {
        totals[i % area] = at(totals, i % area) + Math.abs(at(at(predictions, 1), i) - plain);
      }
    }
    return { height: latentSide, width: latentSide, values: standardized(totals) };
  };
}

const AROUND = [-1, 0, 1].flatMap((down) => [-1, 0, 1].map((across) => [down, across] as const));
const BELL = AROUND.map(([down, across]) => Math.exp(-(down ** 2 + across ** 2) / 2) / (1 + 2 * Math.exp(-0.5)) ** 2);

/** Each value from its 3×3 neighbourhood, which is reflected at the edges. */
function filtered({ height, width, values }: Plane<ArrayLike<number>>, combine: (near: number[]) => number): Plane {
  const reflect = (place: number, length: number): number => length - 1 - Math.abs(length - 1 - Math.abs(place));
  const near = (y: number, x: number): number[] =>
    AROUND.map(([down, across]) => at(values, reflect(y + down, height) * width + reflect(x + across, width)));
  return {
    height,
    width,
    values: new Float32Array(height * width).map((_, i) => combine(near(Math.floor(i / width), i % width))),
  };
}

/** The map binarised, smoothed by a Gaussian, dilated, and enlarged to `side`. Lone specks do not survive. */
export async function maskOf(map: Plane, side: number): Promise<Mask> {
  const smooth = filtered(above(map, THRESHOLD), (near) =>
    near.reduce((total, mark, i) => total + mark * at(BELL, i), 0),
  );
  const dilated = filtered(smooth, (near) => Math.max(...near));
  return above(await resized(dilated, { height: side, width: side }), 0.5);
}
