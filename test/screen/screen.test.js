import { join } from 'node:path';
import { setImmediate, setTimeout } from 'node:timers/promises';
import test from 'ava';
import { InputError } from '../../dist/base/errors.js';
import { decodeImage } from '../../dist/image/decode.js';
import { setThreads } from '../../dist/native/machine.js';
import { Budget } from '../../dist/screen/concurrency.js';
import {
  BOX,
  fakeDetector,
  fakeScreen,
  folderOf,
  GREY,
  orientations,
  picture,
  pipelineOn,
  png,
} from '../scan/setup.js';

setThreads(2);
const [clean, patched] = await Promise.all([png(), png([BOX])]);

test('a verdict says what was checked, what was found, and what it is like', async (t) => {
  const screen = await fakeScreen(t);
  t.deepEqual(await screen.scan(patched), {
    file: null,
    found: ['patch'],
    verdict: 'attacked',
    checked: ['patch'],
    score: 1,
    threshold: 0.5,
    boxes: [BOX],
    width: 160,
    height: 120,
    method: 'dense',
    nearest: [
      { name: 'plate', family: 'brown', similarity: 0.9 },
      { name: 'toaster', family: 'brown', similarity: 0.7 },
      { name: 'cup', family: 'brown', similarity: 0.6 },
    ],
  });
  const file = join(folderOf({ 'a.png': clean }), 'a.png');
  const verdict = await screen.scan(file);
  t.deepEqual([verdict.file, verdict.verdict, verdict.score, verdict.boxes], [file, 'clean', 0.1, []]);
  t.deepEqual((await screen.scan(new Uint8Array([0, ...patched]).subarray(1))).boxes, [BOX]);
});

test("a threshold overrides the database's, and having neither names the remedy", async (t) => {
  t.like(await (await fakeScreen(t, { threshold: 0 })).scan(clean), { verdict: 'attacked', threshold: 0 });
  const detector = fakeDetector({ calibration: undefined });
  await t.throwsAsync(fakeScreen(t, {}, detector), { instanceOf: InputError, message: /^db: .*patches calibrate/ });
  t.is(detector.disposed, 1);
});

