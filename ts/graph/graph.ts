import { at } from '../base/arrays.js';
import { DATA_TYPES } from '../native/addon.js';
import type { Packing, StoredWeight } from '../native/session.js';

/** Shapes are static, so that a gradient rule can read them. */
export type Shape = readonly number[];

/**
 * A side that each run chooses, as ONNX Runtime reads a negative one: a GPU's batch, or a decoder's rows. The fused
 * operators take their rows from their inputs, so one session serves prompts of every length with no padding. Their
 * `plain` lowering needs real numbers.
 */
export const ANY_LENGTH = -1;

/** Numbered as in ONNX. A tensor has only the addon's. */
export const VALUE_TYPES = { ...DATA_TYPES, int64: 7, bool: 9 } as const;

/** A plain number is an integer attribute. */
export type Attribute = number | readonly number[] | { readonly float: number } | { readonly text: string };

/** A graph's edge. It is an input unless it has one of the four sources. */
export interface Value {
  readonly shape: Shape;
  readonly type: keyof typeof VALUE_TYPES;
  readonly node?: Node;
  readonly literal?: readonly number[];
  readonly stored?: StoredWeight;
  readonly derived?: Derived;
}

/** A constant that is computed once, when its graph is compiled. */
export interface Derived {
  /** It reads only stored weights and literals. */
  readonly from: Value;
  /** For a [columns, depth] matrix that a fused product reads. */
  readonly packing: Packing | undefined;
}

/** An ONNX operator, one of the composites in composites.ts, or, once lowered, a fused operator. */
export interface Node {
  readonly op: string;
  readonly domain?: string | undefined;
  /** `undefined` leaves an optional input out. */
  readonly inputs: readonly (Value | undefined)[];
  readonly outputs: readonly Value[];
  readonly attributes: Readonly<Record<string, Attribute>>;
}

/** Its nodes are whatever lies between the two. An input may be another graph's inner value, as the tape is. */
export interface Graph {
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
}

export function input(shape: Shape, type: Value['type'] = 'float32'): Value {
  return { shape, type };
}

export function stored(weight: StoredWeight): Value {
  return { shape: weight.shape, type: 'float32', stored: weight };
}

export function derived(from: Value, packing?: Packing): Value {
  return { shape: from.shape, type: packing ? 'uint8' : from.type, derived: { from, packing } };
}

export function literal(values: readonly number[], shape: Shape = [values.length]): Value {
  return { shape, type: 'float32', literal: values };
}

/** Makes a node, and returns its outputs, which are float32 unless `types` says otherwise. */
export function apply(
  definition: Omit<Node, 'outputs'>,
  shapes: readonly Shape[],
  types: readonly Value['type'][] = [],
): Value[] {
  const outputs: Value[] = [];
  const node: Node = { ...definition, outputs };
  outputs.push(...shapes.map((shape, index): Value => ({ shape, type: types[index] ?? 'float32', node })));
  return outputs;
}

/** The same operator on other inputs of the same shapes. */
export function reapply(node: Node, inputs: Node['inputs']): Value[] {
  return apply(
    { ...node, inputs },
    node.outputs.map(({ shape }) => shape),
    node.outputs.map(({ type }) => type),
  );
}

export function inputsOf(node: Node): Value[] {
  return node.inputs.filter((value) => value !== undefined);
}

export function numberOf(node: Node, name: string): number {
  const attribute = node.attributes[name];
  if (typeof attribute === 'number') return attribute;
  if (attribute && 'float' in attribute) return attribute.float;
  throw new TypeError(`${node.op} has no number "${name}".`);
}

export function listOf(node: Node, name: string): readonly number[] {
  const attribute = node.attributes[name];
  if (typeof attribute === 'object' && 'length' in attribute) return attribute;
  throw new TypeError(`${node.op} has no list "${name}".`);
}

export function literalAt(node: Node, index: number): readonly number[] {
  const { literal } = at(node.inputs, index) as Value;
  if (!literal) throw new TypeError(`Input ${index} of ${node.op} must be a constant.`);
  return literal;
}

/** Each node after those it reads from. */
export function nodesOf(graph: Graph): Node[] {
  const given = new Set(graph.inputs);
  const ordered = new Set<Node>();
  const visit = (value: Value): void => {
    if (!value.node || given.has(value) || ordered.has(value.node)) return;
    inputsOf(value.node).forEach(visit);
    ordered.add(value.node);
  };
  graph.outputs.forEach(visit);
  return [...ordered];
}

/** Gives the new outputs of a node, or nothing to keep it. `renew` gives the new form of any old value. */
type Rewriter = (node: Node, renew: (value: Value) => Value) => readonly Value[] | undefined;

/**
 * Rebuilds a graph from its outputs back, so a node that a rewrite absorbed is dropped unless something else reads it.
 */
export function rewrite(graph: Graph, rewriter: Rewriter): Graph {
  const inputs = graph.inputs.map((value) => input(value.shape, value.type));
  const given = new Map(graph.inputs.map((value, index) => [value, at(inputs, index)]));
  const done = new Map<Node, readonly Value[]>();
  const renew = (value: Value): Value => {
    const { node } = value;
    if (given.has(value) || !node) return given.get(value) ?? value;
    const outputs =
      done.get(node) ??
      rewriter(node, renew) ??
      reapply(
        node,
        node.inputs.map((each) => each && renew(each)),
      );
    done.set(node, outputs);
    return at(outputs, node.outputs.indexOf(value));
  };
  return { inputs, outputs: graph.outputs.map(renew) };
}
