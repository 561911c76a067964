/** Rotary position angles. They are rounded to float32 where transformers rounds them, as late positions show that. */
import { z } from 'zod';
import { range } from '../../../base/arrays.js';

const positive = z.number().positive();
export const ROPE = z.discriminatedUnion('rope_type', [
  z.object({ rope_type: z.literal('default'), rope_theta: positive }),
  z.object({ rope_type: z.literal('linear'), rope_theta: positive, factor: positive }),
  z.object({
    rope_type: z.literal('llama3'),
    rope_theta: positive,
    factor: positive,
    low_freq_factor: positive,
    high_freq_factor: positive,
    original_max_position_embeddings: positive,
  }),
]);
type Rope = z.infer<typeof ROPE>;

function stretched(rope: Rope, frequency: number): number {
  if (rope.rope_type === 'default') return frequency;
  if (rope.rope_type === 'linear') return frequency / rope.factor;
  // Llama 3 slows the long waves, keeps the short ones, and blends those between.
  const waves = (rope.original_max_position_embeddings * frequency) / (2 * Math.PI);
  const share = (waves - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor);
  const kept = Math.min(1, Math.max(0, share));
  return frequency * (kept + (1 - kept) / rope.factor);
}

/** [rows, headWidth] for the positions from `first`: each one's cosines, then its sines. */
export function turnsAt(rope: Rope, headWidth: number, first: number, rows: number): Float32Array {
  const { fround } = Math;
  const turns = new Float32Array(rows * headWidth);
  for (const pair of range(headWidth / 2)) {
    const frequency = fround(stretched(rope, fround(1 / fround(rope.rope_theta ** fround((2 * pair) / headWidth)))));
    for (let row = 0; row < rows; row++) {
      const angle = fround((first + row) * frequency);
      turns[row * headWidth + pair] = Math.cos(angle);
      turns[(row + 0.5) * headWidth + pair] = Math.sin(angle);
    }
  }
  return turns;
}
