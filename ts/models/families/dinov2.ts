/** DINOv2: a vision tower alone, with scaled residual branches, and position embeddings resized to the image. */
import { z } from 'zod';
import { at, range } from '../../base/arrays.js';
import { lazy } from '../../base/lazy.js';
import type { TaskOptions } from '../../base/task.js';
import { activate, selfAttention } from '../../graph/composites.js';
import { type Graph, input, type Value } from '../../graph/graph.js';
import { add, concat, layerNorm, matMul, mul, reshape, sigmoid, slice } from '../../graph/ops.js';
import { sha256 } from '../../store/checksum.js';
import { Checkpoint } from '../checkpoint.js';
import type { ModelSource } from '../hub/source.js';
import { readModelJson } from '../json.js';
import { type Preprocessing, type ProcessorDefaults, readPreprocessing, readProcessor } from '../preprocessor.js';
import { ImageEncoder } from '../tower.js';
import type { SurrogateFamily } from './family.js';
import { cutPatches, dense } from './layers.js';

const size = z.int().positive();
const CONFIG = z
  .object({
    hidden_size: size.default(768),
    num_hidden_layers: size.default(12),
    num_attention_heads: size.default(12),
    mlp_ratio: z.number().positive().default(4),
    hidden_act: z.literal('gelu').default('gelu'),
    layer_norm_eps: z.number().nonnegative().default(1e-6),
    /** The size that the stored position embeddings are for. Images may have another. */
    image_size: size.default(224),
    patch_size: size.default(14),
    qkv_bias: z.boolean().default(true),
    use_swiglu_ffn: z.boolean().default(false),
  })
  .refine((config) => config.hidden_size % config.num_attention_heads === 0, 'the heads do not divide hidden_size');
type Dinov2Config = z.infer<typeof CONFIG>;

const PROCESSOR: ProcessorDefaults = {
  crops: true,
  mean: [0.485, 0.456, 0.406],
  deviation: [0.229, 0.224, 0.225],
};

