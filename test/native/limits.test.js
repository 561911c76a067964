import { execFile } from 'node:child_process';
import { totalmem } from 'node:os';
import { promisify } from 'node:util';
import test from 'ava';
import { input } from '../../dist/graph/graph.js';
import { toOnnx } from '../../dist/graph/onnx/write.js';
import { add } from '../../dist/graph/ops.js';
import { addon } from '../../dist/native/addon.js';
import { Session } from '../../dist/native/session.js';
import { Tensor } from '../../dist/native/tensor.js';
import { fixture, root } from '../helpers/files.js';

// The addon reads it at its first allocation.
process.env.RAGPROOF_MEMORY_MB = '50';

const native = addon();
const TOO_MUCH = { message: /^Not enough memory: this needs [\d.]+ MB more, .* 50 MB .* RAGPROOF_MEMORY_MB\.$/ };

async function ones(t, ...shape) {
  const tensor = await Tensor.of(new Float32Array(shape.reduce((a, b) => a * b)).fill(1), shape);
  t.teardown(() => tensor[Symbol.dispose]());
  return tensor;
}

test.serial('small arguments that ask for too much are refused, and hold nothing afterwards', async (t) => {
  const [tall, megabyte] = [await ones(t, 20_000, 1), await ones(t, 250_000)];
  const [pixel, index] = [native.allocate(2, [1, 1, 3]), native.createIndex(1, 0)];
  await native.addVectors(index, tall.handle);
  const x = input([250_000]);
  const session = await Session.create(toOnnx({ inputs: [x], outputs: [add(x, x)] }).bytes, []);
  const strip = { source: { width: 1, height: 1 }, whole: { width: 1, height: 2e6 }, box: [0, 0, 1, 2e6], filter: 1 };
  const before = native.usage();
  for (const [name, ask] of Object.entries({
    tensor: () => native.allocate(1, [2 ** 18, 2 ** 18]),
    index: () => native.createIndex(768, 1e6),
    batch: () => native.clone(Array(1000).fill(megabyte.handle)),
    outputs: () => session.run(Array(1000).fill([megabyte])),
    'working memory': () => native.fit([{ ...strip, tensor: pixel }]),
    matches: () => native.search(index, tall.handle, 20_000, 0),
    neighbours: () => native.nearestRows(tall.handle, tall.handle, 20_000, 0),
  })) {
    await t.throwsAsync(async () => ask(), TOO_MUCH, name);
    t.deepEqual(native.usage(), before, name);
  }
  session[Symbol.dispose]();
  for (const handle of [pixel, index]) native.dispose(handle);
});

test.serial('more results than the JavaScript heap could hold are refused', async (t) => {
  const [one, many] = [await ones(t, 1, 1), await ones(t, 1_000_001, 1)];
  await t.throwsAsync(native.nearestRows(one.handle, many.handle, 0, 0), { message: /at most a million queries/ });
});

test.serial('lists that repeat one long value, or grow as they are read, end', async (t) => {
  const runs = Array(1e5).fill({ path: 'x'.repeat(30_000), offset: 0, count: 1, encoding: 0 });
  t.throws(() => native.loadWeights(Array(1e5).fill({ shape: [1], runs })), { message: /fewer items in one call/ });
  const shape = [];
  const grow = () => {
    Object.defineProperty(shape, shape.length, { get: grow });
    return 1;
  };
  grow();
  const tensor = native.allocate(1, shape);
  t.deepEqual(native.shape(tensor), [1]);
  native.dispose(tensor);
});

test.serial('a weight that its file cannot hold is refused before any memory is taken', async (t) => {
  for (const path of [fixture('models', 'tiny-clip', 'config.json'), fixture('models')]) {
    const weight = { shape: [2 ** 34], runs: [{ path, offset: 0, count: 2 ** 34, encoding: 1 }] };
    await t.throwsAsync(native.loadWeights([weight]), { message: /missing or cut short/ });
  }
});

test.serial("the limit is the machine's unless it is set, and a bad setting is named", async (t) => {
  const script = `const { addon } = await import('./dist/native/addon.js');
    try { addon().allocate(1, [2 ** 18, 2 ** 18]); console.log('granted'); } catch (error) { console.log(error.message); }`;
  const under = async (limit) => {
    const options = { cwd: root, env: { ...process.env, RAGPROOF_MEMORY_MB: limit } };
    return (await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], options)).stdout;
  };
  t.regex(await under('2 GB'), /whole number of megabytes above 0 for RAGPROOF_MEMORY_MB/);
  t.regex(await under(''), totalmem() < 2 ** 37 ? /^Not enough memory/ : /^(granted|Not enough memory)/);
});
