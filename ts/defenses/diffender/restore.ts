/** DIFFender's restoration: Stable Diffusion's inpainting loop. */
import { at } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import type { Mask } from '../learned/planes.js';
import type { Hole, Prompted } from './diffusion.js';
import { mix } from './scheduler.js';

/** The published settings. */
const STEPS = 20;
const GUIDANCE = 7.5;

/** The image with what the mask covers drawn anew, as [side, side, 3] levels. */
export async function restore(
  { diffusion, prompts }: Prompted,
  picture: Float32Array,
  { values: marks }: Mask,
  draws: Draws,
  signal?: AbortSignal,
): Promise<Float32Array> {
  const { side, latentSide, scheduler } = diffusion.model;
  const [area, factor] = [side ** 2, side / latentSide];
  let latent = diffusion.noise(draws);
  const rest = await diffusion.encode(picture.map((value, i) => (marks[i % area] ? 0 : value)));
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
