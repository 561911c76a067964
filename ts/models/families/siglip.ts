/** SigLIP: the image tower pools by attention, and the text tower pools its last position. */
import { z } from 'zod';
import { type Graph, input, type Value } from '../../graph/graph.js';
import { gather, reshape } from '../../graph/ops.js';
import type { Checkpoint } from '../checkpoint.js';
import { SIGLIP_TOKENIZER } from '../tokenizers/siglip.js';
import type { Architecture, RetrieverFamily } from './family.js';
import { type TextConfig, TransformerBuilder, textConfig, type VisionConfig, visionConfig } from './layers.js';

const BASE = {
  hidden_size: 768,
  intermediate_size: 3072,
  num_hidden_layers: 12,
  num_attention_heads: 12,
  layer_norm_eps: 1e-6,
  hidden_act: 'gelu_pytorch_tanh',
} as const;

function imageGraph(weights: Checkpoint, config: VisionConfig): Graph {
  const tower = new TransformerBuilder(weights, 'vision_model', config);
  const pixels = input([1, 3, config.image_size, config.image_size]);
  const patches = tower.patches(
    pixels,
    config.patch_size,
    tower.weight('embeddings.patch_embedding.bias', tower.width),
  );
  const tokens = tower.norm('post_layernorm', tower.encode(tower.positioned(patches), false));
  const part = (x: Value, index: number): Value => tower.partOf('head.attention.in_proj_', x, index, 3);
  const embedding = tower.attentionPool(
    [part(tower.weight('head.probe', 1, 1, tower.width), 0), part(tokens, 1), part(tokens, 2)],
    ['head.attention.out_proj', 'head.layernorm', 'head.mlp'],
  );
  return { inputs: [pixels], outputs: [reshape(embedding, [1, tower.width])] };
}

function textGraph(weights: Checkpoint, config: TextConfig, dimensions: number): Graph {
  const tower = new TransformerBuilder(weights, 'text_model', config);
  const [ids, position] = [input([1, config.max_position_embeddings], 'int32'), input([1], 'int32')];
  const pooled = tower.encode(tower.positioned(tower.words(ids, config.vocab_size)), false, (x) =>
    gather(x, position, 1),
  );
  const embedding = tower.linear('head', tower.norm('final_layer_norm', pooled), dimensions);
  return { inputs: [ids, position], outputs: [reshape(embedding, [1, dimensions])] };
}

const CONFIG = z
  .object({
    vision_config: visionConfig({ ...BASE, image_size: 224, patch_size: 16 }),
    text_config: textConfig({ ...BASE, vocab_size: 32000, max_position_embeddings: 64 }),
  })
  .transform(({ vision_config: vision, text_config: text }): Architecture => {
    const length = text.max_position_embeddings;
    return {
      tokenizer: SIGLIP_TOKENIZER,
      attendsToPadding: true,
      dimensions: vision.hidden_size,
      imageSize: vision.image_size,
      textLength: length,
      vocabulary: text.vocab_size,
      processor: { crops: false, mean: [0.5, 0.5, 0.5], deviation: [0.5, 0.5, 0.5] },
      landmark: 'vision_model.post_layernorm.weight',
      settings: { vision, text },
      imageGraph: (weights) => imageGraph(weights, vision),
      textGraph: (weights) => textGraph(weights, text, vision.hidden_size),
      textWindow: () => ({ length, pooled: length - 1 }),
    };
  });

export const SIGLIP: RetrieverFamily = { modelType: 'siglip', config: CONFIG };
