import { setImmediate } from 'node:timers/promises';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { input } from '../../dist/graph/graph.js';
import { toOnnx } from '../../dist/graph/onnx/write.js';
import { mul } from '../../dist/graph/ops.js';
import { addon } from '../../dist/native/addon.js';
import { setThreads } from '../../dist/native/machine.js';
import { accumulate, signStep } from '../../dist/native/pixels.js';
import { Session } from '../../dist/native/session.js';
import { Tensor } from '../../dist/native/tensor.js';
import { VectorIndex } from '../../dist/native/vector-index.js';
import { randomFloats } from '../graph/numbers.js';

setThreads(4);

const SIZE = 1 << 18;
const filled = (Type, value) => Tensor.of(new Type(SIZE).fill(value));
const distinct = (values) => [...new Set(values)];

test('steps on one tensor are all taken, whether they come in one batch or in calls at once', async (t) => {
  const [sum, one] = [await filled(Float32Array, 0), await filled(Float32Array, 1)];
  const [original, current] = [await filled(Uint8Array, 200), await filled(Uint8Array, 200)];
  await Promise.all(
    range(20).flatMap(() => [
      accumulate(Array(5).fill({ sum, term: one, keep: 1, unit: false })),
      signStep(Array(5).fill({ original, gradient: one, current, step: 1, epsilon: 255 })),
    ]),
  );
  t.deepEqual([distinct(await sum.floats()), distinct(await current.levels())], [[100], [100]]);
});

test('an item of a batch sees what the items before it changed', async (t) => {
  const sums = await Promise.all(range(9).map(() => filled(Float32Array, 1)));
  await accumulate(range(8).map((at) => ({ sum: sums[at + 1], term: sums[at], keep: 1, unit: false })));
  t.deepEqual(distinct(await sums[8].floats()), [9]);
});

test('a session gives each of many calls its own result, which outlives it and the inputs', async (t) => {
  const x = input([1]);
  const session = await Session.create(toOnnx({ inputs: [x], outputs: [mul(x, x), x] }).bytes, []);
  const inputs = await Promise.all(range(100).map((value) => Tensor.of(Float32Array.of(value))));
  const runs = inputs.map((each) => session.run([[each], [each]]));
  for (const each of [session, ...inputs]) each[Symbol.dispose]();
  const outputs = (await Promise.all(runs)).flatMap((batch) => batch[1]);
  t.deepEqual(
    await Promise.all(outputs.map(async (output) => (await output.floats())[0])),
    range(100).flatMap((value) => [value * value, value]),
  );
});

test('a graph whose output is its very input is refused, since the output would not own its memory', async (t) => {
  const x = input([1]);
  const bytes = Buffer.from(toOnnx({ inputs: [x], outputs: [mul(x, x)] }).bytes);
  bytes.write('v0', bytes.lastIndexOf('v1'));
  await t.throwsAsync(Session.create(bytes, []), { message: /none of whose outputs is one of its inputs/ });
});

test('an index that is added to, linked and searched at once holds every vector', async (t) => {
  const parts = range(8).map((part) => range(30).map((row) => randomFloats(16, 30 * part + row)));
  const [index, tensors] = [new VectorIndex(16), await Promise.all(parts.map(Tensor.ofRows))];
  await Promise.all(tensors.flatMap((rows, at) => [index.add(rows), index.search(parts[at], 1), index.buildGraph()]));
  const found = await index.search(parts.flat(), 1);
  t.is(distinct(found.map(({ rows }) => rows[0])).length, 240);
  t.true(found.every(({ scores }) => scores[0] > 0.9999));
});

test.serial('a buffer that is detached or shrunk while it is copied is an error, and leaves no tensor', async (t) => {
  for (const spoil of [(buffer) => structuredClone(buffer, { transfer: [buffer] }), (buffer) => buffer.resize(10)]) {
    const [buffer, before] = [new ArrayBuffer(7 << 20, { maxByteLength: 7 << 20 }), addon().usage()];
    const copying = Tensor.of(new Uint8Array(buffer));
    await setImmediate();
    spoil(buffer);
    await t.throwsAsync(copying, { message: /detached or shrunk/ });
    t.deepEqual(addon().usage(), before);
  }
});
