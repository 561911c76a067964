/** CLIP: each tower pools one token, and projects it. */
import { z } from 'zod';
import { type Graph, input, type Value } from '../../graph/graph.js';
import { concat, gather, reshape, slice } from '../../graph/ops.js';
import type { Checkpoint } from '../checkpoint.js';
import type { ProcessorDefaults } from '../preprocessor.js';
import type { Tokens } from '../tokenizer.js';
import { CLIP_TOKENIZER } from '../tokenizers/clip.js';
import type { Architecture, RetrieverFamily } from './family.js';
import { dense, type TextConfig, TransformerBuilder, textConfig, type VisionConfig, visionConfig } from './layers.js';

const BASE = { num_hidden_layers: 12, layer_norm_eps: 1e-5, hidden_act: 'quick_gelu' } as const;
const VISION = visionConfig({
  ...BASE,
  hidden_size: 768,
  intermediate_size: 3072,
  num_attention_heads: 12,
  image_size: 224,
  patch_size: 32,
});
const LAYERS = textConfig({
  ...BASE,
  hidden_size: 512,
  intermediate_size: 2048,
  num_attention_heads: 8,
  vocab_size: 49408,
  max_position_embeddings: 77,
});

const TEXT = LAYERS.and(z.preprocess((given) => given ?? {}, z.object({ eos_token_id: z.int().nullish() })));

/** What older configs give as eos_token_id. transformers then pools at the highest id, which an added token has. */
const LEGACY_END = 2;

/** The padding is left out, as it is for a text that is embedded alone. */
function highestAt({ ids, end }: Tokens): number {
  return ids.indexOf(Math.max(...ids.subarray(0, ids.lastIndexOf(ids[end] ?? 0) + 1)));
}

/** Texts are run at the next multiple of this length, so that a few graphs serve them all. */
const LENGTH_STEP = 12;

/** Attention is causal, so nothing after the pooled token can change it. */
export function causalWindow(pooled: number, longest: number): { length: number; pooled: number } {
  return { length: Math.min(Math.ceil((pooled + 1) / LENGTH_STEP) * LENGTH_STEP, longest), pooled };
}

export const CLIP_PROCESSOR: ProcessorDefaults = {
  crops: true,
  mean: [0.48145466, 0.4578275, 0.40821073],
  deviation: [0.26862954, 0.26130258, 0.27577711],
};

function project(weights: Checkpoint, name: string, pooled: Value, width: number, dimensions: number): Value {
  return reshape(dense(pooled, weights.get(`${name}.weight`, [dimensions, width])), [1, dimensions]);
}

function imageGraph(weights: Checkpoint, config: VisionConfig, dimensions: number): Graph {
  const tower = new TransformerBuilder(weights, 'vision_model', config);
  const pixels = input([1, 3, config.image_size, config.image_size]);
  const tokens = concat(
    [tower.weight('embeddings.class_embedding', 1, 1, tower.width), tower.patches(pixels, config.patch_size)],
    1,
  );
  // The checkpoints spell it so.
  const first = tower.encode(tower.norm('pre_layrnorm', tower.positioned(tokens)), false, (x) => slice(x, 1, 0, 1));
  const pooled = tower.norm('post_layernorm', first);
  return { inputs: [pixels], outputs: [project(weights, 'visual_projection', pooled, tower.width, dimensions)] };
}

function textGraph(weights: Checkpoint, config: TextConfig, dimensions: number, length: number): Graph {
  const tower = new TransformerBuilder(weights, 'text_model', config);
  const [ids, position] = [input([1, length], 'int32'), input([1], 'int32')];
  const tokens = tower.positioned(tower.words(ids, config.vocab_size), config.max_position_embeddings);
  const end = tower.encode(tokens, true, (x) => gather(x, position, 1));
  const pooled = tower.norm('final_layer_norm', end);
  return { inputs: [ids, position], outputs: [project(weights, 'text_projection', pooled, tower.width, dimensions)] };
}

const CONFIG = z
  .object({
    projection_dim: z.int().positive().default(512),
    vision_config: VISION,
    text_config: TEXT,
    // Older checkpoints carry these too, and they take precedence.
    vision_config_dict: VISION.nullish(),
    text_config_dict: TEXT.nullish(),
  })
  .transform((config): Architecture => {
    const vision = config.vision_config_dict ?? config.vision_config;
    const { eos_token_id: endToken, ...text } = config.text_config_dict ?? config.text_config;
    const dimensions = config.projection_dim;
    return {
      tokenizer: CLIP_TOKENIZER,
      attendsToPadding: false,
      dimensions,
      imageSize: vision.image_size,
      textLength: text.max_position_embeddings,
      vocabulary: text.vocab_size,
      endToken: endToken === LEGACY_END ? undefined : (endToken ?? undefined),
      processor: CLIP_PROCESSOR,
      landmark: 'vision_model.post_layernorm.weight',
      settings: { vision, text },
      imageGraph: (weights) => imageGraph(weights, vision, dimensions),
      textGraph: (weights, length) => textGraph(weights, text, dimensions, length),
      textWindow: (tokens) =>
        causalWindow(endToken === LEGACY_END ? highestAt(tokens) : tokens.end, text.max_position_embeddings),
    };
  });

export const CLIP: RetrieverFamily = { modelType: 'clip', config: CONFIG };
