import { at, chunks, product } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import type { Gpu } from '../../native/gpu/gpu.js';
import { GpuMemoryError } from '../../native/gpu/gpu.js';
import type { GpuPrecision } from '../../native/gpu/session.js';
import { Tensor } from '../../native/tensor.js';
import type { Compiler } from '../compiler.js';
import type { Graph } from '../graph.js';
import type { ItemGradient, Stage } from '../stage.js';
import { GpuModel } from './model.js';

/** How many images a model takes at once. It halves each time that the GPU runs out of memory, and stays so. */
class Width {
  #most = Number.MAX_SAFE_INTEGER;

  constructor(private readonly onNotice: TaskOptions['onNotice']) {}

  /** Does `work` on `count` images, `width` at a time. What a failed try put in its scope is freed before the next. */
  async fit<T>(count: number, owner: Scope, work: (width: number, scope: Scope) => Promise<T>): Promise<T> {
    for (;;) {
      const width = Math.max(1, Math.min(this.#most, count));
      const scope = owner.own(new Scope());
      try {
        return await work(width, scope);
      } catch (error) {
        scope[Symbol.dispose]();
        if (!(error instanceof GpuMemoryError) || width === 1) throw error;
        this.#most = Math.min(this.#most, Math.ceil(width / 2));
        this.onNotice?.(`The GPU ran out of memory with ${width} images at once. Going on with ${this.#most}.`);
      }
    }
  }
}

/**
 * `graphStage` on a GPU. Its outputs are on the host, and its gradients on the GPU. A batch that does not fit goes in
 * parts, and keeps no tape: the backward pass runs each part forward again.
 */
export async function gpuStage(
  compiler: Compiler,
  gpu: Gpu,
  graph: Graph,
  precision: GpuPrecision,
  { onNotice }: TaskOptions = {},
): Promise<Stage> {
  const model = await GpuModel.compile(compiler, gpu, graph, precision);
  const { shape } = at(graph.outputs, 0);
  const widths = new Width(onNotice);

  return async (inputs, owner) => {
    let kept: { tape: readonly Tensor[]; scope: Scope } | undefined;
    const rows = await widths.fit(inputs.length, owner, async (width, scope) => {
      const all: Float32Array[] = [];
      for (const part of chunks(inputs, width)) {
        const { outputs, tape } = await model.forward(part, scope);
        all.push(...outputs);
        if (width === inputs.length) kept = { tape, scope };
        else scope[Symbol.dispose]();
      }
      return all;
    });

    async function fromTape(seeds: readonly ItemGradient[], tape: readonly Tensor[], scope: Scope): Promise<Tensor[]> {
      const all = inputs.map(() => new Float32Array(product(shape)));
      for (const { item, tensor } of seeds) at(all, item).set(await tensor.floats());
      using gradients = await model.backward(all, tape);
      const each = scope.ownAll(gradients.unstack());
      return seeds.map(({ item }) => at(each, item));
    }

    async function afresh(seeds: readonly ItemGradient[], scope: Scope): Promise<Tensor[]> {
      using taping = new Scope();
      const { tape } = await model.forward(
        seeds.map(({ item }) => at(inputs, item)),
        taping,
      );
      using gradients = await model.backward(await Promise.all(seeds.map(({ tensor }) => tensor.floats())), tape);
      return scope.ownAll(gradients.unstack());
    }

    const outputs: Tensor[] = [];
    for (const row of rows) outputs.push(owner.own(await Tensor.of(row, shape)));
    return {
      outputs,
      pullBack: (seeds) =>
        widths.fit(inputs.length, owner, async (width, scope) => {
          if (kept && seeds.length > 0 && width === inputs.length) return fromTape(seeds, kept.tape, scope);
          kept?.scope[Symbol.dispose]();
          kept = undefined;
          const gradients: Tensor[] = [];
          for (const part of chunks(seeds, width)) gradients.push(...(await afresh(part, scope)));
          return gradients;
        }),
    };
  };
}
