import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { activate, selfAttention } from '../../dist/graph/composites.js';
import { differentiate, RULES } from '../../dist/graph/differentiate.js';
import { input, inputsOf, nodesOf } from '../../dist/graph/graph.js';
import * as ops from '../../dist/graph/ops.js';
import { conv } from '../../dist/graph/ops.js';
import { dot } from '../../dist/metrics/vectors.js';
import { relativeError } from './numbers.js';
import { CASES, norm, operatorOf, REUSES, windowOf } from './rule-cases.js';
import { evaluate, forwardAndBack, graphOf, randomItem, weight } from './running.js';

const LOWERINGS = ['plain', 'float32'];
/** Below the 8e-4 by which the slopes of GELU and its tanh form differ. */
const TOLERANCE = 2e-4;
const STEP = 1 / 64;
/** The five-point central difference, as [steps, weight]. Its error falls with the fourth power of the step. */
const STENCIL = [
  [-2, 1 / 12],
  [-1, -8 / 12],
  [1, 8 / 12],
  [2, -1 / 12],
];

async function matchesFiniteDifferences(t, { graph, domain }, lowering) {
  const item = randomItem(graph, 1, ...domain);
  const moved = range(item.x.length).flatMap((i) =>
    STENCIL.map(([steps]) => [item.x.with(i, item.x[i] + steps * STEP)]),
  );
  const losses = (await evaluate(graph, lowering, moved)).map((output) => dot(output, item.seed));
  const expected = range(item.x.length).map((i) =>
    STENCIL.reduce((slope, [, share], point) => slope + (share * losses[i * STENCIL.length + point]) / STEP, 0),
  );
  const [{ gradient }] = await forwardAndBack(graph, lowering, [item]);
  const error = relativeError(gradient, expected);
  t.true(error < TOLERANCE, `off by ${error}`);
}

for (const lowering of LOWERINGS) {
  for (const each of CASES) {
    test.serial(`${lowering}: ${operatorOf(each)}, ${each.detail}`, matchesFiniteDifferences, each, lowering);
  }
  for (const each of REUSES) {
    test.serial(`${lowering}: a value used twice, ${each.detail}`, matchesFiniteDifferences, each, lowering);
  }
}

test('the table covers every rule', (t) => {
  t.deepEqual([...new Set(CASES.map(operatorOf))].sort(), Object.keys(RULES).sort());
});

test('an operator with no rule is named in the error', (t) => {
  t.throws(() => differentiate(graphOf([4, 3], (x) => ops.tanh(ops.floor(x)))), {
    name: 'InputError',
    message: /^.*operator Floor has no gradient rule.*$/,
  });
});

test('an operator off the path from the variable needs no rule', (t) => {
  const [x, other] = [input([2, 3]), input([3])];
  const floored = ops.floor(other);
  const { forward } = differentiate({ inputs: [x, other], outputs: [ops.mul(x, floored)] });
  t.is(forward.outputs[1], floored);
});

test('an input or output that a rule does not cover is refused, not given a zero gradient', (t) => {
  const fixed = weight([4], 1);
  for (const [graph, message] of [
    [graphOf([4], (gain) => ops.layerNorm(fixed, gain, fixed, 1e-5)), /LayerNormalization has no/],
    [graphOf([4], (shift) => ops.layerNorm(fixed, fixed, shift, 1e-5)), /LayerNormalization has no/],
    [graphOf([1, 2, 6], (x) => selfAttention(x, 1, false).node.outputs[1]), /Attention has no/],
    [graphOf([1, 1, 2], (kernel) => conv(weight([1, 1, 4], 1), kernel, windowOf([2]))), /Conv has no/],
    [graphOf([4], () => ops.exp(fixed)), /does not depend on the image/],
  ]) {
    t.throws(() => differentiate(graph), { name: 'InputError', message });
  }
});

test('the tape holds, once each, only values that the backward graph reads', (t) => {
  for (const each of [...CASES, ...REUSES]) {
    const { forward, backward } = differentiate(each.graph);
    const tape = forward.outputs.slice(1);
    const read = new Set(nodesOf(backward).flatMap(inputsOf));
    const title = `${operatorOf(each)}, ${each.detail}`;
    t.true(
      tape.every((value, index) => read.has(value) && backward.inputs[index + 1] === value),
      title,
    );
    t.is(new Set(tape).size, backward.inputs.length - 1, title);
  }
});

test("a layer's tape is the inputs of its norm and its activation, and nothing of its products", (t) => {
  const x = input([3, 7]);
  const hidden = ops.add(ops.matMul(norm(x), weight([7, 9], 3)), weight([9], 4));
  const y = ops.add(ops.matMul(activate(hidden, 'gelu'), ops.flip(weight([7, 9], 5))), x);
  const tape = differentiate({ inputs: [x], outputs: [y] }).forward.outputs.slice(1);
  t.is(tape.length, 2);
  t.true(tape.includes(x) && tape.includes(hidden));
});
