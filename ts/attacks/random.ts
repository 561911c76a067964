import { addNoise } from '../native/pixels.js';
import { sha256 } from '../store/checksum.js';
import { type Attack, stepless } from './attack.js';

/** A query's own stream, so that neither the batch nor a limit changes its noise. */
export function streamOf(seed: number, id: string): number {
  return Number.parseInt(sha256(JSON.stringify([seed, id])).slice(0, 13), 16);
}

/** Uniform noise from -ε to ε: what a change of that size does when nobody aims it. */
export const random: Attack = stepless(
  async () => undefined,
  ({ id, pixels }, { settings }, epsilon) => addNoise(pixels, epsilon, streamOf(settings.seed, id)),
);
