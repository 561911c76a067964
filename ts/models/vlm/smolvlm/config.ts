/** What config.json and generation_config.json say of an Idefics3 model, with the defaults of transformers. */

import { totalmem } from 'node:os';
import { z } from 'zod';
import { EnvironmentError } from '../../../base/errors.js';
import type { TaskOptions } from '../../../base/task.js';
import { visionConfig } from '../../families/layers.js';
import type { ModelSource } from '../../hub/source.js';
import { modelError, parseModelJson, readModelJson } from '../../json.js';
import { ROPE } from './rope.js';

const MODEL_TYPES = ['idefics3', 'smolvlm'];
const SERVE = 'Serve it behind an OpenAI-compatible URL (vLLM, llama.cpp or Ollama), and name that URL.';

const size = z.int().positive();
const loose = z.record(z.string(), z.unknown()).nullish();
const tokenIds = z.union([z.int().transform((id) => [id]), z.array(z.int())]).nullish();

const LLAMA = z
  .object({
    vocab_size: size.default(32000),
    hidden_size: size.default(4096),
    intermediate_size: size.default(11008),
    num_hidden_layers: size.default(32),
    num_attention_heads: size.default(32),
    num_key_value_heads: size.nullish(),
    head_dim: size.nullish(),
    max_position_embeddings: size.default(2048),
    rms_norm_eps: z.number().nonnegative().default(1e-6),
    hidden_act: z.literal('silu').optional(),
    attention_bias: z.literal(false).optional(),
    mlp_bias: z.literal(false).optional(),
    eos_token_id: tokenIds,
    // transformers 5 joins the first two in the third.
    rope_theta: z.unknown().optional(),
    rope_scaling: loose,
    rope_parameters: loose,
  })
  .transform(({ rope_theta, rope_scaling, rope_parameters, ...config }) => {
    const rope = rope_scaling ?? rope_parameters;
    return {
      ...config,
      num_key_value_heads: config.num_key_value_heads ?? config.num_attention_heads,
      head_dim: config.head_dim ?? Math.floor(config.hidden_size / config.num_attention_heads),
      rope: { rope_theta: rope_theta ?? 10000, rope_type: rope?.type ?? 'default', ...rope },
    };
  })
  .refine((config) => config.num_attention_heads % config.num_key_value_heads === 0, 'the heads do not form groups')
  .refine((config) => config.head_dim % 2 === 0, 'head_dim is odd');

const IDEFICS3 = z
  .object({
    vision_config: visionConfig({
      hidden_size: 1152,
      intermediate_size: 3072,
      num_hidden_layers: 12,
      num_attention_heads: 16,
      layer_norm_eps: 1e-6,
      hidden_act: 'gelu_pytorch_tanh',
      image_size: 224,
      patch_size: 32,
    }),
    text_config: LLAMA,
    scale_factor: size.default(2),
    tie_word_embeddings: z.boolean().default(false),
    eos_token_id: tokenIds,
  })
  .refine(
    ({ vision_config: { image_size, patch_size }, scale_factor }) =>
      image_size >= patch_size && Math.floor(image_size / patch_size) % scale_factor === 0,
    { path: ['scale_factor'], error: 'it does not divide the patches' },
  );

const named = z.looseObject({ model_type: z.string().optional() });

const GENERATION = z.object({
  eos_token_id: tokenIds,
  repetition_penalty: z.number().positive().nullish(),
  no_repeat_ngram_size: z.int().nonnegative().nullish(),
});

export type LlamaConfig = Omit<z.infer<typeof LLAMA>, 'rope'> & { readonly rope: z.infer<typeof ROPE> };

export interface Config {
  readonly modelType: string;
  readonly vision: z.infer<typeof IDEFICS3>['vision_config'];
  readonly text: LlamaConfig;
  /** A square of this many patches a side becomes one token. */
  readonly shuffle: number;
  readonly imageTokens: number;
  /** Whether the head is the token embeddings. */
  readonly tied: boolean;
  readonly stopTokens: readonly number[];
  /** Both are absent where they would change nothing. */
  readonly repetitionPenalty?: number;
  readonly noRepeatNgramSize?: number;
}

export async function readConfig(source: ModelSource, task: TaskOptions): Promise<Config> {
  if (!source.files.includes('config.json')) {
    throw modelError(source, `the model has no config.json, so it cannot run in this process. ${SERVE}`);
  }
  const json = await readModelJson(source, 'config.json', named.extend({ text_config: named.nullish() }), task);
  const decoder = json.text_config?.model_type ?? 'llama';
  const modelType = json.model_type ?? 'unnamed';
  const known = MODEL_TYPES.includes(modelType);
  if (!known || decoder !== 'llama') {
    const what = known ? `a "${decoder}" decoder` : `the architecture "${modelType}"`;
    throw modelError(source, `${what} does not run in this process, as only SmolVLM and Idefics3 do. ${SERVE}`);
  }
  const config = parseModelJson(source, 'config.json', IDEFICS3, { vision_config: {}, ...json });
  const { vision_config: vision, text_config: text, scale_factor: shuffle } = config;
  const generation = source.files.includes('generation_config.json')
    ? await readModelJson(source, 'generation_config.json', GENERATION, task)
    : {};
  const { repetition_penalty: penalty, no_repeat_ngram_size: ngram } = generation;
  return {
    modelType,
    vision,
    text: { ...text, ...parseModelJson(source, 'config.json', z.object({ rope: ROPE }), text) },
    shuffle,
    imageTokens: (Math.floor(vision.image_size / vision.patch_size) / shuffle) ** 2,
    tied: config.tie_word_embeddings,
    stopTokens: generation.eos_token_id ?? config.eos_token_id ?? text.eos_token_id ?? [2],
    ...(penalty && penalty !== 1 ? { repetitionPenalty: penalty } : {}),
    ...(ngram ? { noRepeatNgramSize: ngram } : {}),
  };
}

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
