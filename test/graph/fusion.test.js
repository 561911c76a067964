import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { ACTIVATIONS } from '../../dist/graph/activations.js';
import { activate, expandComposites, selfAttention } from '../../dist/graph/composites.js';
import { differentiate } from '../../dist/graph/differentiate.js';
import { FUSED_DOMAIN, fuse } from '../../dist/graph/fuse.js';
import { inputsOf, nodesOf } from '../../dist/graph/graph.js';
import { add, flip, layerNorm, matMul, mul, reshape } from '../../dist/graph/ops.js';
import { cosine, norm as lengthOf } from '../../dist/metrics/vectors.js';
import { Encoder } from '../../dist/models/encoder.js';
import { fixture } from '../helpers/files.js';
import { INSTRUCTION_SETS, useMachine } from './machines.js';
import { bytesOf, relativeError } from './numbers.js';
import { evaluate, forwardAndBack, graphOf, randomItem, weight } from './running.js';

const INT8 = ['int8', 'rotated-int8'];
const PACKINGS = ['float32', 'int16', ...INT8];
const COMPOSITES = ['Activation', 'ActivationGrad', 'Attention', 'AttentionGrad', 'LayerNormGrad'];
const FLOAT_ERROR = 5e-5;
const WORD_ERROR = 2e-3;
const LEAST_COSINE = { small: { output: 0.999, gradient: 0.999 }, model: { output: 0.995, gradient: 0.98 } };

const matrix = (rows, columns, depth, seed) => weight([rows, columns], seed, -(depth ** -0.5) * 2, depth ** -0.5 * 2);
const norm = (x) => layerNorm(x, weight(x.shape.slice(-1), 1, 0.5, 1.5), weight(x.shape.slice(-1), 2), 1e-5);

function dense(x, columns, seed) {
  const depth = x.shape.at(-1);
  return add(matMul(x, flip(matrix(columns, depth, depth, seed))), weight([columns], seed + 1));
}

const mlp = (x, hidden, activation) =>
  add(dense(activate(dense(norm(x), hidden, 3), activation), x.shape.at(-1), 5), x);
const attention = (x, heads, causal) =>
  add(x, dense(selfAttention(dense(norm(x), 3 * x.shape.at(-1), 7), heads, causal), x.shape.at(-1), 9));

/** Their sizes lie on both sides of the vector, tile, panel and chunk widths. */
const SMALL = [
  ...[
    [1, 1, 1],
    [1, 3, 5],
    [5, 31, 17],
    [7, 33, 15],
    [13, 129, 65],
    [25, 257, 97],
  ].map(([rows, depth, columns]) => [
    `a ${rows}×${depth}×${columns} product`,
    graphOf([rows, depth], (x) => matMul(x, matrix(depth, columns, depth, 1))),
  ]),
  ...Object.keys(ACTIVATIONS).map((name) => [`a ${name} MLP`, graphOf([2, 7, 37], (x) => mlp(x, 131, name))]),
  ['full attention', graphOf([2, 19, 21], (x) => attention(x, 3, false))],
  ['causal attention', graphOf([1, 35, 34], (x) => attention(x, 2, true))],
  ['two biases and two residuals', graphOf([5, 19], (x) => add(x, add(add(weight([19], 3), dense(x, 19, 1)), x)))],
  ['a scaled branch', graphOf([5, 19], (x) => add(mul(dense(x, 19, 1), weight([19], 3)), x))],
  [
    'a bias and a scale after a scale',
    graphOf([5, 19], (x) => mul(add(mul(dense(x, 19, 1), weight([19], 3)), weight([19], 4)), weight([19], 5))),
  ],
  ['a scaled residual', graphOf([5, 19], (x) => mul(add(dense(x, 19, 1), x), weight([19], 3)))],
  [
    'a product of constants',
    graphOf([5, 19], (x) => mul(x, matMul(weight([5, 3], 1), reshape(weight([57], 2), [3, 19])))),
  ],
  ['an addend that broadcasts', graphOf([5, 19], (x) => add(dense(x, 19, 1), weight([3, 5, 1], 3)))],
  [
    'a norm and a product that are each read twice',
    graphOf([5, 19], (x) => {
      const normal = norm(x);
      const product = matMul(normal, matrix(19, 19, 19, 3));
      return mul(add(product, normal), product);
    }),
  ],
];

