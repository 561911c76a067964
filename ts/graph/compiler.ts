/** Lowers graphs, loads or derives their weights, and makes ONNX Runtime sessions of them. */
import { setImmediate } from 'node:timers/promises';
import { at, chunks } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Gpu } from '../native/gpu/gpu.js';
import { type GpuPrecision, GpuSession } from '../native/gpu/session.js';
import { hasCoarseWeights } from '../native/machine.js';
import { loadWeights, type Packing, packMatrices, Session } from '../native/session.js';
import { Tensor } from '../native/tensor.js';
import { expandComposites } from './composites.js';
import { fuse } from './fuse.js';
import { type Derived, type Graph, inputsOf, type Value } from './graph.js';
import { toOnnx } from './onnx/write.js';

function formula({ node, shape, literal, stored }: Value): unknown {
  return node ? [node.op, node.attributes, inputsOf(node).map(formula)] : (stored ?? [shape, literal]);
}

/** Equal for two constants that are computed alike, whichever graphs they are in. */
function keyOf({ from, packing }: Derived): string {
  return JSON.stringify([packing, formula(from)]);
}

/** More at once would be no faster, and would hold every float32 weight in memory several times over. */
const CONSTANTS_AT_ONCE = 16;

async function deriveSome(constants: readonly Derived[], owner: Scope): Promise<Tensor[]> {
  await setImmediate();
  using scope = new Scope();
  const model = toOnnx({ inputs: [], outputs: constants.map(({ from }) => from) });
  const session = scope.own(await Session.create(model.bytes, scope.ownAll(await loadWeights(model.weights))));
  const values = scope.ownAll((await session.run([[]])).flat());
  const made: Tensor[] = [];
  for (const [index, { packing }] of constants.entries()) {
    // Even a plain value is copied, or it would keep all the session's memory alive.
    const value = [at(values, index)];
    made.push(...owner.ownAll(await (packing ? packMatrices(value, packing) : Tensor.copies(value))));
  }
  return made;
}

/** Computes constants from stored weights, such as a kernel with its norm folded in. The tensors belong to `owner`. */
export async function derive(constants: readonly Derived[], owner: Scope): Promise<Tensor[]> {
  const made: Tensor[] = [];
  for (const some of chunks(constants, CONSTANTS_AT_ONCE)) made.push(...(await deriveSome(some, owner)));
  return made;
}

/** How a graph's products run. `plain` uses standard ONNX operators alone, and is the oracle for the others. */
export type Lowering = Packing | 'plain';

/** Turns graphs into sessions, which share each weight they have in common. It owns both. */
export class Compiler implements Disposable {
  readonly #weights = new Map<string, Promise<Tensor>>();
  readonly #scope = new Scope();

  async compile(graph: Graph, lowering: Lowering): Promise<Session> {
    // Each pass takes a few milliseconds on a large model, so the event loop gets a turn between them.
    await setImmediate();
    const fused = lowering === 'plain' ? graph : fuse(graph, lowering, hasCoarseWeights());
    await setImmediate();
    const { bytes, weights } = await this.#load(expandComposites(fused));
    return this.#scope.own(await Session.create(bytes, weights));
  }

  /** For a graph that gpu/lower.ts has lowered. */
  async compileOn(gpu: Gpu, graph: Graph, precision: GpuPrecision): Promise<GpuSession> {
    const { bytes, weights } = await this.#load(graph);
    return this.#scope.own(await GpuSession.create(gpu, bytes, weights, precision));
  }

  async #load(graph: Graph): Promise<{ bytes: Uint8Array; weights: Tensor[] }> {
    await setImmediate();
    const model = toOnnx(graph);
    await setImmediate();
    const stored = await this.#share(model.weights, JSON.stringify, async (missing) =>
      this.#scope.ownAll(await loadWeights(missing)),
    );
    const derived = await this.#share(model.derived, keyOf, (missing) => derive(missing, this.#scope));
    return { bytes: model.bytes, weights: [...stored, ...derived] };
  }

  #share<T>(
    weights: readonly T[],
    key: (weight: T) => string,
    load: (missing: T[]) => Promise<Tensor[]>,
  ): Promise<Tensor[]> {
    const keyed = weights.map((weight) => [key(weight), weight] as const);
    const missing = new Map(keyed.filter(([key]) => !this.#weights.has(key)));
    const loading = load([...missing.values()]);
    for (const [index, key] of [...missing.keys()].entries()) {
      this.#weights.set(
        key,
        loading.then((tensors) => at(tensors, index)),
      );
    }
    loading.catch(() => {
      for (const key of missing.keys()) this.#weights.delete(key);
    });
    return Promise.all(keyed.flatMap(([key]) => this.#weights.get(key) ?? []));
  }

  [Symbol.dispose](): void {
    this.#weights.clear();
    this.#scope[Symbol.dispose]();
  }
}
