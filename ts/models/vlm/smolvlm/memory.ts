import { totalmem } from 'node:os';
import { EnvironmentError } from '../../../base/errors.js';
import type { Config } from './config.js';

/** The matrices in float32, which is nearly all that a loaded model holds. */
function weightBytes({ vision, text, shuffle }: Config): number {
  const patchLayer = vision.hidden_size * (4 * vision.hidden_size + 2 * vision.intermediate_size);
  const attention = 2 * (text.num_attention_heads + text.num_key_value_heads) * text.head_dim;
  const textLayer = text.hidden_size * (attention + 3 * text.intermediate_size);
  const ends = text.hidden_size * (2 * text.vocab_size + shuffle ** 2 * vision.hidden_size);
  return 4 * (vision.num_hidden_layers * patchLayer + text.num_hidden_layers * textLayer + ends);
}

/** Otherwise the system would kill the process without a word, after a long download. */
export function checkMemory(name: string, config: Config): void {
  const [needed, held] = [weightBytes(config), Math.min(totalmem(), process.constrainedMemory() || totalmem())];
  if (needed <= held) return;
  const gigabytes = (bytes: number): string => `${(bytes / 1e9).toFixed(1)} GB`;
  throw new EnvironmentError(
    `${name}: its weights take ${gigabytes(needed)} in float32, and this machine has ${gigabytes(held)}. Name a smaller model, or serve it behind an OpenAI-compatible URL.`,
  );
}
