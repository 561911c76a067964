import test from 'ava';
import { Compiler } from '../../dist/graph/compiler.js';
import { differentiate } from '../../dist/graph/differentiate.js';
import { fuse } from '../../dist/graph/fuse.js';
import { nodesOf } from '../../dist/graph/graph.js';
import { convolution, pool } from '../../dist/graph/maps.js';
import { add, mul, relu } from '../../dist/graph/ops.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { Tensor } from '../../dist/native/tensor.js';
import { INSTRUCTION_SETS, useMachine } from './machines.js';
import { bytesOf, relativeError } from './numbers.js';
import { forwardAndBack, graphOf, randomItem, weight } from './running.js';

function layer(x, outputs, size, stride = 1, groups = 1) {
  const depth = x.shape[3] / groups;
  const reach = 2 / size / Math.sqrt(depth);
  const kernel = mul(
    weight([outputs, depth, size, size], outputs, -reach, reach),
    weight([outputs, 1, 1, 1], 2, 0.5, 1),
  );
  return convolution(x, kernel, weight([outputs], 3), stride);
}

const LAYERS = [
  ['a stem', [19, 22, 3], 9, 7, 2],
  ['a map of several blocks', [21, 17, 5], 35, 3, 1],
  ['a strided projection', [5, 6, 7], 9, 1, 2],
  ['narrow groups in two bundles', [5, 6, 64], 64, 3, 2, 16],
  ['groups that fill no panel', [5, 6, 9], 6, 3, 1, 3],
  ['wide groups', [3, 4, 64], 128, 3, 1, 2],
  ['a depthwise layer', [7, 6, 19], 19, 5, 2, 19],
].map(([title, shape, ...settings]) => [title, graphOf([1, ...shape], (x) => layer(x, ...settings))]);

const RESIDUAL = graphOf([1, 20, 19, 3], (pixels) => {
  const x = pool(relu(layer(pixels, 8, 3)), 3, 2);
  const y = relu(add(layer(relu(layer(x, 6, 3, 2)), 12, 1), layer(x, 12, 1, 2)));
  return relu(add(layer(y, 12, 3), y));
});

const REUSED = graphOf([1, 4, 5, 3], (x) => {
  const y = layer(x, 3, 3);
  return add(relu(add(relu(add(y, y)), x)), add(layer(x, 3, 1), weight([3], 4)));
});

for (const instructionSet of INSTRUCTION_SETS) {
  test.serial(`${instructionSet}: sliding operators equal the plain ones`, async (t) => {
    useMachine(t, { instructionSet });
    for (const each of [...LAYERS, ['residual blocks', RESIDUAL], ['values that are read twice', REUSED]]) {
      const [title, graph] = each;
      const run = async (lowering) => (await forwardAndBack(graph, lowering, [randomItem(graph, 1)]))[0];
      const [expected, exact] = [await run('plain'), await run('float32')];
      // Rounding flips a ReLU that is near 0, so int8 is held to single layers.
      const rounded = LAYERS.includes(each) ? await run('rotated-int8') : undefined;
      for (const part of ['output', 'gradient']) {
        t.true(relativeError(exact[part], expected[part]) < 1e-5, `${title}: ${part}`);
        if (rounded) t.true(cosine(rounded[part], expected[part]) > 0.999, `${title}: int8 ${part}`);
      }
    }
  });
}

test.serial('no bit depends on the threads or the batch', async (t) => {
  const items = [1, 2, 3].map((seed) => randomItem(RESIDUAL, seed));
  useMachine(t, { threads: 1 });
  const [alone] = await forwardAndBack(RESIDUAL, 'rotated-int8', items.slice(0, 1));
  useMachine(t, { threads: 3 });
  const [among] = await forwardAndBack(RESIDUAL, 'rotated-int8', items);
  t.true(bytesOf(among.gradient).equals(bytesOf(alone.gradient)));
});

test('residuals and ReLUs are absorbed both ways, and only the layer on the image stays in float32', (t) => {
  const [forward, backward] = Object.values(differentiate(RESIDUAL)).map((graph) =>
    nodesOf(fuse(graph, 'rotated-int8')),
  );
  const plain = (nodes) => nodes.filter(({ domain }) => !domain).map(({ op }) => op);
  t.deepEqual(plain(forward), []);
  t.deepEqual(plain(backward), ['ReluGrad']);
  const packings = forward.filter(({ op }) => op === 'Convolve').map(({ inputs }) => inputs[1].derived.packing);
  t.deepEqual(packings, ['float32', ...Array(4).fill('rotated-int8')]);
});

test('kernels that are computed from the same weights in different ways are not shared', async (t) => {
  const [kernel, bias] = [weight([2, 2, 1, 1], 1), weight([2], 2, 0, 0)];
  const compiler = new Compiler();
  const outputs = [];
  for (const factor of [1, 2]) {
    const graph = graphOf([1, 1, 1, 2], (x) => convolution(x, mul(kernel, factor), bias));
    const session = await compiler.compile(graph, 'float32');
    const [[y]] = await session.run([[await Tensor.of(Float32Array.of(1, 1), [1, 1, 1, 2])]]);
    outputs.push(await y.floats());
  }
  t.deepEqual(
    outputs[1],
    outputs[0].map((value) => 2 * value),
  );
});
