/** Runs a model's graphs, in each precision and on each device. */

import { product, sum } from '../base/arrays.js';
import { lazyByKey } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { Compiler, type Lowering } from '../graph/compiler.js';
import { differentiate } from '../graph/differentiate.js';
import { type Device, openGpu } from '../graph/gpu/device.js';
import { gpuStage } from '../graph/gpu/stage.js';
import type { Graph } from '../graph/graph.js';
import { chain, graphStage, type Stage } from '../graph/stage.js';
import type { Session } from '../native/session.js';
import type { Tensor } from '../native/tensor.js';
import type { Checkpoint } from './checkpoint.js';
import type { ModelSource } from './hub/source.js';
import type { OutputCache } from './output-cache.js';
import { type Preprocessing, preprocessStage } from './preprocessor.js';

export const PRECISIONS = ['int8', 'int16', 'float32'] as const;
export type Precision = (typeof PRECISIONS)[number];

/** Outliers matter to an embedding, so its int8 products are rotated. */
const FORWARD = { int8: 'rotated-int8', int16: 'int16', float32: 'float32' } as const;
/** A GPU's fast arithmetic is half precision. */
export const ON_GPU = { int8: 'float16', int16: 'float32', float32: 'float32' } as const;

/** What a graph's forward pass keeps for its backward pass. */
export function tapeBytes(graph: Graph): number {
  return 4 * sum(differentiate(graph).forward.outputs.map(({ shape }) => product(shape)));
}

/** The graphs of one precision, which share their weights. */
class Prepared {
  readonly compiler = new Compiler();
  /** Its weights leave the host, so it shares none with the CPU's graphs. */
  readonly gpuCompiler = new Compiler();
  readonly sessions = lazyByKey<Session>();
  readonly stages = lazyByKey<Stage>();
}

/** One network's graphs. Each is compiled on first use, and `variant` tells those of one precision apart. */
export class Tower implements Disposable {
  readonly #prepared = { int8: new Prepared(), int16: new Prepared(), float32: new Prepared() };
  readonly #onNotice: TaskOptions['onNotice'];

  constructor(
    { onNotice }: TaskOptions = {},
    /** A transformer's gradient only has to point the right way, and does without the rotation. */
    private readonly int8Backward: Lowering = 'int8',
  ) {
    this.#onNotice = onNotice;
  }

  session(precision: Precision, build: () => Graph, variant = ''): Promise<Session> {
    const { compiler, sessions } = this.#prepared[precision];
    return sessions(variant, () => compiler.compile(build(), FORWARD[precision]));
  }

  /** The graph's one output for each image, on the CPU. */
  async infer(
    precision: Precision,
    build: () => Graph,
    prepare: Stage,
    images: readonly Tensor[],
    cache?: OutputCache,
  ): Promise<Float32Array[]> {
    using scope = new Scope();
    const session = await this.session(precision, build);
    const { outputs } = await prepare(images, scope);
    const run = async (inputs: readonly Tensor[]): Promise<Float32Array[]> => {
      const results = scope.ownAll((await session.run(inputs.map((tensor) => [tensor]))).flat());
      return Promise.all(results.map((tensor) => tensor.floats()));
    };
    return await (cache ? cache.get(outputs, run) : run(outputs));
  }

  /** The graph, with its backward pass. */
  stage(precision: Precision, device: Device, build: () => Graph, variant = ''): Promise<Stage> {
    const { compiler, gpuCompiler, stages } = this.#prepared[precision];
    const backward = precision === 'int8' ? this.int8Backward : precision;
    return stages(`${device} ${variant}`, async () =>
      device === 'cuda'
        ? gpuStage(gpuCompiler, await openGpu(), build(), ON_GPU[precision], { onNotice: this.#onNotice })
        : graphStage(compiler, build(), { forward: FORWARD[precision], backward }),
    );
  }

  /** Frees the weights of one precision until they are next used. No call on them may be in flight. */
  release(precision: Precision): void {
    const { compiler, gpuCompiler } = this.#prepared[precision];
    for (const each of [compiler, gpuCompiler]) each[Symbol.dispose]();
    this.#prepared[precision] = new Prepared();
  }

  [Symbol.dispose](): void {
    for (const precision of PRECISIONS) this.release(precision);
  }
}

/** A model that embeds images: a retriever, or one that has no text tower. It holds no memory until it is used. */
export abstract class ImageEncoder implements Disposable {
  readonly #tower: Tower;

  protected constructor(
    readonly source: ModelSource,
    readonly preprocessing: Preprocessing,
    readonly weights: Checkpoint,
    task: TaskOptions,
  ) {
    this.#tower = new Tower(task);
  }

  /** Equal for two copies of one model, wherever they lie, and different if an embedding could be. */
  abstract readonly fingerprint: () => Promise<string>;

  /** [1, 3, side, side] to [1, dimensions]. */
  abstract imageGraph(): Graph;

  /** The hub id, or the absolute path of the folder or ONNX file. */
  get name(): string {
    return this.source.name;
  }

  embedPixels(images: readonly Tensor[], precision: Precision, cache?: OutputCache): Promise<Float32Array[]> {
    return this.#tower.infer(precision, () => this.imageGraph(), preprocessStage(this.preprocessing), images, cache);
  }

  /** From an image's own levels to its embedding, with its backward pass. */
  async imageStage(precision: Precision, device: Device = 'cpu'): Promise<Stage> {
    const model = await this.#tower.stage(precision, device, () => this.imageGraph());
    return chain([preprocessStage(this.preprocessing), model]);
  }

  [Symbol.dispose](): void {
    this.#tower[Symbol.dispose]();
  }
}
