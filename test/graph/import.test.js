/** Each operator that can be imported, against ONNX Runtime on the same file. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import fc from 'fast-check';
import { product, range } from '../../dist/base/arrays.js';
import { input, literal, nodesOf } from '../../dist/graph/graph.js';
import { numbersOf } from '../../dist/graph/import/fold.js';
import { importOutputs, OPERATORS } from '../../dist/graph/import/importer.js';
import { permuted, reshaped } from '../../dist/graph/import/views.js';
import { readOnnx } from '../../dist/graph/onnx/read.js';
import { reshape, transpose } from '../../dist/graph/ops.js';
import { onGpu } from '../gpu/device.js';
import { unplacedIn } from '../gpu/operators.js';
import { scratch } from '../helpers/files.js';
import { randomFloats, relativeError } from './numbers.js';
import { BOOL, FLOAT, FLOAT16, floats, INT64, ints, onnxBytes, random } from './onnx-files.js';
import { evaluate, forwardAndBack } from './running.js';

// It is a second copy of ONNX Runtime, so the addon's own opt-out may come too late for it.
process.env.ORT_DISABLE_TELEMETRY = '1';
const { InferenceSession, Tensor } = await import('onnxruntime-node');

const [CUBE, PICTURE] = [
  [2, 3, 4],
  [1, 4, 7, 6],
];
const scalar = (value) => floats([value], []);
const whole = (value) => ints([value], []);
const truths = (values, shape) => ({ type: BOOL, shape, values });

/** `nodes` lead from "x" to "y". `finds` is an operator that the import must hold, and `misses` one that it must not. */
const chain = (shape, nodes, more) => ({ shape, nodes, ...more });
const one = (op, shape, others = [], attributes = {}, more = {}) =>
  chain(shape, [[op, ['x', ...others], 'y', attributes]], more);
/** For nodes that end in "z", which is not a float. */
const counted = (shape, nodes) => chain(shape, [...nodes, ['Cast', ['z'], 'y', { to: FLOAT }]], { flat: true });
const SIGNS = [
  ['Greater', ['x', scalar(0)], 'a'],
  ['Less', [scalar(1), 'x'], 'b'],
];
const INTEGERS = [
  ['Mul', ['x', scalar(9)], 'm'],
  ['Cast', ['m'], 'n', { to: INT64 }],
];
const branch = (op) => ({ nodes: [[op, ['x'], op]], outputs: { [op]: {} } });

const gelu = (root) => [
  ['Div', ['x', scalar(root)], 'a'],
  ['Erf', ['a'], 'b'],
  ['Add', ['b', scalar(1)], 'c'],
  ['Mul', ['x', 'c'], 'd'],
  ['Mul', ['d', scalar(0.5)], 'y'],
];
const norm = (axis) => [
  ['ReduceMean', ['x', ints([axis])], 'a'],
  ['Sub', ['x', 'a'], 'b'],
  ['Pow', ['b', scalar(2)], 'c'],
  ['ReduceMean', ['c', ints([axis])], 'd'],
  ['Add', ['d', scalar(0.1)], 'e'],
  ['Sqrt', ['e'], 'f'],
  ['Div', ['b', 'f'], 'g'],
  ['Mul', ['g', random([4])], 'h'],
  ['Add', ['h', random([4], 1, 2)], 'y'],
];
/** As older versions of transformers wrote it, with the heads folded into the batch. */
const attention = (hides) => [
  ['Mul', ['x', scalar(0.3)], 'q'],
  ['Sin', ['x'], 'k'],
  ['Transpose', ['k'], 't', { perm: [0, 2, 1] }],
  ['MatMul', ['q', 't'], 's'],
  ['Reshape', ['s', ints([1, 2, 3, 3])], 'r'],
  [
    'Add',
    [
      'r',
      floats(
        range(9).map((i) => (hides(Math.floor(i / 3), i % 3) ? -3e38 : 0)),
        [1, 1, 3, 3],
      ),
    ],
    'm',
  ],
  ['Reshape', ['m', ints([2, 3, 3])], 'n'],
  ['Softmax', ['n'], 'p'],
  ['MatMul', ['p', 'x'], 'y'],
];