const MODELS = await Promise.all(
  ['tiny-siglip', 'tiny-clip', 'tiny-clip-gelu'].map(async (name) => {
    const encoder = await Encoder.load(fixture('models', name));
    const { architecture, weights } = encoder;
    const tokens = encoder.tokenize('a photo of a cat');
    const { length, pooled } = architecture.textWindow(tokens);
    const words = [tokens.ids.subarray(0, length), Int32Array.of(pooled)];
    return { name, image: architecture.imageGraph(weights), text: architecture.textGraph(weights, length), words };
  }),
);

function agrees(t, what, packing, actual, expected, leastCosine) {
  if (packing === 'float32') {
    const error = relativeError(actual, expected);
    t.true(error < FLOAT_ERROR, `${what} in ${packing}: off by ${error}`);
  } else if (packing === 'int16') {
    const error = relativeError(actual, expected);
    t.true(error < WORD_ERROR, `${what} in ${packing}: off by ${error}`);
  } else {
    const similarity = cosine(actual, expected);
    t.true(similarity >= leastCosine, `${what} in ${packing}: cosine ${similarity}`);
    // A cosine is blind to a wrong scale.
    const ratio = lengthOf(actual) / lengthOf(expected);
    t.true(Math.abs(ratio - 1) < 0.05, `${what} in ${packing}: ${ratio} times as long`);
  }
}

/** Rounding errors vary much from one input to the next, so several are compared as one vector. */
async function agreesBothWays(t, graph, leastCosines) {
  const batch = range(8).map((seed) => randomItem(graph, seed));
  const plain = await forwardAndBack(graph, 'plain', batch);
  for (const packing of PACKINGS) {
    const fused = await forwardAndBack(graph, packing, batch);
    for (const [part, leastCosine] of Object.entries(leastCosines)) {
      const joined = (results) => results.flatMap((result) => [...result[part]]);
      agrees(t, part, packing, joined(fused), joined(plain), leastCosine);
    }
  }
}

const sameBits = (a, b) => bytesOf(a).equals(bytesOf(b));
const sameResult = (a, b) => sameBits(a.output, b.output) && sameBits(a.gradient, b.gradient);

for (const instructionSet of INSTRUCTION_SETS) {
  const check = (title, body) =>
    test.serial(`${title} (${instructionSet})`, (t) => {
      useMachine(t, { instructionSet });
      return body(t);
    });

  for (const [name, graph] of SMALL) {
    check(`fused agrees with plain, forward and backward: ${name}`, (t) =>
      agreesBothWays(t, graph, LEAST_COSINE.small),
    );
  }

  for (const { name, image, text, words } of MODELS) {
    check(`fused agrees with plain, in both towers: ${name}`, async (t) => {
      await agreesBothWays(t, image, LEAST_COSINE.model);
      const [plain] = await evaluate(text, 'plain', [words]);
      for (const packing of PACKINGS) {
        agrees(t, 'text', packing, (await evaluate(text, packing, [words]))[0], plain, LEAST_COSINE.model.output);
      }
    });
  }

  check("a row's int8 result does not depend on the other rows, even huge ones", async (t) => {
    const [rows, width] = [15, 37];
    const build = (x) => dense(activate(dense(x, 131, 1), 'gelu'), width, 3);
    const [many, single] = [graphOf([rows, width], build), graphOf([1, width], build)];
    const sizes = [1, 1e12, 1, 0, 1e-12];
    const scaled = (values) => values.map((value, i) => value * sizes[Math.floor(i / width) % sizes.length]);
    const { x, seed } = randomItem(many, 1);
    const item = { x: scaled(x), seed: scaled(seed) };
    const rowOf = (parts, row) =>
      Object.fromEntries(Object.entries(parts).map(([key, all]) => [key, all.slice(row * width, (row + 1) * width)]));
    for (const packing of INT8) {
      const [together] = await forwardAndBack(many, packing, [item]);
      t.true([...together.output, ...together.gradient].every(Number.isFinite));
      const alone = await forwardAndBack(
        single,
        packing,
        range(rows).map((row) => rowOf(item, row)),
      );
      for (const row of range(rows)) t.true(sameResult(rowOf(together, row), alone[row]), `${packing}, row ${row}`);
    }
  });

  check('results are the same to the bit for any number of threads, and for batches of 1 and 8', async (t) => {
    // The block is wide enough for each of its operators to be shared among threads.
    const block = graphOf([1, 29, 130], (x) => mlp(attention(x, 5, false), 520, 'gelu-tanh'));
    for (const graph of [block, MODELS[0].image]) {
      const batch = range(8).map((seed) => randomItem(graph, seed));
      for (const packing of PACKINGS) {
        useMachine(t, { threads: 1 });
        const expected = await forwardAndBack(graph, packing, batch);
        for (const threads of [1, 2, 3]) {
          useMachine(t, { threads });
          const together = await forwardAndBack(graph, packing, batch);
          t.true(
            together.every((result, item) => sameResult(result, expected[item])),
            `${packing}, 8 on ${threads}`,
          );
          const [alone] = await forwardAndBack(graph, packing, [batch[5]]);
          t.true(sameResult(alone, expected[5]), `${packing}, 1 on ${threads}`);
        }
      }
    }
  });

  check('a NaN fills its own row of a product, and no other, in int8 too', async (t) => {
    const [rows, width] = [3, 37];
    const graph = graphOf([rows, width], (x) => dense(x, width, 1));
    const { x, seed } = randomItem(graph, 1);
    const batch = range(width).map((i) => ({
      x: x.with(width + i, Number.NaN),
      seed: seed.with(width + i, Number.NaN),
    }));
    const onlyMiddleRow = (values) => values.every((value, i) => Number.isNaN(value) === (Math.floor(i / width) === 1));
    for (const packing of PACKINGS) {
      for (const [i, { output, gradient }] of (await forwardAndBack(graph, packing, batch)).entries()) {
        t.true(onlyMiddleRow(output) && onlyMiddleRow(gradient), `${packing}, column ${i}`);
      }
    }
  });

  check("a NaN pixel or seed reaches a model's result, and leaves the rest of the batch alone", async (t) => {
    for (const { name, image } of MODELS) {
      const { x, seed } = randomItem(image, 1);
      const batch = [
        { x: x.with(100, Number.NaN), seed },
        { x, seed: seed.with(3, Number.NaN) },
        { x, seed },
      ];
      for (const packing of PACKINGS) {
        const [badPixel, badSeed, sound] = await forwardAndBack(image, packing, batch);
        t.true(
          [...badPixel.output, ...badPixel.gradient, ...badSeed.gradient].every(Number.isNaN),
          `${name}, ${packing}`,
        );
        t.true([...sound.output, ...sound.gradient].every(Number.isFinite), `${name}, ${packing}`);
      }
    }
  });
}

