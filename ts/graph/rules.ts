/** One gradient rule an operator. Each is checked by finite differences in test/graph/rules.test.js. */
import { at, product, range, sum } from '../base/arrays.js';
import { softmaxGrad } from './composites.js';
import { listOf, literalAt, type Node, numberOf, type Shape, type Value } from './graph.js';
import {
  add,
  cos,
  div,
  equal,
  exp,
  expand,
  flip,
  greater,
  log,
  matMul,
  mul,
  pad,
  pow,
  reduceSum,
  reshape,
  scatterAdd,
  sin,
  single,
  slice,
  sub,
  transpose,
  where,
} from './ops.js';
import { conv, convTranspose, maxPoolGrad, windowOf } from './windows.js';

export interface RuleContext {
  readonly node: Node;
  /** The gradient at the node's first output, `y`. */
  readonly seed: Value;
  readonly y: Value;
  /** Which input the gradient is wanted for, and that input. */
  readonly index: number;
  readonly x: Value;
  readonly inputs: readonly Value[];
}

/** Gives the gradient at one input, or nothing where the rule does not cover that input. */
export type Rule = (context: RuleContext) => Value | undefined;

/** Sums over the axes that broadcasting added or stretched. */
function unbroadcast(gradient: Value, shape: Shape): Value {
  const added = gradient.shape.length - shape.length;
  const axes = range(gradient.shape.length).filter((axis) => at(gradient.shape, axis) !== (shape[axis - added] ?? 1));
  return reshape(reduceSum(gradient, axes), shape);
}

/** As in PyTorch, two equal operands share the gradient. */
const extreme: Rule = ({ seed, x, y, inputs }) => {
  const chosen = inputs.map((operand) => equal(operand, y));
  return unbroadcast(mul(seed, div(equal(x, y), chosen.reduce(add))), x.shape);
};

export const RULES: Readonly<Record<string, Rule>> = {
  Add: ({ seed, x }) => unbroadcast(seed, x.shape),
  Sub: ({ seed, x, index }) => unbroadcast(index === 0 ? seed : mul(seed, -1), x.shape),
  Mul: ({ seed, x, index, inputs }) => unbroadcast(mul(seed, at(inputs, 1 - index)), x.shape),
  Div: ({ seed, x, y, index, inputs }) =>
    unbroadcast(div(index === 0 ? seed : mul(mul(seed, y), -1), at(inputs, 1)), x.shape),
  MatMul: ({ seed, x, index, inputs }) =>
    unbroadcast(index === 0 ? matMul(seed, flip(at(inputs, 1))) : matMul(flip(at(inputs, 0)), seed), x.shape),
  Pow({ seed, x, y, index, inputs }) {
    const [base, exponent] = [at(inputs, 0), at(inputs, 1)];
    const slope = index === 0 ? mul(pow(base, sub(exponent, 1)), exponent) : mul(y, log(base));
    return unbroadcast(mul(seed, slope), x.shape);
  },
  Max: extreme,
  Min: extreme,
  Where({ seed, x, index, inputs }) {
    // The tape holds no booleans, so this reads the numbers that the condition was cast from.
    const condition = at(inputs, 0).node?.inputs[0];
    return condition && unbroadcast(index === 1 ? where(condition, seed, 0) : where(condition, 0, seed), x.shape);
  },

  Abs: ({ seed, x }) => mul(seed, sub(greater(x, 0), greater(0, x))),
  Cos: ({ seed, x }) => mul(mul(seed, sin(x)), -1),
  Log: ({ seed, x }) => div(seed, x),
  Relu: ({ seed, y }) => single('ReluGrad', [seed, y], y.shape),
  Sin: ({ seed, x }) => mul(seed, cos(x)),
  Erf: ({ seed, x }) => mul(seed, mul(exp(mul(mul(x, x), -1)), 2 / Math.sqrt(Math.PI))),
  Exp: ({ seed, y }) => mul(seed, y),
  Sigmoid: ({ seed, y }) => mul(seed, mul(y, sub(1, y))),
  Sqrt: ({ seed, y }) => div(seed, mul(y, 2)),
  Tanh: ({ seed, y }) => mul(seed, sub(1, mul(y, y))),
  Softmax: ({ seed, y }) => softmaxGrad(seed, y),

  Reshape: ({ seed, x }) => reshape(seed, x.shape),
  Expand: ({ seed, x }) => unbroadcast(seed, x.shape),
  ReduceSum: ({ seed, x }) => expand(seed, x.shape),
  ReduceMax({ node, seed, x, y }) {
    const largest = equal(x, y);
    return mul(largest, div(seed, reduceSum(largest, literalAt(node, 1))));
  },
  Gather({ node, seed, x, inputs }) {
    const [axis, indices] = [numberOf(node, 'axis'), at(inputs, 1)];
    const shape = x.shape.with(axis, product(indices.shape));
    const along = shape.map((side, each) => (each === axis ? side : 1));
    return scatterAdd(x.shape, expand(reshape(indices, along), shape), reshape(seed, shape), axis);
  },
  Transpose({ node, seed }) {
    const perm = listOf(node, 'perm');
    return transpose(
      seed,
      perm.map((_, axis) => perm.indexOf(axis)),
    );
  },
  Slice({ node, seed, x }) {
    const [start = 0, end = 0, axis = 0] = [1, 2, 3].flatMap((index) => literalAt(node, index));
    return pad(seed, axis, start, at(x.shape, axis) - end);
  },
  Pad: ({ node, seed, x }) =>
    x.shape.reduce((inner, side, axis) => {
      const before = at(literalAt(node, 1), axis);
      return slice(inner, axis, before, before + side);
    }, seed),
  Concat({ node, seed, x, index, inputs }) {
    const axis = numberOf(node, 'axis');
    const start = sum(inputs.slice(0, index).map((part) => at(part.shape, axis)));
    return slice(seed, axis, start, start + at(x.shape, axis));
  },

  Conv: ({ node, seed, x, index, inputs }) =>
    index === 0
      ? convTranspose(seed, at(inputs, 1), windowOf(node), numberOf(node, 'group'), x.shape.slice(2))
      : undefined,
  ConvTranspose: ({ node, seed, index, inputs }) =>
    index === 0 ? conv(seed, at(inputs, 1), windowOf(node), numberOf(node, 'group')) : undefined,
  MaxPool: ({ node, seed, x }) => maxPoolGrad(seed, x, node),
  Convolution: ({ node, seed, x, index, inputs }) =>
    index === 0 ? single('ConvolutionGrad', [seed, at(inputs, 1)], x.shape, node.attributes) : undefined,
  Pool: ({ node, seed, x }) => single('PoolGrad', [seed, x], x.shape, node.attributes),

  LayerNormalization: ({ node, seed, x, index, inputs }) =>
    index === 0 ? single('LayerNormGrad', [seed, x, at(inputs, 1)], x.shape, node.attributes) : undefined,
  Activation: ({ node, seed, x }) => single('ActivationGrad', [seed, x], x.shape, node.attributes),
  Attention: ({ node, seed, x }) => single('AttentionGrad', [seed, x, at(node.outputs, 1)], x.shape, node.attributes),
};
