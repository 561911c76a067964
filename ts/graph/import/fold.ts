/** Works out what depends on no input and no weight: shapes, positions and masks. */
import { at, product, range } from '../../base/arrays.js';
import { inputsOf, listOf, literal, literalAt, type Node, numberOf, type Shape, type Value } from '../graph.js';
import { MOST_LITERAL } from '../onnx/tensors.js';

type Numbers = readonly number[];
interface Known {
  readonly shape: Shape;
  readonly values: Numbers;
}
type Evaluator = (node: Node, shape: Shape, ...inputs: Known[]) => Numbers;

export function stridesOf(shape: Shape): number[] {
  return shape.map((_, axis) => product(shape.slice(axis + 1)));
}

/** For each place in `shape`, in order, the sum of its coordinates times `strides`. */
function offsets(shape: Shape, strides: Numbers): number[] {
  return shape.reduce(
    (outer, side, axis) =>
      Array.from(
        { length: outer.length * side },
        (_, index) => at(outer, Math.floor(index / side)) + (index % side) * at(strides, axis),
      ),
    [0],
  );
}

/** Where each place in `to` lies in a tensor of the shape `from`, broadcast. */
function sources(from: Shape, to: Shape): number[] {
  const [strides, added] = [stridesOf(from), to.length - from.length];
  return offsets(
    to,
    to.map((_, axis) => (axis < added || from[axis - added] === 1 ? 0 : at(strides, axis - added))),
  );
}

const spread = ({ shape, values }: Known, to: Shape): Numbers =>
  values.length === product(to) ? values : sources(shape, to).map((index) => at(values, index));

const elementwise =
  (compute: (a: number, b: number, c: number) => number | boolean): Evaluator =>
  (_, shape, ...inputs) => {
    const [a = [], b = [], c = []] = inputs.map((input) => spread(input, shape));
    return a.map((value, index) => Number(compute(value, b[index] ?? 0, c[index] ?? 0)));
  };

const reduction =
  (start: number, combine: (a: number, b: number) => number): Evaluator =>
  (_, shape, x) => {
    const totals = new Array<number>(product(shape)).fill(start);
    for (const [index, place] of sources(shape, x.shape).entries())
      totals[place] = combine(at(totals, place), at(x.values, index));
    return totals;
  };

/** The values at `places` along one axis. */
function pick({ shape, values }: Known, axis: number, places: Numbers): Numbers {
  const [side, inner] = [at(shape, axis), product(shape.slice(axis + 1))];
  return range(product(shape.slice(0, axis))).flatMap((outer) =>
    places.flatMap((place) => values.slice((outer * side + place) * inner, (outer * side + place + 1) * inner)),
  );
}

const EVALUATORS: Readonly<Record<string, Evaluator>> = {
  Add: elementwise((a, b) => a + b),
  Sub: elementwise((a, b) => a - b),
  Mul: elementwise((a, b) => a * b),
  Div: elementwise((a, b) => a / b),
  Pow: elementwise((a, b) => a ** b),
  Max: elementwise((a, b) => Math.max(a, b)),
  Min: elementwise((a, b) => Math.min(a, b)),
  Equal: elementwise((a, b) => a === b),
  Greater: elementwise((a, b) => a > b),
  Where: elementwise((condition, a, b) => (condition ? a : b)),
  Abs: elementwise(Math.abs),
  Exp: elementwise(Math.exp),
  Floor: elementwise(Math.floor),
  Log: elementwise(Math.log),
  Sqrt: elementwise(Math.sqrt),
  Cast(node, _, { values }) {
    const { type } = at(node.outputs, 0);
    return type === 'float32'
      ? values
      : values.map((value) => (type === 'bool' ? Number(value !== 0) : Math.trunc(value)));
  },
  ReduceSum: reduction(0, (a, b) => a + b),
  ReduceMax: reduction(Number.NEGATIVE_INFINITY, Math.max),
  Reshape: (_node, _shape, x) => x.values,
  Expand: (_, shape, x) => spread(x, shape),
  Transpose(node, shape, x) {
    const strides = listOf(node, 'perm').map((axis) => at(stridesOf(x.shape), axis));
    return offsets(shape, strides).map((index) => at(x.values, index));
  },
  Slice(node, shape, x) {
    const [start, axis] = [at(literalAt(node, 1), 0), at(literalAt(node, 3), 0)];
    return pick(
      x,
      axis,
      range(at(shape, axis)).map((index) => start + index),
    );
  },
  Gather: (node, _, x, indices) => pick(x, numberOf(node, 'axis'), indices.values),
  Concat(node, shape, ...parts) {
    const rows = product(shape.slice(0, numberOf(node, 'axis')));
    return range(rows).flatMap((row) =>
      parts.flatMap(({ values }) => values.slice((row * values.length) / rows, ((row + 1) * values.length) / rows)),
    );
  },
};

/** Null where a value is only known at run time. */
const worked = new WeakMap<Value, Numbers | null>();

function evaluate(node: Node, shape: Shape): Numbers | undefined {
  const evaluator = EVALUATORS[node.op];
  if (!evaluator || product(shape) > MOST_LITERAL) return undefined;
  const inputs: Known[] = [];
  for (const input of inputsOf(node)) {
    const values = numbersOf(input);
    if (!values) return undefined;
    inputs.push({ shape: input.shape, values });
  }
  return evaluator(node, shape, ...inputs);
}

/** A value's numbers, if they can be known now. They keep double precision, which holds any shape exactly. */
export function numbersOf(value: Value): Numbers | undefined {
  if (!value.node) return value.literal;
  if (!worked.has(value)) worked.set(value, evaluate(value.node, value.shape) ?? null);
  return worked.get(value) ?? undefined;
}

export function fold(value: Value): Value {
  const values = value.node && numbersOf(value);
  return values ? literal(values, value.shape) : value;
}
