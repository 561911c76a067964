import { at } from '../../base/arrays.js';
import { type Graph, inputsOf, type Node, nodesOf, type Value } from '../graph.js';

export interface Operand {
  /** As the old graph has it, and as the new one does. */
  readonly old: Value;
  readonly value: Value;
  /** Whether it depends on the graph's inputs. One that does not is the same in both. */
  readonly varies: boolean;
}

/** Gives the graph's new outputs, with `sources` in place of its inputs. `convert` remakes each node that they reach. */
export function remap(
  graph: Graph,
  sources: readonly Value[],
  convert: (node: Node, operands: readonly Operand[]) => readonly Value[],
): Value[] {
  const renewed = new Map(graph.inputs.map((value, index) => [value, at(sources, index)]));
  for (const node of nodesOf(graph)) {
    const operands = inputsOf(node).map((old) => ({ old, value: renewed.get(old) ?? old, varies: renewed.has(old) }));
    if (!operands.some(({ varies }) => varies)) continue;
    const made = convert(node, operands);
    for (const [index, old] of node.outputs.entries()) if (!renewed.has(old)) renewed.set(old, at(made, index));
  }
  return graph.outputs.map((value) => renewed.get(value) ?? value);
}

/** Gives one result for each value, so that what is made of a value with two readers is made once. */
export function once<T>(make: (value: Value) => T): (value: Value) => T {
  const made = new Map<Value, T>();
  return (value) => {
    if (!made.has(value)) made.set(value, make(value));
    return made.get(value) as T;
  };
}