const CASES = [
  ...[
    'Abs',
    'Cos',
    'Erf',
    'Exp',
    'Neg',
    'Sin',
    'Elu',
    'Gelu',
    'HardSigmoid',
    'HardSwish',
    'LeakyRelu',
    'Mish',
    'Relu',
    'Selu',
    'Sigmoid',
    'Softplus',
    'Tanh',
    'Identity',
    'Dropout',
    'Transpose',
    'Flatten',
    'LpNormalization',
  ].map((op) => one(op, CUBE)),
  ...['Ceil', 'Floor', 'Round', 'Sign'].map((op) => one(op, CUBE, [], {}, { flat: true })),
  ...['Log', 'Sqrt', 'Reciprocal'].map((op) => one(op, CUBE, [], {}, { low: 0.5 })),
  one('Gelu', CUBE, [], { approximate: 'tanh' }),
  one('Swish', CUBE, [], { alpha: 1.5 }, { opset: 24 }),
  ...['Add', 'Sum', 'Sub', 'Mul', 'Div', 'Max', 'Min', 'PRelu'].flatMap((op) => [
    one(op, CUBE, [random([3, 1], 0.5, 1)]),
    one(op, CUBE, [scalar(0.7)]),
  ]),
  one('Add', [4], [floats([0, 0], [2, 1])]),
  one('Mul', [4], [floats([2], [1, 1])]),
  one('Mean', CUBE, [random(CUBE)]),
  ...[0.5, 2, 3, -1.5].map((power) => one('Pow', CUBE, [scalar(power)], {}, { low: 0.5 })),
  one('Clip', CUBE, ['', scalar(0.5)]),
  one('Clip', CUBE, [scalar(-1), scalar(0.5)]),
  ...['Softmax', 'LogSoftmax'].flatMap((op) => [
    one(op, CUBE),
    one(op, CUBE, [], { axis: 0 }),
    one(op, CUBE, [], {}, { opset: 12 }),
  ]),
  ...['Sum', 'Mean', 'Max', 'Min', 'L1', 'L2', 'SumSquare', 'LogSumExp'].flatMap((name) => [
    one(`Reduce${name}`, CUBE),
    one(`Reduce${name}`, CUBE, [ints([0, -1])], { keepdims: 0 }),
  ]),
  one('ReduceMean', CUBE, [], { axes: [1] }, { opset: 14 }),
  ...['ArgMax', 'ArgMin'].map((op) => counted(CUBE, [[op, ['x'], 'z', { axis: 1, keepdims: 0 }]])),
  ...['And', 'Or', 'Xor'].map((op) => counted(CUBE, [...SIGNS, [op, ['a', 'b'], 'c'], ['Not', ['c'], 'z']])),
  ...['Equal', 'GreaterOrEqual', 'LessOrEqual'].map((op) =>
    counted(CUBE, [...INTEGERS, ['Div', ['n', whole(9)], 'd'], [op, ['d', whole(0)], 'z']]),
  ),
  ...['Div', 'Mod'].map((op) => counted(CUBE, [...INTEGERS, [op, ['n', whole(4)], 'z']])),
  counted(CUBE, [
    ['Sqrt', ['x'], 'a'],
    ['IsNaN', ['a'], 'z'],
  ]),
  counted(CUBE, [['CastLike', ['x', whole(0)], 'z']]),
  counted(CUBE, [
    ['Shape', ['x'], 's', { start: -2 }],
    ['ReduceProd', ['s'], 'p', { keepdims: 0 }],
    ['Size', ['x'], 'n'],
    ['Range', ['n', 'p', whole(-5)], 'z'],
  ]),
  chain(CUBE, [...SIGNS, ['Where', ['a', 'x', random([4])], 'y']]),
  chain(CUBE, [
    ['Constant', [], 's', { value_ints: [3, 1] }],
    ['ConstantOfShape', ['s'], 'c', { value: floats([2.5]) }],
    ['Mul', ['x', 'c'], 'y'],
  ]),
  ...[0, 1].map((truth) =>
    chain(CUBE, [['If', [truths([truth], [])], 'y', { then_branch: branch('Exp'), else_branch: branch('Sin') }]]),
  ),

  one('Reshape', CUBE, [ints([0, -1, 2])]),
  one('Squeeze', [1, 3, 1]),
  one('Squeeze', [1, 3, 1], [ints([-1])]),
  one('Unsqueeze', CUBE, [ints([-1, 1])]),
  one('Expand', [3, 1], [ints([2, 1, 4])]),
  one('Tile', CUBE, [ints([2, 1, 3])]),
  ...['DCR', 'CRD'].map((mode) => one('DepthToSpace', [1, 8, 2, 3], [], { blocksize: 2, mode })),
  one('Concat', CUBE, [random([2, 2, 4]), 'x'], { axis: -2 }),
  chain([2, 7], [['Split', ['x'], ['a', 'b', 'y'], { axis: 1, num_outputs: 3 }]]),
  chain(
    [3, 5],
    [
      ['Split', [random([9, 4]), ints([4, 5])], ['a', 'b']],
      ['MatMul', ['x', 'b'], 'y'],
    ],
    { misses: 'Slice' },
  ),
  one('Slice', PICTURE, [ints([1, -2]), ints([2 ** 52, -99]), ints([2, -1]), ints([2, -3])]),
  one('Gather', CUBE, [ints([2, -1, 0, 2], [2, 2])], { axis: 1 }),
  one('Gather', CUBE, [whole(-1)]),
  one('GatherND', CUBE, [ints([1, -1, 0, 1], [2, 2])]),
  one('GatherElements', CUBE, [ints([2, -1, 0, 1], [2, 1, 2])], { axis: 1 }),
  ...['constant', 'edge', 'reflect', 'wrap'].map((mode) => one('Pad', CUBE, [ints([0, 1, 2, 0, 2, 1])], { mode })),
  one('Pad', CUBE, [ints([-1, 2]), scalar(3), ints([-1])]),
  ...[0, 1].map((upper) => one('Trilu', CUBE, [whole(1)], { upper })),
  ...[0, 1].map((flag) => one('CumSum', CUBE, [whole(1)], { reverse: flag, exclusive: flag })),

  ...[[4, 5], [4], [2, 4, 5]].map((shape) => one('MatMul', CUBE, [random(shape)])),
  one('MatMul', [3], [random(CUBE)]),
  one('Gemm', [4, 3], [random([5, 4]), random([5])], { transA: 1, transB: 1, alpha: 0.5, beta: 1.5 }),
  one('Einsum', CUBE, [random([5, 2, 4])], { equation: 'bik, jbk -> jib' }),
  one('Einsum', CUBE, [], { equation: 'abc->ca' }),
  one('Attention', [1, 2, 3, 4], ['x', 'x'], { is_causal: 1, scale: 0.3 }, { opset: 23, finds: 'Attention' }),
  one(
    'Attention',
    CUBE,
    [random([2, 2, 4]), random([2, 2, 6]), truths([1, 0, 0, 0, 1, 1], [3, 2])],
    { q_num_heads: 2, kv_num_heads: 2 },
    { opset: 23 },
  ),
  one('LayerNormalization', CUBE, [random([4])], { epsilon: 0.1 }, { finds: 'LayerNormalization' }),
  one('LayerNormalization', CUBE, [random([3, 4]), random([3, 4])], { axis: 1 }),
  one('RMSNormalization', CUBE, [random([4])], {}, { opset: 23 }),
  one('BatchNormalization', PICTURE, [random([4]), random([4], 2, 3), random([4], -3, 0), random([4], 1, 2)]),
  one('InstanceNormalization', PICTURE, [random([4]), random([4], 2, 3)]),
  one('GroupNormalization', PICTURE, [random([4]), random([4], 2, 3)], { num_groups: 2 }, { opset: 21 }),

  one('Conv', PICTURE, [random([5, 4, 3, 2]), random([5])], { strides: [3, 2] }, { misses: 'Conv' }),
  one('Conv', PICTURE, [random([6, 2, 3, 2])], { group: 2, dilations: [2, 1], pads: [1, 0, 2, 1] }),
  ...['SAME_UPPER', 'SAME_LOWER', 'VALID'].map((mode) =>
    one('Conv', PICTURE, [random([2, 4, 2, 3])], { auto_pad: mode, strides: [2, 2] }),
  ),
  one('ConvTranspose', PICTURE, [random([4, 3, 3, 3]), random([6])], {
    group: 2,
    strides: [2, 3],
    pads: [1, 0, 1, 1],
    output_padding: [1, 2],
  }),
  ...[0, 1].flatMap((ceil) => {
    const window = { kernel_shape: [3, 3], strides: [3, 2], pads: [1, 1, 1, 1], ceil_mode: ceil };
    return [
      one('MaxPool', PICTURE, [], window),
      ...[0, 1].map((pads) => one('AveragePool', PICTURE, [], { ...window, count_include_pad: pads })),
    ];
  }),
  one('GlobalAveragePool', PICTURE),
  one('GlobalMaxPool', PICTURE),
  ...['nearest', 'linear', 'cubic'].flatMap((mode) =>
    ['half_pixel', 'pytorch_half_pixel', 'align_corners', 'asymmetric'].map((way) =>
      one('Resize', PICTURE, ['', '', ints([1, 4, 4, 14])], { mode, coordinate_transformation_mode: way }),
    ),
  ),
  one('Resize', PICTURE, ['', floats([1, 1, 2, 1.5])], {
    nearest_mode: 'floor',
    coordinate_transformation_mode: 'asymmetric',
  }),
  one('Resize', PICTURE, ['', '', ints([1, 4, 3, 4])], { mode: 'linear', antialias: 1, exclude_outside: 1 }),

  // Each pattern, and something that only looks like it.
  chain(CUBE, gelu(Math.SQRT2), { finds: 'Activation' }),
  chain(CUBE, gelu(1.43), { misses: 'Activation' }),
  chain(CUBE, norm(-1), { finds: 'LayerNormalization' }),
  chain([2, 4, 4], norm(1), { misses: 'LayerNormalization' }),
  chain(
    CUBE,
    attention((row, column) => column > row),
    { finds: 'Attention' },
  ),
  chain(
    CUBE,
    attention((row, column) => column < row),
    { misses: 'Attention' },
  ),

  // Numbers that are listed, and not raw.
  one('Mul', CUBE, [{ ...random([3, 4]), listed: true }]),
  one('Reshape', CUBE, [{ ...ints([-1, 4]), listed: true }]),
  chain(CUBE, [
    [
      'Cast',
      [{ type: FLOAT16, shape: [4], values: [0x3c00, 0xc500, 0x0001, 0x3555], listed: true }],
      'w',
      { to: FLOAT },
    ],
    ['Mul', ['x', 'w'], 'y'],
  ]),
];

