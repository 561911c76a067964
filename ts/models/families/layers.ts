/** The layers that several families share. */
import { z } from 'zod';
import { at } from '../../base/arrays.js';
import type { Activation } from '../../graph/activations.js';
import { activate, joinHeads, selfAttention, splitHeads } from '../../graph/composites.js';
import type { Value } from '../../graph/graph.js';
import { convolution } from '../../graph/maps.js';
import {
  add,
  div,
  flip,
  gather,
  layerNorm,
  matMul,
  mul,
  reduceSum,
  reshape,
  slice,
  softmax,
  sqrt,
  sub,
  transpose,
} from '../../graph/ops.js';
import type { Checkpoint } from '../checkpoint.js';

const ACTIVATION_NAMES = {
  gelu: 'gelu',
  gelu_python: 'gelu',
  gelu_new: 'gelu-tanh',
  gelu_fast: 'gelu-tanh',
  gelu_pytorch_tanh: 'gelu-tanh',
  quick_gelu: 'quick-gelu',
} as const satisfies Record<string, Activation>;

const size = z.int().positive();
const ENCODER = z.object({
  hidden_size: size,
  intermediate_size: size,
  num_hidden_layers: size,
  num_attention_heads: size,
  layer_norm_eps: z.number().nonnegative(),
  hidden_act: z.enum(Object.keys(ACTIVATION_NAMES) as (keyof typeof ACTIVATION_NAMES)[]),
});
const VISION = ENCODER.extend({ image_size: size, patch_size: size });
const TEXT = ENCODER.extend({ vocab_size: size, max_position_embeddings: size });

export type EncoderConfig = z.infer<typeof ENCODER>;
export type VisionConfig = z.infer<typeof VISION>;
export type TextConfig = z.infer<typeof TEXT>;

function withDefaults<T extends EncoderConfig>(schema: z.ZodType<T>, defaults: T): z.ZodType<T> {
  const whole = schema.refine(
    (config) => config.hidden_size % config.num_attention_heads === 0,
    'the heads do not divide hidden_size',
  );
  return z.preprocess((given) => ({ ...defaults, ...(typeof given === 'object' ? given : {}) }), whole);
}

/** A config.json leaves out whatever equals its architecture's defaults. */
export const visionConfig = (defaults: VisionConfig): z.ZodType<VisionConfig> => withDefaults(VISION, defaults);
export const textConfig = (defaults: TextConfig): z.ZodType<TextConfig> => withDefaults(TEXT, defaults);

export function dense(x: Value, weight: Value, bias?: Value): Value {
  const product = matMul(x, flip(weight));
  return bias ? add(product, bias) : product;
}

/** [1, 3, height, width] to [1, rows × columns, 3 × patch × patch]. Pixels beyond the last whole patch are dropped. */
export function cutPatches(pixels: Value, patch: number): { flat: Value; rows: number; columns: number } {
  const [rows, columns] = [Math.floor(at(pixels.shape, 2) / patch), Math.floor(at(pixels.shape, 3) / patch)];
  const whole = slice(slice(pixels, 2, 0, rows * patch), 3, 0, columns * patch);
  const cut = transpose(reshape(whole, [3, rows, patch, columns, patch]), [1, 3, 0, 2, 4]);
  return { flat: reshape(cut, [1, rows * columns, 3 * patch * patch]), rows, columns };
}

/** What a library calls a tower's weights. The names from `norms` on lie under a layer's. */
export interface Layout {
  readonly patches: string;
  readonly words: string;
  readonly positions: string;
  readonly layers: string;
  readonly norms: readonly [string, string];
  /** What comes before `weight` and `bias`: for the query, key and value, or for all three as one. */
  readonly qkv: readonly string[];
  readonly projection: string;
  readonly mlp: readonly [string, string];
}

const TRANSFORMERS_LAYOUT: Layout = {
  patches: 'embeddings.patch_embedding.weight',
  words: 'embeddings.token_embedding.weight',
  positions: 'embeddings.position_embedding.weight',
  layers: 'encoder.layers',
  norms: ['layer_norm1', 'layer_norm2'],
  qkv: ['q', 'k', 'v'].map((role) => `self_attn.${role}_proj.`),
  projection: 'self_attn.out_proj',
  mlp: ['fc1', 'fc2'],
};

/** Builds a pre-norm transformer's layers, as SigLIP and CLIP have them, from the weights under `prefix`. */
export class TransformerBuilder {
  readonly width: number;

  constructor(
    private readonly weights: Checkpoint,
    private readonly prefix: string,
    private readonly config: EncoderConfig,
    private readonly layout: Layout = TRANSFORMERS_LAYOUT,
  ) {
    this.width = config.hidden_size;
  }

