/** Computes the constants that a lowering derives from stored weights, such as a kernel with its norm folded in. */
import { setImmediate } from 'node:timers/promises';
import { at, chunks } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import { loadWeights, packMatrices, Session } from '../native/session.js';
import { Tensor } from '../native/tensor.js';
import { type Derived, inputsOf, type Value } from './graph.js';
import { toOnnx } from './onnx.js';

function formula({ node, shape, literal, stored }: Value): unknown {
  return node ? [node.op, node.attributes, inputsOf(node).map(formula)] : (stored ?? [shape, literal]);
}

/** Equal for two constants that are computed alike, whichever graphs they are in. */
export function keyOf({ from, packing }: Derived): string {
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

/** The tensors belong to `owner`. */
export async function derive(constants: readonly Derived[], owner: Scope): Promise<Tensor[]> {
  const made: Tensor[] = [];
  for (const some of chunks(constants, CONSTANTS_AT_ONCE)) made.push(...(await deriveSome(some, owner)));
  return made;
}
