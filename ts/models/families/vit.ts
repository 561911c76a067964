/** The vision transformer, which classifies from its class token. */
import { z } from 'zod';
import { at } from '../../base/arrays.js';
import { activate, openAttention, selfAttention } from '../../graph/composites.js';
import type { Value } from '../../graph/graph.js';
import { add, concat, div, layerNorm, reduceSum, reshape, slice, transpose } from '../../graph/ops.js';
import type { Checkpoint } from '../checkpoint.js';
import type { ClassifierFamily, Network } from './family.js';
import { dense, linear, numbered } from './layers.js';

/** Where a library keeps each weight. The names from `before` on lie under a layer's. */
interface VitLayout {
  readonly patches: string;
  readonly token: string;
  readonly positions: string;
  readonly norm: string;
  readonly head: string;
  readonly layer: string;
  readonly before: string;
  /** The query's, key's and value's, or one for all three. */
  readonly qkv: readonly string[];
  readonly projection: string;
  readonly after: string;
  readonly mlp: readonly [string, string];
}

const TIMM_VIT: VitLayout = {
  patches: 'patch_embed.proj',
  token: 'cls_token',
  positions: 'pos_embed',
  norm: 'norm',
  head: 'head',
  layer: 'blocks',
  before: 'norm1',
  qkv: ['attn.qkv'],
  projection: 'attn.proj',
  after: 'norm2',
  mlp: ['mlp.fc1', 'mlp.fc2'],
};

const TRANSFORMERS_VIT: VitLayout = {
  patches: 'vit.embeddings.patch_embeddings.projection',
  token: 'vit.embeddings.cls_token',
  positions: 'vit.embeddings.position_embeddings',
  norm: 'vit.layernorm',
  head: 'classifier',
  layer: 'vit.encoder.layer',
  before: 'layernorm_before',
  qkv: ['query', 'key', 'value'].map((role) => `attention.attention.${role}`),
  projection: 'attention.output.dense',
  after: 'layernorm_after',
  mlp: ['intermediate.dense', 'output.dense'],
};

/** What the weights' shapes do not tell. */
interface VitConfig {
  readonly side: number;
  readonly heads: number;
  readonly epsilon: number;
}

function vit(weights: Checkpoint, layout: VitLayout, { side, heads, epsilon }: VitConfig): Network {
  const [width = 0, , patch = 0] = weights.shapeOf(`${layout.patches}.weight`, 4);
  if (width % heads !== 0 || side % patch !== 0) throw weights.misfit(`${layout.patches}.weight`);
  const [grid, depth] = [side / patch, 3 * patch * patch];
  const tokens = 1 + grid * grid;
  const layers = numbered(weights, (index) => `${layout.layer}.${index}.${layout.before}.weight`);

  const vector = (name: string): Value => weights.get(name, [width]);
  const norm = (name: string, x: Value): Value =>
    layerNorm(x, vector(`${name}.weight`), vector(`${name}.bias`), epsilon);
  const narrowed = (name: string, x: Value): Value =>
    dense(x, weights.get(`${name}.weight`, [width, at(x.shape, -1)]), vector(`${name}.bias`));

  function embed(pixels: Value): Value {
    const cut = transpose(reshape(pixels, [3, grid, patch, grid, patch]), [1, 3, 0, 2, 4]);
    const patches = narrowed(layout.patches, reshape(cut, [1, grid * grid, depth]));
    return add(
      concat([weights.get(layout.token, [1, 1, width]), patches], 1),
      weights.get(layout.positions, [1, tokens, width]),
    );
  }

  function queriesKeysValues(layer: string, x: Value): Value {
    const names = (part: string): string[] => layout.qkv.map((name) => `${layer}.${name}.${part}`);
    const rows = (3 * width) / layout.qkv.length;
    const bias = weights.has(at(names('bias'), 0)) ? weights.stacked(names('bias'), [rows]) : undefined;
    return dense(x, weights.stacked(names('weight'), [rows, width]), bias);
  }

  function classify(pixels: Value, attend: (qkv: Value) => Value): Value {
    let x = embed(pixels);
    for (const index of layers) {
      const layer = `${layout.layer}.${index}`;
      let attended = attend(queriesKeysValues(layer, norm(`${layer}.${layout.before}`, x)));
      // Only the class token is read after the last layer.
      if (index === layers.length - 1) [x, attended] = [slice(x, 1, 0, 1), slice(attended, 1, 0, 1)];
      x = add(narrowed(`${layer}.${layout.projection}`, attended), x);
      const hidden = linear(weights, `${layer}.${layout.mlp[0]}`, norm(`${layer}.${layout.after}`, x));
      x = add(narrowed(`${layer}.${layout.mlp[1]}`, activate(hidden, 'gelu')), x);
    }
    return linear(weights, layout.head, norm(layout.norm, reshape(x, [1, width])));
  }

  function withAttention(pixels: Value): Value {
    const received: Value[] = [];
    const logits = classify(pixels, (qkv) => {
      const { output, weights: map } = openAttention(qkv, heads);
      received.push(div(reshape(reduceSum(map, [1, 2]), [1, tokens]), heads * tokens));
      return output;
    });
    return concat([logits, ...received], 1);
  }

  return {
    logits: (pixels) => classify(pixels, (qkv) => selfAttention(qkv, heads, false)),
    attending: { grid, layers: layers.length, outputs: withAttention },
  };
}

/** By the size in an architecture's name, as in vit_base_patch16_224. */
const TIMM_HEADS = { tiny: 3, small: 6, base: 12, large: 16 };
const TIMM_EPSILON = 1e-6;

const size = z.int().positive();
const CONFIG = z.object({
  hidden_act: z.literal('gelu').optional(),
  image_size: size.default(224),
  num_attention_heads: size.default(12),
  layer_norm_eps: z.number().nonnegative().default(1e-12),
});

export const VIT: ClassifierFamily = {
  shortNames: { 'vit-b16': 'google/vit-base-patch16-224' },
  timm: {
    titles: ['ViT'],
    architectures: new RegExp(`^vit_(${Object.keys(TIMM_HEADS).join('|')})_patch\\d+_\\d+$`),
    pooling: 'token',
    network(weights, { architecture, side, heads }) {
      const usual = TIMM_HEADS[architecture.split('_')[1] as keyof typeof TIMM_HEADS];
      return vit(weights, TIMM_VIT, { side, heads: heads ?? usual, epsilon: TIMM_EPSILON });
    },
  },
  transformers: {
    titles: ['ViT'],
    modelType: 'vit',
    processor: { crops: false, mean: [0.5, 0.5, 0.5], deviation: [0.5, 0.5, 0.5], filter: 2 },
    config: CONFIG.transform(({ image_size: side, num_attention_heads: heads, layer_norm_eps: epsilon }) => ({
      side,
      network: (weights: Checkpoint) => vit(weights, TRANSFORMERS_VIT, { side, heads, epsilon }),
    })),
  },
};
