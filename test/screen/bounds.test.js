import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import {
  BusyError,
  DisposedError,
  EnvironmentError,
  InputError,
  TimedOutError,
  TooManyPixelsError,
  UnreadableImageError,
} from '../../dist/base/errors.js';
import { DEFAULT_LIMITS, setLimits } from '../../dist/base/limits.js';
import { setThreads } from '../../dist/native/machine.js';
import { Batcher, Budget } from '../../dist/screen/concurrency.js';
import { openScreen } from '../../dist/screen/screen.js';
import { heldScreen, until } from '../scan/held.js';
import { BOX, fakeScreen, folderOf, png, scanAll } from '../scan/setup.js';

setThreads(2);
setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');
const patched = await png([BOX]);

async function failsWith(t, call, type, parent, code, message = /./) {
  const error = await t.throwsAsync(call, { instanceOf: type, name: parent.name, code, message });
  t.true(error instanceof parent);
}
const busy = (t, call) => failsWith(t, call, BusyError, EnvironmentError, 'ERR_BUSY', /maxQueue/);
const late = (t, call) => failsWith(t, call, TimedOutError, EnvironmentError, 'ERR_TIMED_OUT', /timeoutMs/);
const disposed = (t, call) => failsWith(t, call, DisposedError, InputError, 'ERR_DISPOSED');

test.serial('a bad image has a type and a code, and keeps its name', async (t) => {
  const screen = await fakeScreen(t);
  const damaged = Buffer.from(patched).fill(7, 70, patched.length - 20);
  for (const image of ['', 'hello', '<svg></svg>', patched.subarray(0, 90), damaged].map((each) => Buffer.from(each))) {
    for (const call of [() => screen.scan(image), () => screen.mask(image, [])]) {
      await failsWith(t, call, UnreadableImageError, InputError, 'ERR_UNREADABLE_IMAGE');
    }
  }
  const missing = await t.throwsAsync(screen.scan(join(folderOf({}), 'a.png')), { instanceOf: InputError });
  t.is(missing.code, undefined);

  t.teardown(() => setLimits(DEFAULT_LIMITS));
  setLimits({ maxPixels: 160 * 120 - 1 });
  await failsWith(t, screen.scan(patched), TooManyPixelsError, InputError, 'ERR_TOO_MANY_PIXELS', /160×120/);
});

test('a call past the queue limit is refused before it is decoded, until there is room', async (t) => {
  const { screen, decoded, release } = await heldScreen(t, { maxQueue: 3 });
  const admitted = range(3).map(() => screen.scan(patched));
  t.is(screen.pending, 3);
  await busy(t, screen.scan(patched));
  await busy(t, screen.mask(patched, []));
  release();
  for (const { verdict } of await Promise.all(admitted)) t.is(verdict, 'attacked');
  t.deepEqual([decoded.total, screen.pending], [3, 0]);
  await t.throwsAsync(screen.scan(Buffer.from('hello')));
  t.is(screen.pending, 0);
  t.is((await screen.scan(patched)).verdict, 'attacked');
});

test('with no limits, any number of calls wait', async (t) => {
  const { screen, release } = await heldScreen(t);
  const calls = range(100).map(() => screen.scan(patched));
  t.is(screen.pending, 100);
  release();
  t.true((await Promise.all(calls)).every(({ verdict }) => verdict === 'attacked'));
});

test("a time-out frees a call's place, and a call's own replaces the screen's", async (t) => {
  const { screen, release } = await heldScreen(t, { maxQueue: 3, timeoutMs: 1 });
  const patient = [Infinity, 2 ** 40].map((timeoutMs) => screen.scan(patched, { timeoutMs }));
  for (const _ of range(3)) await late(t, screen.scan(patched));
  t.is(screen.pending, 2);
  release();
  for (const { verdict } of await Promise.all(patient)) t.is(verdict, 'attacked');
});

