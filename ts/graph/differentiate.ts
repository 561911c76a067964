/** Reverse-mode differentiation of a graph. Each rule is checked by finite differences in test/graph/rules.test.js. */
import { at, product, range, sum } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { softmaxGrad } from './composites.js';
import {
  type Graph,
  input,
  inputsOf,
  listOf,
  literalAt,
  type Node,
  nodesOf,
  numberOf,
  type Shape,
  type Value,
} from './graph.js';
import {
  add,
  conv,
  convTranspose,
  cos,
  div,
  equal,
  exp,
  expand,
  flip,
  greater,
  log,
  matMul,
  maxPoolGrad,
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
  windowOf,
} from './ops.js';

interface RuleContext {
  readonly node: Node;
  /** The gradient at the node's first output, `y`. */
  readonly gradient: Value;
  readonly y: Value;
  /** Which input the gradient is wanted for, and that input. */
  readonly index: number;
  readonly x: Value;
  readonly inputs: readonly Value[];
}

/** Gives the gradient at one input, or nothing where the rule does not cover that input. */
type Rule = (context: RuleContext) => Value | undefined;

/** Sums over the axes that broadcasting added or stretched. */
function unbroadcast(gradient: Value, shape: Shape): Value {
  const added = gradient.shape.length - shape.length;
  const axes = range(gradient.shape.length).filter((axis) => at(gradient.shape, axis) !== (shape[axis - added] ?? 1));
  return reshape(reduceSum(gradient, axes), shape);
}

/** As in PyTorch, two equal operands share the gradient. */
const extreme: Rule = ({ gradient, x, y, inputs }) => {
  const chosen = inputs.map((operand) => equal(operand, y));
  return unbroadcast(mul(gradient, div(equal(x, y), chosen.reduce(add))), x.shape);
};

export const RULES: Readonly<Record<string, Rule>> = {
  Add: ({ gradient, x }) => unbroadcast(gradient, x.shape),
  Sub: ({ gradient, x, index }) => unbroadcast(index === 0 ? gradient : mul(gradient, -1), x.shape),
  Mul: ({ gradient, x, index, inputs }) => unbroadcast(mul(gradient, at(inputs, 1 - index)), x.shape),
  Div: ({ gradient, x, y, index, inputs }) =>
    unbroadcast(div(index === 0 ? gradient : mul(mul(gradient, y), -1), at(inputs, 1)), x.shape),
  MatMul: ({ gradient, x, index, inputs }) =>
    unbroadcast(index === 0 ? matMul(gradient, flip(at(inputs, 1))) : matMul(flip(at(inputs, 0)), gradient), x.shape),
  Pow({ gradient, x, y, index, inputs }) {
    const [base, exponent] = [at(inputs, 0), at(inputs, 1)];
    const slope = index === 0 ? mul(pow(base, sub(exponent, 1)), exponent) : mul(y, log(base));
    return unbroadcast(mul(gradient, slope), x.shape);
  },
  Max: extreme,
  Min: extreme,
  Where({ gradient, x, index, inputs }) {
    // The tape holds no booleans, so this reads the numbers that the condition was cast from.
    const condition = at(inputs, 0).node?.inputs[0];
    return (
      condition && unbroadcast(index === 1 ? where(condition, gradient, 0) : where(condition, 0, gradient), x.shape)
    );
  },

  Abs: ({ gradient, x }) => mul(gradient, sub(greater(x, 0), greater(0, x))),
  Cos: ({ gradient, x }) => mul(mul(gradient, sin(x)), -1),
  Log: ({ gradient, x }) => div(gradient, x),
  Relu: ({ gradient, y }) => single('ReluGrad', [gradient, y], y.shape),
  Sin: ({ gradient, x }) => mul(gradient, cos(x)),
  Erf: ({ gradient, x }) => mul(gradient, mul(exp(mul(mul(x, x), -1)), 2 / Math.sqrt(Math.PI))),
  Exp: ({ gradient, y }) => mul(gradient, y),
  Sigmoid: ({ gradient, y }) => mul(gradient, mul(y, sub(1, y))),
  Sqrt: ({ gradient, y }) => div(gradient, mul(y, 2)),
  Tanh: ({ gradient, y }) => mul(gradient, sub(1, mul(y, y))),
  Softmax: ({ gradient, y }) => softmaxGrad(gradient, y),

  Reshape: ({ gradient, x }) => reshape(gradient, x.shape),
  Expand: ({ gradient, x }) => unbroadcast(gradient, x.shape),
  ReduceSum: ({ gradient, x }) => expand(gradient, x.shape),
  ReduceMax({ node, gradient, x, y }) {
    const largest = equal(x, y);
    return mul(largest, div(gradient, reduceSum(largest, literalAt(node, 1))));
  },
  Gather({ node, gradient, x, inputs }) {
    const [axis, indices] = [numberOf(node, 'axis'), at(inputs, 1)];
    const shape = x.shape.with(axis, product(indices.shape));
    const along = shape.map((side, each) => (each === axis ? side : 1));
    return scatterAdd(x.shape, expand(reshape(indices, along), shape), reshape(gradient, shape), axis);
  },
  Transpose({ node, gradient }) {
    const perm = listOf(node, 'perm');
    return transpose(
      gradient,
      perm.map((_, axis) => perm.indexOf(axis)),
    );
  },
  Slice({ node, gradient, x }) {
    const [start = 0, end = 0, axis = 0] = [1, 2, 3].flatMap((index) => literalAt(node, index));
    return pad(gradient, axis, start, at(x.shape, axis) - end);
  },
  Pad: ({ node, gradient, x }) =>
    x.shape.reduce((inner, side, axis) => {
      const before = at(literalAt(node, 1), axis);
      return slice(inner, axis, before, before + side);
    }, gradient),
  Concat({ node, gradient, x, index, inputs }) {
    const axis = numberOf(node, 'axis');
    const start = sum(inputs.slice(0, index).map((part) => at(part.shape, axis)));
    return slice(gradient, axis, start, start + at(x.shape, axis));
  },

  Conv: ({ node, gradient, x, index, inputs }) =>
    index === 0
      ? convTranspose(gradient, at(inputs, 1), windowOf(node), numberOf(node, 'group'), x.shape.slice(2))
      : undefined,
  ConvTranspose: ({ node, gradient, index, inputs }) =>
    index === 0 ? conv(gradient, at(inputs, 1), windowOf(node), numberOf(node, 'group')) : undefined,
  MaxPool: ({ node, gradient, x }) => maxPoolGrad(gradient, x, node),
  Convolution: ({ node, gradient, x, index, inputs }) =>
    index === 0 ? single('ConvolutionGrad', [gradient, at(inputs, 1)], x.shape, node.attributes) : undefined,
  Pool: ({ node, gradient, x }) => single('PoolGrad', [gradient, x], x.shape, node.attributes),

  LayerNormalization: ({ node, gradient, x, index, inputs }) =>
    index === 0 ? single('LayerNormGrad', [gradient, x, at(inputs, 1)], x.shape, node.attributes) : undefined,
  Activation: ({ node, gradient, x }) => single('ActivationGrad', [gradient, x], x.shape, node.attributes),
  Attention: ({ node, gradient, x }) =>
    single('AttentionGrad', [gradient, x, at(node.outputs, 1)], x.shape, node.attributes),
};

