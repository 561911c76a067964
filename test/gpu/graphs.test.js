/** The graphs that a GPU runs, against the plain ones on the CPU. */
import test from 'ava';
import { sum } from '../../dist/base/arrays.js';
import { lowerForGpu } from '../../dist/graph/gpu/lower.js';
import { inputsOf, nodesOf } from '../../dist/graph/graph.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { relativeError } from '../graph/numbers.js';
import { forwardAndBack, randomItem } from '../graph/running.js';
import { inTrueHalf, onGpu } from './device.js';
import { MODELS, OPERATORS } from './graphs.js';
import { unplacedIn } from './operators.js';

async function resultsOf(graph, domain) {
  const batch = [1, 2, 3].map((seed) => randomItem(graph, seed, ...domain));
  return { batch, expected: await forwardAndBack(graph, 'plain', batch) };
}

function within(t, tolerance, actual, expected, parts = ['output', 'gradient']) {
  const errors = parts.flatMap((part) => actual.map((item, place) => relativeError(item[part], expected[place][part])));
  t.true(
    errors.every((error) => error < tolerance),
    `off by ${errors}`,
  );
}

for (const { title, graph, domain } of OPERATORS) {
  test.serial(title, async (t) => {
    const { batch, expected } = await resultsOf(graph, domain);
    within(t, 2e-5, await onGpu(graph, 'float32', batch), expected);
    within(t, 1e-2, await inTrueHalf(graph, batch), expected);
    t.deepEqual(unplacedIn(graph), []);
  });
}

for (const [name, build] of Object.entries(MODELS)) {
  test.serial(name, async (t) => {
    const graph = await build();
    const { batch, expected } = await resultsOf(graph, [-1, 1]);
    within(t, 5e-5, await onGpu(graph, 'float32', batch), expected);
    for (const half of [await onGpu(graph, 'float16', batch), await inTrueHalf(graph, batch)]) {
      within(t, 2e-2, half, expected, ['output']);
      // Rounding flips a few ReLUs and pools, so single values of a gradient can be far off.
      const cosines = half.map(({ gradient }, place) => cosine(gradient, expected[place].gradient));
      t.true(
        cosines.every((each) => each > 0.99),
        `${cosines}`,
      );
    }
    t.deepEqual(unplacedIn(graph), []);
  });
}

test('a transformer is float16 but for its ends and one sum, and no run casts a weight', async (t) => {
  const { forward, backward } = lowerForGpu(await MODELS['tiny-siglip'](), 'float16');
  const nodes = [forward, backward].flatMap(nodesOf);
  const types = (values) => [...new Set(values.map(({ type }) => type))];
  const wide = nodes.filter(({ outputs }) => outputs[0].type === 'float32');
  // The output's cast; the pooling head's small softmax; the gradient's cast, its factor, and the sum of its magnitudes.
  t.deepEqual(
    wide.map(({ op }) => op),
    ['Cast', 'Cast', 'ReduceSum', 'Cast', 'Reshape', 'Mul', 'Reshape', 'Abs', 'ReduceSum'],
  );
  t.deepEqual(types(forward.outputs.slice(1)), ['float16']);
  t.deepEqual(types(nodes.flatMap(inputsOf).filter((value) => value.stored || value.derived)), ['float16']);
  t.is(sum(nodes.map((node) => inputsOf(node).filter((value) => value.stored).length)), 0);
});
