/** DIFFender's two prompts: learned ones if the folder has them, and words otherwise. */
import { z } from 'zod';
import { at, product } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import type { Shape } from '../../graph/graph.js';
import { readSafetensors } from '../../models/safetensors.js';
import { loadWeights } from '../../native/session.js';
import type { Weights } from '../learned/weights.js';
import { readJson } from './export.js';

const [WORDS_FILE, LEARNED_FILE] = ['prompts.json', 'prompts.safetensors'];

// The map is the difference from the empty prompt, so the first cannot be empty.
const WORDS = z.strictObject({
  localize: z.string().trim().min(1).default('adversarial'),
  restore: z.string().default('clean'),
});
type Use = keyof z.infer<typeof WORDS>;

/** Words, or what the text encoder gave for a learned prompt. */
export type Prompt = string | Float32Array;

/** `shapes` are those in which each U-Net takes a prompt. */
export async function readPrompts(weights: Weights, shapes: Record<Use, Shape>): Promise<Record<Use, Prompt>> {
  const prompts: Record<Use, Prompt> = (await weights.has(WORDS_FILE))
    ? await readJson(weights, WORDS_FILE, WORDS)
    : WORDS.parse({});
  if (!(await weights.has(LEARNED_FILE))) return prompts;
  const path = await weights.use(LEARNED_FILE);
  for (const [name, { shape, dtype, run }] of await readSafetensors(path)) {
    if (name !== 'localize' && name !== 'restore') {
      throw new InputError(
        `${path}: it holds a tensor ${JSON.stringify(name)}. Name the prompts "localize" and "restore".`,
      );
    }
    const wanted = shapes[name];
    if (!run || product(shape) !== product(wanted) || shape.at(-1) !== wanted.at(-1)) {
      throw new InputError(
        `${path}: "${name}" is ${dtype} [${shape}]. Save the text encoder's output for the prompt, as floats of [${wanted.slice(1)}].`,
      );
    }
    using tensor = at(await loadWeights([{ shape, runs: [run] }]), 0);
    prompts[name] = await tensor.floats();
  }
  return prompts;
}
