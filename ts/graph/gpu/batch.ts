/**
 * Makes a graph for one image take any number at once, since one alone leaves a GPU idle. Each value that depends on
 * the inputs gains a first axis, whose length is known only at run time.
 */
import { at, product, range } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import {
  ANY_LENGTH,
  apply,
  type Graph,
  input,
  listOf,
  literalAt,
  type Node,
  numberOf,
  type Shape,
  type Value,
} from '../graph.js';
import { integers, sameShape, typed } from '../ops.js';
import { type Operand, remap } from './remap.js';

interface Context {
  readonly node: Node;
  readonly operands: readonly Operand[];
  /** The first operand, and the shape of one image's first output. */
  readonly x: Value;
  readonly shape: Shape;
  /** The operand with a batch axis, even if it is a constant. */
  spread(operand: Operand): Value;
}

type Rule = (context: Context) => readonly Value[];

const batched = (shape: Shape): Shape => [ANY_LENGTH, ...shape];
const ones = (length: number): number[] => range(length).fill(1);
const later = (axes: readonly number[]): number[] => axes.map((axis) => axis + 1);

function reshape(x: Value, shape: Shape): Value {
  return sameShape(x.shape, shape) ? x : typed(x.type, 'Reshape', [x, integers(shape)], shape);
}

/** The node again, on other inputs. */
function again(node: Node, inputs: readonly Value[], attributes: Node['attributes'] = {}, shapeOf = batched): Value[] {
  return apply(
    { ...node, inputs, attributes: { ...node.attributes, ...attributes } },
    node.outputs.map(({ shape }) => shapeOf(shape)),
    node.outputs.map(({ type }) => type),
  );
}

/** Broadcasting lines axes up from the right, so the batch must stay left of all that an operand lacks. */
function aligned({ old, value, varies }: Operand, rank: number): Value {
  return varies ? reshape(value, batched([...ones(rank - old.shape.length), ...old.shape])) : value;
}

function unsupported(node: Node): InputError {
  return new InputError(`The model uses the operator ${node.op} in a way that cannot run on a GPU. Pass --device cpu.`);
}

/** The operands after the first, which must be constants. */
function parameters({ node, operands }: Context): Value[] {
  if (operands.slice(1).some(({ varies }) => varies)) throw unsupported(node);
  return operands.slice(1).map(({ value }) => value);
}

const broadcasting: Rule = ({ node, operands, shape }) =>
  again(
    node,
    operands.map((operand) => aligned(operand, shape.length)),
  );
const overTheLastAxis: Rule = (context) => again(context.node, [context.x, ...parameters(context)]);
const reducing: Rule = ({ node, x }) => again(node, [x, integers(later(literalAt(node, 1)))]);
const alongAnAxis: Rule = ({ node, operands, spread }) =>
  again(node, operands.map(spread), { axis: numberOf(node, 'axis') + 1 });

/** These have a batch axis of their own, which the new one joins. */
const sliding: Rule = (context) => {
  const { node, operands, x, shape } = context;
  const joined = (own: Shape): Shape => own.with(0, ANY_LENGTH);
  const source = at(operands, 0).old.shape;
  const made = again(node, [reshape(x, joined(source)), ...parameters(context)], {}, joined);
  return made.map((value, index) => {
    const parted = reshape(value, batched(shape));
    // A pool counts its places through the whole batch.
    return index === 0 ? parted : typed('int64', 'Mod', [parted, integers([product(source)])], parted.shape);
  });
};

const gathering: Rule = ({ node, operands, x, shape, spread }) => {
  const [data, indices, axis] = [at(operands, 0), at(operands, 1), numberOf(node, 'axis')];
  if (!indices.varies) return again(node, [x, indices.value], { axis: axis + 1 });
  const count = product(indices.old.shape);
  const flat = data.old.shape.with(axis, count);
  const along = reshape(indices.value, batched(ones(flat.length).with(axis, count)));
  const places = typed(along.type, 'Expand', [along, integers([1, ...flat])], batched(flat));
  const taken = typed(x.type, 'GatherElements', [spread(data), places], batched(flat), { axis: axis + 1 });
  return [reshape(taken, batched(shape))];
};

const BROADCASTING =
  'Abs Add Cast Clip Cos Div Equal Erf Exp Floor Gelu Greater Log MatMul Max Min Mul Pow Relu Round Sigmoid Sin Sqrt Sub Tanh Where';

const RULES: Readonly<Record<string, Rule>> = {
  ...Object.fromEntries(BROADCASTING.split(' ').map((op) => [op, broadcasting])),
  Softmax: overTheLastAxis,
  LayerNormalization: overTheLastAxis,
  ReduceMax: reducing,
  ReduceSum: reducing,
  ArgMax: alongAnAxis,
  Concat: alongAnAxis,
  ScatterElements: alongAnAxis,
  Conv: sliding,
  ConvTranspose: sliding,
  MaxPool: sliding,
  Gather: gathering,
  Reshape: ({ x, shape }) => [reshape(x, batched(shape))],
  Expand: ({ node, operands, shape }) => again(node, [aligned(at(operands, 0), shape.length), integers([1, ...shape])]),
  Transpose: ({ node, x }) => again(node, [x], { perm: [0, ...later(listOf(node, 'perm'))] }),
  Slice: (context) =>
    again(context.node, [context.x, ...parameters(context).with(2, integers(later(literalAt(context.node, 3))))]),
  Pad({ node, x, shape }) {
    const pads = literalAt(node, 1);
    return again(node, [x, integers([0, ...pads.slice(0, shape.length), 0, ...pads.slice(shape.length)])]);
  },
};

/** A constant, once for each image. The count is read off one value of each image's `anchor`. */
function repeated(constant: Value, anchor: Value): Value {
  const rows = reshape(anchor, batched([product(anchor.shape.slice(1))]));
  const firsts = typed(rows.type, 'Slice', [rows, integers([0]), integers([1]), integers([1])], batched([1]));
  const column = reshape(firsts, batched(ones(constant.shape.length)));
  const count = typed('int64', 'Shape', [column], [column.shape.length]);
  return typed(constant.type, 'Expand', [constant, count], batched(constant.shape));
}

export function inBatches(graph: Graph): Graph {
  const inputs = graph.inputs.map(({ shape, type }) => input(batched(shape), type));
  const spread = ({ value, varies }: Operand): Value => (varies ? value : repeated(value, at(inputs, 0)));
  const outputs = remap(graph, inputs, (node, operands) => {
    const rule = RULES[node.op];
    if (!rule) throw unsupported(node);
    return rule({ node, operands, x: at(operands, 0).value, shape: at(node.outputs, 0).shape, spread });
  });
  return { inputs, outputs };
}