interface Differentiated {
  /** The graph's inputs, to its outputs followed by the tape. */
  readonly forward: Graph;
  /** A gradient at each output followed by the tape, to the gradient at the first input. */
  readonly backward: Graph;
}

function noRule(node: Node): InputError {
  return new InputError(
    `Cannot differentiate the model: its operator ${node.op} has no gradient rule. Use a model built from: ${Object.keys(RULES).join(', ')}.`,
  );
}

/** The given values, and all that is computed from them by way of values that `passes`. */
function downstream(
  nodes: readonly Node[],
  sources: readonly Value[],
  passes: (value: Value) => boolean = () => true,
): Set<Value> {
  const reached = new Set(sources);
  for (const node of nodes) {
    if (!inputsOf(node).some((value) => reached.has(value))) continue;
    for (const output of node.outputs.filter(passes)) reached.add(output);
  }
  return reached;
}

/** Reverse-mode differentiation, with respect to the first input only. */
export function differentiate(graph: Graph): Differentiated {
  const nodes = nodesOf(graph);
  const variable = at(graph.inputs, 0);
  // A comparison or an index is flat almost everywhere, so no gradient passes through it.
  const varying = downstream(nodes, [variable], ({ type }) => type === 'float32');
  const gradients = new Map<Value, Value>();
  const credit = (value: Value, gradient: Value): void => {
    const earlier = gradients.get(value);
    gradients.set(value, earlier ? add(gradient, earlier) : gradient);
  };

  const outputGradients = graph.outputs.map((output) => input(output.shape));
  for (const [index, output] of graph.outputs.entries()) credit(output, at(outputGradients, index));
  for (const node of nodes.toReversed()) {
    if (node.outputs.slice(1).some((output) => gradients.has(output))) throw noRule(node);
    const y = at(node.outputs, 0);
    const gradient = gradients.get(y);
    if (!gradient) continue;
    const inputs = inputsOf(node);
    for (const [index, x] of inputs.entries()) {
      if (!varying.has(x)) continue;
      const atInput = RULES[node.op]?.({ node, gradient, y, index, x, inputs });
      if (!atInput) throw noRule(node);
      credit(x, atInput);
    }
  }
  const gradient = gradients.get(variable);
  if (!gradient) throw new InputError('Cannot differentiate the model: its output does not depend on the image.');

  // The tape is what the backward pass reads of the forward pass, and no more. It recomputes constants itself.
  const known = downstream(nodes, graph.inputs);
  const read = nodesOf({ inputs: [...known], outputs: [gradient] }).flatMap(inputsOf);
  const tape = [...new Set(read.filter((value) => known.has(value)))];
  return {
    forward: { inputs: graph.inputs, outputs: [...graph.outputs, ...tape] },
    backward: { inputs: [...outputGradients, ...tape], outputs: [gradient] },
  };
}