/** The cubic convolution kernel, with PyTorch's coefficient. Pillow's is -0.5. */
function cubic(distance: number): number {
  const [a, d] = [-0.75, Math.abs(distance)];
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

/** PyTorch's bicubic `interpolate` along one axis, as a [to, from] matrix. */
function bicubicMatrix(from: number, to: number): Value {
  const literal = range(to).flatMap((output) => {
    const place = ((output + 0.5) * from) / to - 0.5;
    const row = new Array<number>(from).fill(0);
    for (const tap of range(4).map((step) => Math.floor(place) - 1 + step)) {
      const source = Math.min(Math.max(tap, 0), from - 1);
      row[source] = at(row, source) + cubic(tap - place);
    }
    return row;
  });
  return { shape: [to, from], type: 'float32', literal };
}

export class Dinov2 {
  readonly width: number;

  constructor(
    private readonly weights: Checkpoint,
    readonly config: Dinov2Config,
  ) {
    this.width = config.hidden_size;
  }

  /** [1, 3, side, side] to [1, width]: the class token, which transformers calls `pooler_output`. */
  imageGraph(side: number): Graph {
    const pixels = input([1, 3, side, side]);
    const last = at(this.#states(pixels, this.config.num_hidden_layers), -1);
    return { inputs: [pixels], outputs: [reshape(this.#norm('layernorm', slice(last, 1, 0, 1)), [1, this.width])] };
  }

  /**
   * [1, 3, height, width] to one [1, patches, width] for each of `layers`, counted from 1: the patch tokens after that
   * layer, through the final norm. Later layers are not run. A patch database's scores magnify any change in how
   * these tokens are rounded, so their attention is exact.
   */
  tokenGraph(height: number, width: number, layers: readonly number[]): Graph {
    const depth = this.config.num_hidden_layers;
    if (layers.length === 0 || !layers.every((layer) => Number.isInteger(layer) && layer >= 1 && layer <= depth)) {
      throw new RangeError(`Expected layers from 1 to ${depth}, but received [${layers}].`);
    }
    const pixels = input([1, 3, height, width]);
    const states = this.#states(pixels, Math.max(...layers), true);
    const patches = (tokens: Value): Value => this.#norm('layernorm', slice(tokens, 1, 1, at(tokens.shape, 1)));
    return { inputs: [pixels], outputs: layers.map((layer) => patches(at(states, layer))) };
  }

  /** The tokens before the first layer, and after each of `depth` layers. */
  #states(pixels: Value, depth: number, exact = false): Value[] {
    const states = [this.#embed(pixels)];
    for (const index of range(depth)) states.push(this.#layer(`encoder.layer.${index}`, at(states, -1), exact));
    return states;
  }

  #embed(pixels: Value): Value {
    const { flat, rows, columns } = cutPatches(pixels, this.config.patch_size);
    const patches = this.#linear('embeddings.patch_embeddings.projection', flat);
    return add(
      concat([this.weights.get('embeddings.cls_token', [1, 1, this.width]), patches], 1),
      this.#positions(rows, columns),
    );
  }

  #positions(rows: number, columns: number): Value {
    const { width } = this;
    const stored = Math.floor(this.config.image_size / this.config.patch_size);
    const [name, count] = ['embeddings.position_embeddings', 1 + stored * stored];
    if (stored === rows && stored === columns) return this.weights.get(name, [1, count, width]);
    const part = (start: number, end: number): Value => this.weights.rows(name, [count, width], start, end);
    const down = matMul(bicubicMatrix(stored, rows), reshape(part(1, count), [stored, stored * width]));
    const resized = matMul(bicubicMatrix(stored, columns), reshape(down, [rows, stored, width]));
    return concat([reshape(part(0, 1), [1, 1, width]), reshape(resized, [1, rows * columns, width])], 1);
  }

  #layer(name: string, before: Value, exact: boolean): Value {
    const { width } = this;
    const stacked = (part: string, ...shape: number[]): Value =>
      this.weights.stacked(
        ['query', 'key', 'value'].map((role) => `${name}.attention.attention.${role}.${part}`),
        shape,
      );
    const scaled = (number: number, branch: Value): Value =>
      mul(branch, this.weights.get(`${name}.layer_scale${number}.lambda1`, [width]));

    const bias = this.config.qkv_bias ? stacked('bias', width) : undefined;
    const qkv = dense(this.#norm(`${name}.norm1`, before), stacked('weight', width, width), bias);
    const attended = selfAttention(qkv, this.config.num_attention_heads, false, exact);
    const x = add(scaled(1, this.#linear(`${name}.attention.output.dense`, attended)), before);
    return add(scaled(2, this.#mlp(`${name}.mlp`, this.#norm(`${name}.norm2`, x))), x);
  }

  #mlp(name: string, x: Value): Value {
    const hidden = Math.floor(this.width * this.config.mlp_ratio);
    if (!this.config.use_swiglu_ffn) {
      return this.#linear(`${name}.fc2`, activate(this.#linear(`${name}.fc1`, x, hidden), 'gelu'));
    }
    // The giant model's SwiGLU.
    const half = 8 * Math.ceil(Math.floor((2 * hidden) / 3) / 8);
    const both = this.#linear(`${name}.weights_in`, x, 2 * half);
    const gate = slice(both, 2, 0, half);
    return this.#linear(`${name}.weights_out`, mul(mul(gate, sigmoid(gate)), slice(both, 2, half, 2 * half)));
  }

  #linear(name: string, x: Value, outputs = this.width): Value {
    const weight = this.weights.get(`${name}.weight`, [outputs, at(x.shape, -1)]);
    return dense(x, weight, this.weights.get(`${name}.bias`, [outputs]));
  }

  #norm(name: string, x: Value): Value {
    const part = (kind: string): Value => this.weights.get(`${name}.${kind}`, [this.width]);
    return layerNorm(x, part('weight'), part('bias'), this.config.layer_norm_eps);
  }
}

const CROP = z.object({
  crop_size: z.union([size, z.object({ height: size }).transform(({ height }) => height)]).nullish(),
});
const DEFAULT_CROP = 224;

export class Dinov2Encoder extends ImageEncoder {
  readonly model: Dinov2;

  constructor(
    source: ModelSource,
    config: Dinov2Config,
    preprocessing: Preprocessing,
    weights: Checkpoint,
    task: TaskOptions,
  ) {
    super(source, preprocessing, weights, task);
    this.model = new Dinov2(weights, config);
  }

  readonly fingerprint = lazy(async () =>
    sha256(JSON.stringify([DINOV2.modelType, this.model.config, this.preprocessing, await this.weights.digests()])),
  );

  imageGraph(): Graph {
    return this.model.imageGraph(this.preprocessing.crop.height);
  }
}

export const DINOV2: SurrogateFamily = {
  modelType: 'dinov2',
  async open(source, task) {
    const config = await readModelJson(source, 'config.json', CONFIG, task);
    // DINOv2 takes images of any size, so its processor names the size, and not its config.
    const side = (await readProcessor(source, CROP, task))?.crop_size ?? DEFAULT_CROP;
    const preprocessing = await readPreprocessing(source, PROCESSOR, side, task);
    return new Dinov2Encoder(source, config, preprocessing, await Checkpoint.open(source, task), task);
  },
};
