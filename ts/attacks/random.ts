import { addNoise } from '../native/pixels.js';
import { sha256 } from '../store/checksum.js';
import { defineAttack, stepless } from './attack.js';

/** A query's own stream, so that neither the batch nor a limit changes its noise. */
export function streamOf(seed: number, id: string): number {
  return Number.parseInt(sha256(JSON.stringify([seed, id])).slice(0, 13), 16);
}

/** Uniform noise from -ε to ε: what a change of that size does when nobody aims it. */
export const random = defineAttack({
  name: 'random',
  summary: 'Noise of ±ε that uses no model. It is the control: a real attack should do more harm.',
  options: {},
  control: true,
  baseline: true,
  inPaper: true,
  open: ({ seed }) => stepless(({ id, pixels }, _, epsilon) => addNoise(pixels, epsilon, streamOf(seed, id))),
});
