/** What float16 would lose or overflow, and the loss scaling and float32 operators that prevent it. */
import test from 'ava';
import { ACTIVATIONS } from '../../dist/graph/activations.js';
import { activate, selfAttention } from '../../dist/graph/composites.js';
import { literal } from '../../dist/graph/graph.js';
import * as ops from '../../dist/graph/ops.js';
import { relativeError } from '../graph/numbers.js';
import { norm } from '../graph/rule-cases.js';
import { forwardAndBack, graphOf, randomItem } from '../graph/running.js';
import { inTrueHalf, usedBy } from './device.js';

const times = (x, ...factors) => factors.reduce((value, factor) => ops.mul(value, factor), x);
const item = (x, seed) => ({ x: Float32Array.from(x), seed: Float32Array.from(seed) });

async function agrees(t, graph, batch, tolerance = 5e-3) {
  const [actual, expected] = [await inTrueHalf(graph, batch), await forwardAndBack(graph, 'plain', batch)];
  for (const [place, each] of actual.entries()) {
    for (const part of ['output', 'gradient']) {
      t.true(
        relativeError(each[part], expected[place][part]) < tolerance,
        `${part} ${each[part]} for ${expected[place][part]}`,
      );
    }
  }
}

test.serial('these tests do meet the limits of float16', async (t) => {
  const [{ output }] = await inTrueHalf(
    graphOf([2], (x) => times(x, 1000, 1000, 0.001)),
    [item([1, 0.01], [0, 0])],
  );
  t.is(output[0], Infinity);
  t.true(Math.abs(output[1] - 10) < 0.05);
});

test.serial('seeds of any size give their gradients, side by side in one batch', (t) =>
  agrees(
    t,
    graphOf([2], ops.tanh),
    [1e-20, 1e-9, 1, 1e9, 1e20].map((size) => item([0.3, -0.8], [size, -size / 3])),
  ),
);

test.serial('a gradient a million times smaller than its seed survives', (t) =>
  agrees(
    t,
    graphOf([2], (x) => times(x, 0.001, 0.001)),
    [item([900, 2000], [1, 0.5])],
  ),
);

test.serial('a gradient that overflows is taken again at a lower scale, and the others keep theirs', async (t) => {
  // The slope is 250,000 at 0, and less than a millionth at the other image's second value, which alone has a seed.
  const graph = graphOf([2], (x) => ops.sigmoid(times(x, literal([1000, 0.001]), literal([1000, 0.001]))));
  const [steep, flat] = [item([0, 5e4], [1, 0]), item([0.01, 5e4], [0, 1])];
  await agrees(t, graph, [steep, flat]);
  const [once, more] = [
    await usedBy(() => inTrueHalf(graph, [flat, flat])),
    await usedBy(() => inTrueHalf(graph, [steep, flat])),
  ];
  // Each further try reads back one float for each image.
  t.is(more.downloaded - once.downloaded, 2 * 2 * 4);
});

test.serial('a gradient that overflows at every scale, or has a NaN seed, is not finite', async (t) => {
  const graph = graphOf([1], (x) => times(x, 1000, 1000, 1000));
  const results = await inTrueHalf(graph, [item([0], [1]), item([0], [Number.NaN]), item([0], [0])]);
  t.deepEqual(
    results.map(({ gradient }) => Number.isFinite(gradient[0])),
    [false, false, true],
  );
});

const openNorm = (x) => ops.div(x, ops.sqrt(ops.add(ops.rowSum(ops.mul(x, x)), 1e-12)));
const LARGE = {
  'a norm of values in the thousands': [[3, 16], norm, 3000],
  'the same, written out': [[3, 16], openNorm, 3000],
  'a sum of many values': [[4096], (x) => ops.div(ops.rowSum(ops.abs(x)), 4096), 100],
  'an exponential': [[4], (x) => ops.log(ops.exp(x)), 30],
  ...Object.fromEntries(
    Object.keys(ACTIVATIONS).map((name) => [`${name} far from 0`, [[64], (x) => activate(x, name), 3000]]),
  ),
};

for (const [title, [shape, build, most]] of Object.entries(LARGE)) {
  test.serial(`${title} does not overflow`, (t) => {
    const graph = graphOf(shape, build);
    return agrees(t, graph, [randomItem(graph, 1, -most, most)]);
  });
}

test.serial('attention whose unscaled scores would overflow is finite', async (t) => {
  const graph = graphOf([1, 2, 192], (x) => selfAttention(x, 1, false));
  const [{ output, gradient }] = await inTrueHalf(graph, [randomItem(graph, 1, 40, 41)]);
  t.true([...output, ...gradient].every(Number.isFinite));
});

test.serial('an epsilon and large indices are kept whole', async (t) => {
  await agrees(
    t,
    graphOf([2], (x) => ops.log(ops.maximum(x, 1e-12))),
    [item([0, 2], [1, 1])],
  );
  const place = (x) => ops.cast(ops.mul(ops.greater(ops.slice(x, 0, 0, 1), -9), literal([4097])), 'int32');
  const graph = graphOf([5000], (x) => ops.gather(x, place(x), 0));
  await agrees(t, graph, [randomItem(graph, 1)]);
});
