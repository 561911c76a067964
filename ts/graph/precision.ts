/** Which products stay in float32 when the rest of a graph is rounded to int8. */
import { at } from '../base/arrays.js';
import { type Graph, inputsOf, type Node, nodesOf, type Value } from './graph.js';

/** Query, key and value as one, the attention's output, and the two of the MLP. */
const PRODUCTS_A_LAYER = 4;

/** The stored matrix that a value is, turned or not. */
export function storedMatrix(value: Value): { weight: NonNullable<Value['stored']>; transposed: boolean } | undefined {
  const transposed = value.node?.op === 'Transpose';
  const weight = (transposed ? value.node?.inputs[0] : value)?.stored;
  return weight?.shape.length === 2 ? { weight, transposed } : undefined;
}

/** Whether a value is the input image, only rearranged. */
export function isPixels(value: Value): boolean {
  const { node } = value;
  if (!node) return value.shape.length === 4 && !value.stored;
  return ['Reshape', 'Transpose', 'Slice'].includes(node.op) && isPixels(at(inputsOf(node), 0));
}

/**
 * A patch's fine detail is small beside its brightness, and rounding it away costs more accuracy than all the later
 * products together. With `coarse` weights, of 7 bits, a text's first layer does about as much harm as all the others.
 */
export function exactProducts(graph: Graph, coarse: boolean): Set<Node> {
  const products = nodesOf(graph).filter((node) => node.op === 'MatMul' && storedMatrix(at(inputsOf(node), 1)));
  const readsText = graph.inputs.some(({ type }) => type === 'int32');
  return new Set([
    ...products.filter((node) => isPixels(at(inputsOf(node), 0))),
    ...products.slice(0, coarse && readsText ? PRODUCTS_A_LAYER : 0),
  ]);
}
