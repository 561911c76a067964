import test from 'ava';
import { product, range } from '../../dist/base/arrays.js';
import { expandComposites } from '../../dist/graph/composites.js';
import { cachedAttention, rmsNorm, rotary, swiGlu } from '../../dist/graph/decoder.js';
import { FUSED_DOMAIN, fuse } from '../../dist/graph/fuse.js';
import { input, nodesOf } from '../../dist/graph/graph.js';
import { concat, single } from '../../dist/graph/ops.js';
import { Checkpoint } from '../../dist/models/checkpoint.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { readConfig } from '../../dist/models/vlm/smolvlm/config.js';
import { decoderGraph } from '../../dist/models/vlm/smolvlm/network.js';
import { fixture } from '../helpers/files.js';
import { INSTRUCTION_SETS, useMachine } from './machines.js';
import { randomFloats, relativeError } from './numbers.js';
import { evaluate, graphOf, weight } from './running.js';

const source = await openModelSource(fixture('models', 'tiny-smolvlm'));
const [config, weights] = [await readConfig(source, {}), await Checkpoint.open(source, {})];

function attentionGraph(rows, capacity, heads, shared, headWidth) {
  const inputs = [
    input([rows, (heads + 2 * shared) * headWidth]),
    input([rows, headWidth]),
    input([capacity, 2 * shared * headWidth]),
    input([1], 'int32'),
  ];
  const [qkv, turns, cache, filled] = inputs;
  const { queries, entries } = rotary(qkv, turns, heads);
  return { inputs, outputs: [concat([cachedAttention(queries, entries, cache, filled, heads), entries], 1)] };
}

const itemFor = ({ inputs }, filled) =>
  inputs.map(({ shape, type }, seed) =>
    type === 'int32' ? Int32Array.of(filled) : randomFloats(product(shape), seed, -2, 2),
  );

const GRAPHS = [
  ...[1, 33, 70].flatMap((width) => [
    graphOf([19, width], (x) => rmsNorm(x, weight([width], 1), 1e-2)),
    graphOf([19, 2 * width], swiGlu),
  ]),
  attentionGraph(1, 40, 1, 1, 2),
  attentionGraph(5, 40, 6, 2, 10),
  attentionGraph(53, 40, 4, 4, 36),
  decoderGraph(weights, config, 1, 40),
  decoderGraph(weights, config, 27, 40),
];

for (const instructionSet of INSTRUCTION_SETS) {
  test.serial(`the decoder's fused operators equal the plain ones on ${instructionSet}`, async (t) => {
    useMachine(t, { instructionSet });
    for (const [index, graph] of GRAPHS.entries()) {
      const batch = [0, 1, 32, 40].map((filled) => itemFor(graph, filled));
      const [fused, plain] = [await evaluate(graph, 'float32', batch), await evaluate(graph, 'plain', batch)];
      for (const item of range(batch.length)) {
        const error = relativeError(fused[item], plain[item]);
        t.true(error < 5e-5, `graph ${index}, item ${item}: ${error}`);
      }
    }
  });
}

test('the fused decoder has no plain arithmetic, and the plain one nothing fused', (t) => {
  const plainOps = nodesOf(fuse(decoderGraph(weights, config), 'float32')).filter((node) => !node.domain);
  t.deepEqual([...new Set(plainOps.map((node) => node.op))], ['Gather']);
  t.false(nodesOf(expandComposites(GRAPHS.at(-1))).some((node) => node.domain === FUSED_DOMAIN));
});

test('inputs that do not fit are an error', async (t) => {
  const run = (graph, filled) => evaluate(graph, 'float32', [itemFor(graph, filled)]);
  for (const filled of [-1, 5]) {
    await t.throwsAsync(run(attentionGraph(2, 4, 2, 1, 4), filled), { message: /cache has fewer rows/ });
  }
  await t.throwsAsync(run(attentionGraph(2, 4, 3, 2, 4), 0), { message: /does not divide into its heads/ });
  await t.throwsAsync(run(graphOf([2, 3], (x) => single('SwiGlu', [x], [2, 1]))), { message: /as many gates/ });
});
