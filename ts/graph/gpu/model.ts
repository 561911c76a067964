import { at } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import type { Gpu } from '../../native/gpu/gpu.js';
import type { GpuPrecision, GpuSession, Output } from '../../native/gpu/session.js';
import { Tensor } from '../../native/tensor.js';
import type { Compiler } from '../compiler.js';
import type { Graph } from '../graph.js';
import { type Lowered, lowerForGpu } from './lower.js';

/**
 * Loss scaling. A gradient is far smaller than its seed, and float16 would lose it. So each image's seed is scaled
 * until its largest value is about 2 to the first of these powers, and to the next wherever that overflows.
 */
const SEED_POWERS: Readonly<Record<GpuPrecision, readonly number[]>> = { float16: [8, 2, -4, -10], float32: [0] };
/** Keeps a scale, and its inverse, within float32. */
const MOST_SHIFT = 120;

/** A power of two, so that scaling rounds nothing. */
function scaleOf(seed: Float32Array, power: number): number {
  const largest = seed.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  if (!(largest > 0 && Number.isFinite(largest))) return 1;
  return 2 ** Math.min(MOST_SHIFT, Math.max(-MOST_SHIFT, power - Math.round(Math.log2(largest))));
}

function outputsOf({ outputs }: Graph, count: number): Output[] {
  return outputs.map(({ type, shape }) => {
    if (type === 'int64' || type === 'bool') throw new TypeError(`A tape cannot hold ${type}.`);
    return { type, shape: shape.with(0, count) };
  });
}

/** A model and its gradient on a GPU, for one batch at a time. */
export class GpuModel {
  private constructor(
    private readonly gpu: Gpu,
    private readonly precision: GpuPrecision,
    private readonly graphs: Lowered,
    private readonly sessions: Readonly<Record<keyof Lowered, GpuSession>>,
  ) {}

  /** For a graph with one input and one output. It lasts as long as the compiler. */
  static async compile(compiler: Compiler, gpu: Gpu, graph: Graph, precision: GpuPrecision): Promise<GpuModel> {
    const graphs = lowerForGpu(graph, precision);
    const forward = await compiler.compileOn(gpu, graphs.forward, precision);
    return new GpuModel(gpu, precision, graphs, {
      forward,
      backward: await compiler.compileOn(gpu, graphs.backward, precision),
    });
  }

  /** Each image's output, on the host. The tape stays on the GPU, and belongs to `scope`. */
  async forward(inputs: readonly Tensor[], scope: Scope): Promise<{ outputs: Float32Array[]; tape: Tensor[] }> {
    using batch = await Tensor.stack(inputs, this.gpu);
    const made = scope.ownAll(await this.sessions.forward.run([batch], outputsOf(this.graphs.forward, inputs.length)));
    return { outputs: await at(made, 0).rows(), tape: made.slice(1) };
  }

  /** Takes a seed for each image of the tape. Their gradients stay on the GPU, in one tensor that the caller owns. */
  async backward(seeds: readonly Float32Array[], tape: readonly Tensor[]): Promise<Tensor> {
    const { backward } = this.graphs;
    const powers = SEED_POWERS[this.precision];
    let tries = seeds.map(() => 0);
    for (;;) {
      using scope = new Scope();
      const scales = seeds.map((seed, item) => scaleOf(seed, at(powers, at(tries, item))));
      const scaled = new Float32Array(seeds.length * at(seeds, 0).length);
      for (const [item, seed] of seeds.entries())
        scaled.set(
          seed.map((value) => value * at(scales, item)),
          item * seed.length,
        );
      const feeds = [
        scope.own(await Tensor.of(scaled, at(backward.inputs, 0).shape.with(0, seeds.length))),
        scope.own(await Tensor.of(Float32Array.from(scales, (scale) => 1 / scale))),
      ];
      const made = scope.ownAll(
        await this.sessions.backward.run([...feeds, ...tape], outputsOf(backward, seeds.length)),
      );
      const sizes = await at(made, 1).floats();
      const next = tries.map((done, item) =>
        Number.isFinite(sizes[item]) ? done : Math.min(done + 1, powers.length - 1),
      );
      // A gradient that overflows at every scale is left to the caller, who meets a NaN.
      if (`${next}` === `${tries}`) return scope.release(at(made, 0));
      tries = next;
    }
  }
}
