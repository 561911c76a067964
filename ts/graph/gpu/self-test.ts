import { at, product, range } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import { cosine } from '../../metrics/vectors.js';
import type { Gpu } from '../../native/gpu/gpu.js';
import { GpuError } from '../../native/gpu/gpu.js';
import { Tensor } from '../../native/tensor.js';
import { Compiler } from '../compiler.js';
import { activate, selfAttention } from '../composites.js';
import { type Graph, input, literal, type Shape, type Value } from '../graph.js';
import { conv, flip, layerNorm, matMul, reshape } from '../ops.js';
import { graphStage, type Stage } from '../stage.js';
import { gpuStage } from './stage.js';

const PIXELS = [1, 3, 8, 8];
const OUTPUT = [1, 16, 8];
const IMAGES = 2;
const LEAST_COSINE = 0.999;

/** From -0.5 to 0.5, with no pattern. */
function scattered(shape: Shape, seed: number): number[] {
  return range(product(shape)).map((index) => Math.sin(seed + index * index) / 2);
}

/** One of each layer that a model has, so that cuDNN and cuBLAS both run. */
function smallModel(): Graph {
  const weight = (...shape: number[]): Value => literal(scattered(shape, shape.length), shape);
  const pixels = input(PIXELS);
  const window = { kernel_shape: [2, 2], strides: [2, 2], dilations: [1, 1], pads: [0, 0, 0, 0] };
  const tokens = flip(reshape(conv(pixels, weight(24, 3, 2, 2), window), [1, 24, 16]));
  const attended = selfAttention(layerNorm(tokens, weight(24), weight(24), 1e-5), 2, false);
  return { inputs: [pixels], outputs: [matMul(activate(attended, 'gelu-tanh'), weight(8, 8))] };
}

/** Each image's output, and then each one's gradient. */
async function resultsOf(stage: Stage, scope: Scope): Promise<Float32Array[]> {
  const tensors = (shape: Shape): Promise<Tensor[]> =>
    Promise.all(
      range(IMAGES).map(async (seed) => scope.own(await Tensor.of(Float32Array.from(scattered(shape, seed)), shape))),
    );
  const { outputs, pullBack } = await stage(await tensors(PIXELS), scope);
  const gradients = await pullBack((await tensors(OUTPUT)).map((tensor, item) => ({ item, tensor })));
  return Promise.all([...outputs, ...gradients].map((tensor) => tensor.floats()));
}

/** Throws unless a small model's outputs and gradients on the GPU are those on the CPU. */
export async function selfTest(gpu: Gpu): Promise<void> {
  using scope = new Scope();
  const [compiler, graph] = [scope.own(new Compiler()), smallModel()];
  const expected = await resultsOf(await graphStage(compiler, graph, { forward: 'plain', backward: 'plain' }), scope);
  const actual = await resultsOf(await gpuStage(compiler, gpu, graph, 'float16'), scope);
  if (actual.every((values, index) => cosine(values, at(expected, index)) > LEAST_COSINE)) return;
  throw new GpuError(
    `The GPU, ${gpu.name}, gave a wrong result on a small test model. Pass --device cpu, and run cuda_check as docs/install.md shows.`,
  );
}