const isWeight = ({ stored, node }) => Boolean(stored ?? (node?.op === 'Transpose' && node.inputs[0].stored));

for (const { name, image, text } of MODELS) {
  const { forward, backward } = differentiate(image);
  const graphs = [image, text, forward, backward];

  test(`${name}: the plain lowering has no fused operator, composite or packed weight`, (t) => {
    for (const graph of graphs) {
      t.true(nodesOf(graph).some(({ op }) => COMPOSITES.includes(op)));
      const nodes = nodesOf(expandComposites(graph));
      t.deepEqual(
        nodes.filter(({ op, domain }) => domain || COMPOSITES.includes(op)).map(({ op }) => op),
        [],
      );
      t.false(nodes.flatMap(inputsOf).some((value) => value.stored?.packed));
    }
  });

  test(`${name}: the fused lowering leaves no product with stored weights`, (t) => {
    const products = (graph) => nodesOf(graph).filter((node) => node.op === 'MatMul' && node.inputs.some(isWeight));
    for (const graph of graphs) {
      t.true(products(graph).length >= 8);
      for (const packing of PACKINGS) {
        const fused = expandComposites(fuse(graph, packing));
        t.is(products(fused).length, 0);
        const linears = nodesOf(fused).filter(({ op, domain }) => op === 'Linear' && domain === FUSED_DOMAIN);
        t.is(linears.length, products(graph).length);
      }
    }
  });

  test(`${name}: with 7-bit weights, a text's first layer stays in float32`, (t) => {
    const exact = (graph, coarse) =>
      nodesOf(fuse(graph, 'rotated-int8', coarse))
        .filter(({ op }) => op === 'Linear')
        .flatMap(({ inputs }, place) => (inputs[1].stored.packed.packing === 'float32' ? [place] : []));
    t.deepEqual([exact(text, true), exact(text, false), exact(image, true)], [[0, 1, 2, 3], [], exact(image, false)]);
  });

  test(`${name}: the patch product, and no other, stays in float32`, (t) => {
    for (const graph of [image, forward]) {
      for (const packing of INT8) {
        const matrices = nodesOf(fuse(graph, packing)).flatMap(({ op, inputs }) =>
          op === 'Linear' ? [inputs[1]] : [],
        );
        const others = matrices.filter(({ stored }) => stored.packed.packing !== packing);
        t.deepEqual(
          others.map(({ shape, stored }) => [shape, stored.packed.packing]),
          [[[3 * 8 * 8, 48], 'float32']],
        );
      }
    }
  });
}