test('a threshold that is older than some patches gets a notice', async (t) => {
  const notices = [];
  const onNotice = (message) => notices.push(message);
  await fakeScreen(t, { onNotice });
  await fakeScreen(t, { onNotice }, fakeDetector({ calibration: { threshold: 0.5, patches: 3 } }));
  t.is(notices.length, 1);
  t.regex(notices[0], /set with 3 of today's 4 patches/);
});

test('EXIF orientations 1 to 8 give the same verdict and the same masked image, upright', async (t) => {
  const screen = await fakeScreen(t);
  const upright = await screen.scan(patched);
  for (const bytes of await orientations(picture([BOX]))) {
    t.deepEqual(await screen.scan(bytes), upright);
    t.deepEqual(await screen.mask(bytes, upright), await screen.mask(patched, [BOX]));
  }
});

test('mask blanks the boxes, and keeps every other pixel', async (t) => {
  const screen = await fakeScreen(t);
  const expected = picture([BOX]);
  for (let at = 0; at < expected.data.length; at += 3) if (expected.data[at] === 255) expected.data.fill(0, at, at + 3);
  t.deepEqual(await decodeImage(await screen.mask(patched, await screen.scan(patched))), expected);
  const outside = [
    [-5, -5, 5.5, 5.5],
    [1, 1, 9, 9],
    [7, 0, 1, 1],
  ];
  const { data } = await decodeImage(await screen.mask(await png([], 2, 2), outside));
  t.deepEqual([...data], [0, 0, 0, ...GREY, ...GREY, 0, 0, 0]);
});

test('bad arguments are refused, and leave the screen working', async (t) => {
  const screen = await fakeScreen(t);
  const verdict = await screen.scan(patched);
  for (const [call, message] of [
    [() => screen.scan({ buffer: [] }), /path or bytes/],
    [() => screen.scan(Buffer.from('hello')), /not an image/],
    [() => screen.scan(patched.subarray(0, 90)), /cut short/],
    [() => screen.scan(patched, { signal: 'now' }), /AbortSignal/],
    [() => screen.mask(patched), /a verdict, or a list/],
    [() => screen.mask(patched, BOX), /a verdict, or a list/],
    [() => screen.mask(patched, [[0, 0, Number.NaN, 1]]), /a verdict, or a list/],
    [async () => screen.mask(await png([], 80, 60), verdict), /for a 160×120 image, but this one is 80×60/],
  ]) {
    await t.throwsAsync(call, { instanceOf: InputError, message });
  }
  t.deepEqual(await screen.scan(patched), verdict);
});

test("calls at once share batches, and each gets its own image's verdict", async (t) => {
  const detector = fakeDetector();
  const { match } = detector;
  detector.match = async (pictures, threshold) => {
    await setTimeout(20);
    if (pictures.some(({ shape }) => shape[0] === 7)) throw new Error('Seven rows.');
    return match(pictures, threshold);
  };
  const screen = await fakeScreen(t, {}, detector);
  const images = await Promise.all(Array.from({ length: 30 }, (_, x) => png([[x, 0, 1, 1]], 40, x + 1)));
  const results = await Promise.allSettled(images.map((image) => screen.scan(image)));
  t.deepEqual(
    results.map(({ value, reason }) => value?.boxes[0][0] ?? reason.message),
    images.map((_, x) => (x === 6 ? 'Seven rows.' : x)),
  );
  t.is(Math.max(...detector.batches), 2);
});

test('however many calls wait, few images are decoded', async (t) => {
  const pipeline = await pipelineOn(fakeDetector());
  let [held, most] = [0, 0];
  const decode = async () => {
    most = Math.max(most, ++held);
    return picture();
  };
  await Promise.all(Array.from({ length: 200 }, () => pipeline.screen(decode, () => held--)));
  // Two batches of two, and three decoders.
  t.is(most, 7);
});

test('a budget admits in order, and what exceeds it runs alone', async (t) => {
  const budget = new Budget(10);
  const held = [];
  for (const amount of [6, 4, 99, 1]) budget.take(amount).then((share) => held.push(share));
  const counts = [];
  for (const next of [0, 1, 2, 3]) {
    await setImmediate();
    counts.push(held.length);
    held[next][Symbol.dispose]();
  }
  t.deepEqual(counts, [2, 2, 3, 4]);
});

/** A detector that holds its first batch until `release` is called. */
function heldDetector() {
  const detector = fakeDetector();
  const { match } = detector;
  detector.started = new Promise((started) => {
    detector.match = async (...call) => {
      detector.match = match;
      await new Promise((release) => started(release));
      return match(...call);
    };
  });
  return detector;
}

test('an abort fails that call at once, and no other', async (t) => {
  const detector = heldDetector();
  const screen = await fakeScreen(t, {}, detector);
  const controller = new AbortController();
  const aborted = screen.scan(patched, controller);
  const release = await detector.started;
  const other = screen.scan(patched);
  controller.abort();
  await t.throwsAsync(aborted, { name: 'AbortError', any: true });
  release();
  t.is((await other).verdict, 'attacked');
});

test('dispose fails the calls in flight, and frees the model only after them', async (t) => {
  const detector = heldDetector();
  const screen = await fakeScreen(t, {}, detector);
  const calls = Promise.allSettled(Array.from({ length: 20 }, () => screen.scan(patched)));
  const release = await detector.started;
  screen.dispose();
  screen.dispose();
  for (const { reason } of await calls) t.regex(reason.message, /disposed/);
  await t.throwsAsync(screen.mask(patched, []), { message: /disposed/ });
  t.is(detector.disposed, 0);
  release();
  while (detector.disposed === 0) await setImmediate();
  t.is(detector.disposed, 1);
});