  #named(name: string): string {
    return this.prefix ? `${this.prefix}.${name}` : name;
  }

  weight(name: string, ...shape: number[]): Value {
    return this.weights.get(this.#named(name), shape);
  }

  linear(name: string, x: Value, outputs = this.width): Value {
    return dense(x, this.weight(`${name}.weight`, outputs, at(x.shape, -1)), this.weight(`${name}.bias`, outputs));
  }

  norm(name: string, x: Value): Value {
    const [gain, shift] = [this.weight(`${name}.weight`, this.width), this.weight(`${name}.bias`, this.width)];
    return layerNorm(x, gain, shift, this.config.layer_norm_eps);
  }

  mlp(name: string, x: Value): Value {
    const [widen, narrow] = this.layout.mlp;
    const hidden = this.linear(`${name}.${widen}`, x, this.config.intermediate_size);
    return this.linear(`${name}.${narrow}`, activate(hidden, ACTIVATION_NAMES[this.config.hidden_act]));
  }

  /** The patch convolution, whose stride is its size, as a matrix product. Gives [1, patches, width]. */
  patches(pixels: Value, patch: number, bias?: Value): Value {
    const weight = this.weight(this.layout.patches, this.width, 3 * patch * patch);
    return dense(cutPatches(pixels, patch).flat, weight, bias);
  }

  words(ids: Value, vocabulary: number): Value {
    return gather(this.weight(this.layout.words, vocabulary, this.width), ids, 0);
  }

  /** Adds the first of the `stored` position embeddings. */
  positioned(x: Value, stored = at(x.shape, 1)): Value {
    return add(x, slice(this.weight(this.layout.positions, 1, stored, this.width), 1, 0, at(x.shape, 1)));
  }

  /** All layers. `keep` picks the tokens that are read afterwards, and the last layer finishes only those. */
  encode(embedded: Value, causal: boolean, keep: (tokens: Value) => Value = (tokens) => tokens): Value {
    const { layers, norms, qkv: roles, projection } = this.layout;
    const rows = (3 * this.width) / roles.length;
    let x = embedded;
    for (let index = 0; index < this.config.num_hidden_layers; index++) {
      const layer = `${layers}.${index}`;
      const stacked = (part: string, ...shape: number[]): Value =>
        this.weights.stacked(
          roles.map((role) => this.#named(`${layer}.${role}${part}`)),
          shape,
        );
      const qkv = dense(
        this.norm(`${layer}.${norms[0]}`, x),
        stacked('weight', rows, this.width),
        stacked('bias', rows),
      );
      let attended = selfAttention(qkv, this.config.num_attention_heads, causal);
      if (index === this.config.num_hidden_layers - 1) [x, attended] = [keep(x), keep(attended)];
      x = add(this.linear(`${layer}.${projection}`, attended), x);
      x = add(this.mlp(`${layer}.mlp`, this.norm(`${layer}.${norms[1]}`, x)), x);
    }
    return x;
  }

  /** One of the `parts` linear layers that are stored as one. `stem` is what comes before `weight` and `bias`. */
  partOf(stem: string, x: Value, index: number, parts: number): Value {
    const { width } = this;
    const rows = (name: string, ...shape: number[]): Value =>
      this.weights.rows(this.#named(stem + name), [parts * width, ...shape], index * width, (index + 1) * width);
    return dense(x, rows('weight', width), rows('bias'));
  }

  /** SigLIP's pooling: one learnt query attends over every token. */
  attentionPool(
    [query, keys, values]: readonly [Value, Value, Value],
    [projection, norm, mlp]: readonly [string, string, string],
  ): Value {
    const heads = this.config.num_attention_heads;
    const probe = mul(splitHeads(query, heads), (this.width / heads) ** -0.5);
    const attended = matMul(softmax(matMul(probe, flip(splitHeads(keys, heads)))), splitHeads(values, heads));
    const pooled = this.linear(projection, joinHeads(attended));
    return add(this.mlp(mlp, this.norm(norm, pooled)), pooled);
  }
}

// The classifiers' layers below read their sizes from the weights.

/** PyTorch's default, which no supported architecture changes. */
const NORM_EPSILON = 1e-5;

/** The names of a convolution and of the batch norm after it. */
export type Unit = readonly [convolution: string, norm: string];

/** The norm is folded into the convolution's weights. */
export function normedConvolution(weights: Checkpoint, [name, norm]: Unit, x: Value, stride = 1): Value {
  const shape = weights.shapeOf(`${name}.weight`, 4);
  const [outputs = 0, depth = 0, size = 0, across] = shape;
  const groups = at(x.shape, 3) / depth;
  if (!Number.isInteger(groups) || outputs % groups !== 0 || size % 2 === 0 || across !== size) {
    throw weights.misfit(`${name}.weight`);
  }
  const part = (kind: string): Value => weights.get(`${norm}.${kind}`, [outputs]);
  const scale = div(part('weight'), sqrt(add(part('running_var'), NORM_EPSILON)));
  const kernel = mul(weights.get(`${name}.weight`, shape), reshape(scale, [outputs, 1, 1, 1]));
  return convolution(x, kernel, sub(part('bias'), mul(part('running_mean'), scale)), stride);
}

/** Each channel's mean over the image, as [1, channels]. */
export function averaged(x: Value): Value {
  const [, height = 0, width = 0, channels = 0] = x.shape;
  return div(reshape(reduceSum(x, [1, 2]), [1, channels]), height * width);
}

/** A linear layer with a bias. With a `rank` of 4, it was stored as a 1×1 convolution. */
export function linear(weights: Checkpoint, name: string, x: Value, rank = 2): Value {
  const outputs = at(weights.shapeOf(`${name}.weight`, rank), 0);
  return dense(x, weights.get(`${name}.weight`, [outputs, at(x.shape, -1)]), weights.get(`${name}.bias`, [outputs]));
}

/** 0, 1, 2 and so on, for as long as the weights have the tensor of that number. The first is always taken. */
export function numbered(weights: Checkpoint, tensor: (index: number) => string): number[] {
  const found = [0];
  while (weights.has(tensor(found.length))) found.push(found.length);
  return found;
}
