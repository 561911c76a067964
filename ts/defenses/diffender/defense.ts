/** DIFFender (Kang et al. 2024): a diffusion model finds the patch, and paints over it. */

import { at, range } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import { lazy } from '../../base/lazy.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import type { Defended, Defense } from '../defense.js';
import { straightThrough } from '../filter.js';
import { above, boxesOf, covered, type Mask, type Plane, resized, sizeOf } from '../planes.js';
import { Diffusion, type Hole } from './diffusion.js';
import { readDiffender } from './folder.js';
import { mix } from './scheduler.js';

export async function openDiffender(folder: string | undefined, task: TaskOptions = {}): Promise<Defense> {
  const { weights, prompts, ...models } = await readDiffender(folder, task);
  // A model holds no memory until it first denoises, so a failure below leaves nothing to free.
  const loaded = new Scope();
  const inpainter = loaded.own(new Diffusion(models.inpainter));
  const localizer = models.localizer === models.inpainter ? inpainter : loaded.own(new Diffusion(models.localizer));
  const mapOf = mapper({ diffusion: localizer, prompts: await localizer.embed(['', prompts.localize]) });
  const inpainting = { diffusion: inpainter, prompts: await inpainter.embed(['', prompts.restore]) };

  const apply: Defense['apply'] = async (uploads, scope, signal) => {
    const results: Defended[] = [];
    // One image at a time: the decoder's maps alone take gigabytes.
    for (const { pixels, draws } of uploads) {
      signal?.throwIfAborted();
      const map = await mapOf(await localizer.preprocess(pixels), draws, signal);
      const mask = await maskOf(map, inpainter.model.side);
      const boxes = await boxesOf(mask, sizeOf(pixels));
      const drawn =
        boxes.length > 0 && (await restore(inpainting, await inpainter.preprocess(pixels), mask, draws, signal));
      const score = map.values.reduce((a, b) => Math.max(a, b));
      results.push({
        pixels: drawn ? scope.own(await covered(pixels, mask, drawn)) : pixels,
        rejected: false,
        score,
        boxes,
      });
    }
    return results;
  };

  return {
    name: 'diffender',
    identity: `diffender ${await weights.digest()}`,
    random: true,
    apply,
    awareness: async () => ({ through: straightThrough(apply) }),
    [Symbol.dispose]: () => loaded[Symbol.dispose](),
  };
}

/** A model, with the embeddings of the empty prompt and of its own, in that order. */
interface Prompted {
  readonly diffusion: Diffusion;
  readonly prompts: readonly Float32Array[];
}

/** The published settings: halfway along 50 steps, three noises, and two deviations over the mean. */
const TIMESTEP = 480;
const NOISES = 3;
const THRESHOLD = 2;

/** Gives an image's map, at the latent's size, in deviations from the map's own mean. */
type Mapper = (image: Float32Array, draws: Draws, signal?: AbortSignal) => Promise<Plane>;

function standardized(values: Float32Array): Float32Array {
  const mean = values.reduce((total, value) => total + value, 0) / values.length;
  const deviation = Math.sqrt(values.reduce((total, value) => total + (value - mean) ** 2, 0) / (values.length - 1));
  return values.map((value) => (deviation > 0 ? (value - mean) / deviation : 0));
}

/** Localisation: a patch is where a prompt most changes what one step of denoising gives. */
export function mapper({ diffusion, prompts }: Prompted): Mapper {
  const { latentSide, side, inpaints, scheduler } = diffusion.model;
  const area = latentSide ** 2;
  // Told that everything is missing, an inpainting U-Net denoises as a text-to-image one does.
  const nothing = lazy(() => diffusion.encode(new Float32Array(3 * side ** 2)));
  return async (image, draws, signal) => {
    const [latent, totals] = [await diffusion.encode(image), new Float32Array(area)];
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

/** The published settings of the restoration. */
const STEPS = 20;
const GUIDANCE = 7.5;

/**
 * Restoration, by Stable Diffusion's inpainting loop: what the mask covers is drawn anew. Gives [side, side, 3] levels.
 */
async function restore(
  { diffusion, prompts }: Prompted,
  image: Float32Array,
  { values: marks }: Mask,
  draws: Draws,
  signal?: AbortSignal,
): Promise<Float32Array> {
  const { side, latentSide, scheduler } = diffusion.model;
  const [area, factor] = [side ** 2, side / latentSide];
  let latent = diffusion.noise(draws);
  const rest = await diffusion.encode(image.map((value, i) => (marks[i % area] ? 0 : value)));
  const corners = new Float32Array(latentSide ** 2).map((_, i) =>
    at(marks, factor * (Math.floor(i / latentSide) * side + (i % latentSide))),
  );
  const hole: Hole = [corners, rest(draws)];

  const { timesteps, step } = scheduler.sampler(STEPS);
  for (const timestep of timesteps) {
    signal?.throwIfAborted();
    const predictions = await diffusion.predict(latent, hole, timestep, prompts);
    latent = step(mix([1 - GUIDANCE, at(predictions, 0)], [GUIDANCE, at(predictions, 1)]), timestep, latent);
  }
  const planes = await diffusion.decode(latent);
  return planes.map((_, i) => 127.5 * (1 + (planes[(i % 3) * area + Math.floor(i / 3)] ?? 0)));
}