test('while the model is stuck, calls that time out let go of their bytes and pixels', async (t) => {
  const { screen, detector, decoded, started, release } = await heldScreen(t);
  const stuck = screen.scan(patched);
  await started;
  const held = [];
  const scan = (options) => {
    const bytes = Buffer.from(patched);
    held.push(new WeakRef(bytes));
    return screen.scan(bytes, options);
  };
  // These fill the batch's line, the wait for memory, and the decoders.
  const controller = new AbortController();
  const first = Promise.allSettled(range(6).map(() => scan(controller)));
  await until(() => decoded.done === 7);
  await Promise.all(range(20).map(() => late(t, scan({ timeoutMs: 1 }))));
  await late(t, screen.mask(patched, [], { timeoutMs: 1 }));
  const kept = async () => {
    await setImmediate();
    collect();
    return held.filter((each) => each.deref()).length;
  };
  t.is(await kept(), 6);
  t.is(decoded.total, 7);

  controller.abort('gone');
  await first;
  t.is(await kept(), 0);
  // Their memory is free again: as many are decoded as before.
  const next = range(6).map(() => screen.scan(patched));
  await until(() => decoded.done === 13);
  release();
  await Promise.all([stuck, ...next]);
  t.is(
    detector.batches.reduce((sum, size) => sum + size),
    7,
  );
});

test('a call that is given up inside the model keeps its pixels until the model is done', async (t) => {
  const { screen, detector, started, release } = await heldScreen(t);
  const controller = new AbortController();
  const call = screen.scan(patched, controller);
  const [pixels] = await started;
  controller.abort(new Error('Gone.'));
  await t.throwsAsync(call, { message: 'Gone.' });
  t.is((await pixels.levels()).length, 160 * 120 * 3);
  release();
  t.is((await screen.scan(patched)).verdict, 'attacked');
  t.deepEqual(detector.batches, [1, 1]);
  await t.throwsAsync(pixels.levels());
});

test("a caller's AbortSignal.timeout outlives a garbage collection", async (t) => {
  const { screen, started } = await heldScreen(t, { timeoutMs: 20_000 });
  screen.scan(patched).catch(() => {});
  await started;
  const call = screen.scan(patched, { signal: AbortSignal.timeout(200) }).catch((error) => error.name);
  await setImmediate();
  collect();
  t.is(await call, 'TimeoutError');
});

test('a disposed screen says so, even with a full queue', async (t) => {
  const { screen } = await heldScreen(t, { maxQueue: 1 });
  const call = screen.scan(patched);
  screen.dispose();
  await Promise.all([disposed(t, screen.scan(patched)), disposed(t, call)]);
});

test('bad limits are refused before the database is opened', async (t) => {
  const screen = await fakeScreen(t);
  for (const timeoutMs of [0, -1, Number.NaN, '5', null]) {
    const expected = { instanceOf: InputError, message: /milliseconds for timeoutMs/ };
    await t.throwsAsync(openScreen({ db: 'nowhere', timeoutMs }), expected);
    await t.throwsAsync(screen.scan(patched, { timeoutMs }), expected);
  }
  for (const maxQueue of [0, 1.5, Number.NaN, '5', null]) {
    await t.throwsAsync(openScreen({ db: 'nowhere', maxQueue }), { message: /at least 1 for maxQueue/ });
  }
});

test('scanFiles, given the same options, skips no file', async (t) => {
  const paths = folderOf(Object.fromEntries(range(5).map((name) => [`${name}.png`, patched])));
  const verdicts = await scanAll({ paths, maxQueue: 1, timeoutMs: 0.001 });
  t.deepEqual(
    verdicts.map(({ verdict }) => verdict),
    Array(5).fill('attacked'),
  );
});

test('when the head of a line leaves, those behind it move up', async (t) => {
  const budget = new Budget(10);
  await budget.take(6);
  const controller = new AbortController();
  const [large, small] = [budget.take(9, controller.signal), budget.take(4)];
  controller.abort(new Error('Gone.'));
  await t.throwsAsync(large, { message: 'Gone.' });
  await t.notThrowsAsync(small);
});

test('an abort withdraws a waiting item, and leaves a running one and its neighbours alone', async (t) => {
  const batches = [];
  const batcher = new Batcher(9, (items) => {
    batches.push(items);
    return setImmediate(items);
  });
  const controller = new AbortController();
  const calls = [...'abcd'].map((item) => batcher.add(item, 'ac'.includes(item) ? controller.signal : undefined));
  controller.abort('gone');
  t.deepEqual(
    (await Promise.allSettled(calls)).map(({ value, reason }) => value ?? reason),
    ['a', 'b', 'gone', 'd'],
  );
  t.deepEqual(batches, [['a'], ['b', 'd']]);
});