const folder = scratch();

for (const [index, { shape, nodes, opset, low = -2, flat, finds, misses }] of CASES.entries()) {
  test.serial(`${index}: ${nodes.map(([op]) => op).join(', ')} gives what ONNX Runtime gives`, async (t) => {
    const [path, x] = [join(folder, `${index}.onnx`), randomFloats(product(shape), index, low, 2)];
    writeFileSync(path, onnxBytes({ opset, nodes, inputs: { x: { shape } }, outputs: { y: {} } }));
    const session = await InferenceSession.create(path, { intraOpNumThreads: 1, logSeverityLevel: 3 });
    const { y: expected } = await session.run({ x: new Tensor(x, shape) });
    const agrees = (actual) => t.true(relativeError(actual, expected.data) < 2e-5, `${actual} for ${expected.data}`);

    const file = await readOnnx(path);
    const imported = async (value) => ({
      inputs: value.literal ? [] : [value],
      outputs: await importOutputs(file, new Map([['x', value]]), ['y']),
    });
    const graph = await imported(input(shape));
    t.deepEqual(graph.outputs[0].shape, expected.dims);
    agrees((await evaluate(graph, 'float32', [[x]]))[0]);
    const built = nodesOf(graph).map(({ op }) => op);
    t.true((!finds || built.includes(finds)) && !built.includes(misses), `${built}`);

    // The same again from a constant, which is folded where it can be.
    const folded = await imported(literal([...x], shape));
    agrees(numbersOf(folded.outputs[0]) ?? (await evaluate(folded, 'float32', [[]]))[0]);

    if (flat) return;
    const seed = randomFloats(expected.size, 1);
    const [{ gradient }] = await forwardAndBack(graph, 'float32', [{ x, seed }]);
    t.true(gradient.every(Number.isFinite) && gradient.some(Boolean));

    // And as the second of a batch on a GPU.
    const [, there] = await onGpu(
      graph,
      'float32',
      [x.toReversed(), x].map((own) => ({ x: own, seed })),
    );
    agrees(there.output);
    t.true(relativeError(there.gradient, gradient) < 2e-5);
    t.deepEqual(unplacedIn(graph), []);
  });
}

test('the table covers every operator', (t) => {
  t.deepEqual([...new Set(CASES.flatMap(({ nodes }) => nodes.map(([op]) => op)))].sort(), OPERATORS);
});

test('a chain of reshapes and transposes keeps its meaning when it is simplified', (t) => {
  const shapes = [[24], [2, 12], [3, 8], [4, 6], [6, 4], [2, 3, 4], [4, 1, 6], [2, 2, 3, 2], [3, 2, 4]];
  const step = fc
    .constantFrom(...shapes)
    .chain((shape) =>
      fc.tuple(fc.constant(shape), fc.shuffledSubarray(range(shape.length), { minLength: shape.length })),
    );
  const isKept = (steps) => {
    const run = (shaped, turned) =>
      steps.reduce((x, [shape, perm]) => turned(shaped(x, shape), perm), literal(range(24)));
    const [simple, plain] = [run(reshaped, permuted), run(reshape, transpose)];
    return `${simple.shape} ${numbersOf(simple)}` === `${plain.shape} ${numbersOf(plain)}`;
  };
  t.notThrows(() => fc.assert(fc.property(fc.array(step, { maxLength: 5 }), isKept), { seed: 1, numRuns: 1000 }));
});
