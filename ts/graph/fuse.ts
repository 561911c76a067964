/** Lowers a graph for the CPU, onto the fused operators of cpp/runtime/operators.cc. */
import { at } from '../base/arrays.js';
import type { Packing } from '../native/session.js';
import { ACTIVATIONS } from './activations.js';
import { DECODER_EXPANSIONS } from './decoder.js';
import { fuseSliding, isPixels } from './fuse-maps.js';
import { apply, derived, type Graph, inputsOf, type Node, nodesOf, rewrite, type Shape, type Value } from './graph.js';
import { sameShape } from './ops.js';

/** Query, key and value as one, the attention's output, and the two of the MLP. */
const PRODUCTS_A_LAYER = 4;

/** The stored matrix that a value is, turned or not. */
function storedMatrix(value: Value): { weight: NonNullable<Value['stored']>; transposed: boolean } | undefined {
  const transposed = value.node?.op === 'Transpose';
  const weight = (transposed ? value.node?.inputs[0] : value)?.stored;
  return weight?.shape.length === 2 ? { weight, transposed } : undefined;
}

/**
 * The products that stay in float32 when the rest of a graph is rounded to integers.
 * A patch's fine detail is small beside its brightness, and rounding it away costs more accuracy than all the later
 * products together. With `coarse` weights, of 7 bits, a text's first layer does about as much harm as all the others.
 */
function exactProducts(graph: Graph, coarse: boolean): Set<Node> {
  const products = nodesOf(graph).filter((node) => node.op === 'MatMul' && storedMatrix(at(inputsOf(node), 1)));
  const readsText = graph.inputs.some(({ type }) => type === 'int32');
  return new Set([
    ...products.filter((node) => isPixels(at(inputsOf(node), 0))),
    ...products.slice(0, coarse && readsText ? PRODUCTS_A_LAYER : 0),
  ]);
}

export const FUSED_DOMAIN = 'ragproof';

/** The composites that are one fused operator each. */
const KERNELS = new Set(['LayerNormGrad', ...Object.keys(DECODER_EXPANSIONS)]);

/** A product with a stored matrix, and what was folded into it. See `LinearArguments` in cpp/kernels/linear.h. */
interface Linear {
  readonly x: Value;
  readonly matrix: Value;
  readonly bias?: Value;
  readonly scale?: Value;
  readonly residual?: Value;
  readonly gain?: Value | undefined;
  readonly shift?: Value | undefined;
  readonly gate?: Value | undefined;
  readonly attributes?: Node['attributes'];
}

function packedMatrix(value: Value, packing: Packing): Value | undefined {
  const found = storedMatrix(value);
  if (!found) return undefined;
  const { weight, transposed } = found;
  return { shape: value.shape, type: 'uint8', stored: { ...weight, packed: { packing, transposed } } };
}

/** Finds the node behind a value, if nothing else needs that value: only then may a fused operator absorb it. */
function soleProducers(graph: Graph): (value: Value) => Node | undefined {
  const uses = new Map<Value, number>();
  for (const value of [...graph.inputs, ...graph.outputs, ...nodesOf(graph).flatMap(inputsOf)]) {
    uses.set(value, (uses.get(value) ?? 0) + 1);
  }
  return (value) => (uses.get(value) === 1 ? value.node : undefined);
}

/** The operands of a sum or a product, both ways round. */
function operandsOf(node: Node, op: 'Add' | 'Mul' = 'Add'): [Value, Value][] {
  const [a, b] = inputsOf(node);
  return node.op === op && a && b
    ? [
        [a, b],
        [b, a],
      ]
    : [];
}

/** Whether a value is computed from stored weights alone, by standard operators. */
function isConstant({ node, stored, literal }: Value): boolean {
  return node
    ? ['MatMul', 'Reshape'].includes(node.op) && inputsOf(node).every(isConstant)
    : Boolean(stored ?? literal);
}

function operator(op: string, inputs: Node['inputs'], shape: Shape, attributes: Node['attributes']): Value {
  return at(apply({ op, domain: FUSED_DOMAIN, inputs, attributes }, [shape]), 0);
}

/** A transformer's activations are absorbed by its products. SiLU also runs alone, on whole feature maps. */
function isKernel({ op, attributes }: Node): boolean {
  return KERNELS.has(op) || attributes.activation === ACTIVATIONS.silu;
}

/** `coarse` says that int8 weights will have only 7 bits. */
export function fuse(graph: Graph, packing: Packing, coarse = false): Graph {
  const exact = exactProducts(graph, coarse && packing !== 'int16');
  const behind = soleProducers(graph);

  function withPrologue(x: Value, matrix: Value): Linear {
    const node = behind(x);
    const [first = x, second, third] = node ? inputsOf(node) : [];
    const folded = { x: first, matrix, attributes: node?.attributes ?? {} };
    if (node?.op === 'LayerNormalization') return { ...folded, gain: second, shift: third };
    if (node?.op === 'ActivationGrad') return { ...folded, gate: second };
    return node?.op === 'Activation' ? folded : { x, matrix };
  }

  function linearAt(node: Node | undefined): Linear | undefined {
    if (!node) return undefined;
    if (node.op === 'MatMul') {
      const matrix = packedMatrix(at(inputsOf(node), 1), exact.has(node) ? 'float32' : packing);
      return matrix && withPrologue(at(inputsOf(node), 0), matrix);
    }
    for (const [product, other] of operandsOf(node)) {
      const linear = linearAt(behind(product));
      if (!linear || linear.residual) continue;
      if (!linear.bias && !linear.scale && sameShape(other.shape, product.shape.slice(-1)))
        return { ...linear, bias: other };
      if (sameShape(other.shape, product.shape)) return { ...linear, residual: other };
    }
    for (const [product, scale] of operandsOf(node, 'Mul')) {
      const linear = sameShape(scale.shape, product.shape.slice(-1)) ? linearAt(behind(product)) : undefined;
      if (linear && !linear.residual && !linear.scale) return { ...linear, scale };
    }
    return undefined;
  }

  return rewrite(graph, (node, renew) => {
    const fused = (op: string, inputs: Node['inputs'], attributes: Node['attributes'] = {}): Value[] =>
      apply(
        { op, domain: FUSED_DOMAIN, inputs: inputs.map((value) => value && renew(value)), attributes },
        node.outputs.map((output) => output.shape),
      );

    const sliding = fuseSliding(node, { packing: packing === 'int16' ? 'float32' : packing, behind, renew, operator });
    if (sliding) return [sliding];
    const linear = linearAt(node);
    if (linear) {
      const { x, matrix, bias, residual, gain, shift, gate, scale } = linear;
      return fused('Linear', [x, matrix, bias, residual, gain, shift, gate, scale], linear.attributes);
    }
    // Such as position embeddings, resized to an image's grid.
    if (node.op === 'MatMul' && inputsOf(node).every(isConstant)) return [derived(at(node.outputs, 0))];
    for (const [term, residual] of operandsOf(node)) {
      const norm = behind(term);
      if (norm?.op === 'LayerNormGrad' && sameShape(term.shape, residual.shape)) {
        return fused(norm.op, [...norm.inputs, residual], norm.attributes);
      }
    }
    if (node.op === 'Attention' || node.op === 'AttentionGrad') {
      return fused(node.op, node.inputs, { rounded: Number(packing !== 'float32'), ...node.attributes });
    }
    return isKernel(node) ? fused(node.op, node.inputs, node.attributes) : undefined;
  });
}
