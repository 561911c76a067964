// Scans leak nothing. Run it with `.ci/slow memory`. RAGPROOF_DB names a database for the tests of 1,000 scans.
import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import sharp from 'sharp';
import { range } from '../../dist/base/arrays.js';
import { openScreen, scanFiles } from '../../dist/index.js';
import { addon } from '../../dist/native/addon.js';
import { scratch } from '../helpers/files.js';
import { makePatch, makePhoto, patched, patchWorld } from '../helpers/patch-world.js';

const COUNT = 1000;
/** Keeping each decoded photo would add over 500 MB between the two samples. */
const MOST_GROWTH = 60e6;

const tiny = (await patchWorld({ grid: 3 })).db;
const options = { db: process.env.RAGPROOF_DB ?? tiny, threshold: 0.5 };

const encoder = ({ data, width, height }) => sharp(data, { raw: { width, height, channels: 3 } });
const photos = await Promise.all(
  range(10).map((seed) =>
    encoder(makePhoto(seed, 640 + 16 * seed, 480))
      .jpeg()
      .toBuffer(),
  ),
);

/** What must not change at all. `collected` would show a tensor that only the garbage collector freed. */
const counts = () => ({ ...addon().usage(), files: readdirSync('/dev/fd').length });

/** A scan that is aborted fails at once, and lets go of its image when the batch that holds it ends. */
async function checkCounts(expected) {
  for (let waits = 0; waits < 500 && !isDeepStrictEqual(counts(), expected); waits++) await setTimeout(20);
  assert.deepEqual(counts(), expected);
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Medians, since the garbage collector makes single samples swing. The first fifth is warming up. */
function checkFlat(t, samples, count = COUNT) {
  assert.equal(samples.length, count);
  const [early, late] = [samples.slice(count / 5, (2 * count) / 5), samples.slice((4 * count) / 5)].map(median);
  t.diagnostic(
    `${Math.round(early / 1e6)} MB early, ${Math.round(late / 1e6)} MB late, ${Math.round(Math.max(...samples) / 1e6)} MB at most`,
  );
  assert.ok(late - early < MOST_GROWTH);
}

/** Small images, with and without a patch, and four bad ones: each as bytes and as a file. Then a missing file. */
async function mixedInputs() {
  const pictures = range(16).map((seed) => makePhoto(seed, 128 + seed, 96));
  for (const seed of range(3)) pictures[seed] = await patched(pictures[seed], makePatch(seed), [8, 8, 80, 80]);
  const sound = await Promise.all(
    pictures.map((picture, at) => encoder(picture)[at % 2 ? 'jpeg' : 'png']().toBuffer()),
  );
  const bad = [Buffer.alloc(0), Buffer.from('not an image'), ...sound.slice(0, 2).map((file) => file.subarray(0, 700))];
  const [folder, buffers] = [scratch(), [...sound, ...bad]];
  for (const [at, bytes] of buffers.entries()) writeFileSync(join(folder, `${at}.jpg`), bytes);
  return [...buffers, ...range(buffers.length + 1).map((at) => join(folder, `${at}.jpg`))];
}

/** One in ten is aborted: at once, a moment later, or when one of the scans before it ends. */
function scanAll(screen, inputs, first, count) {
  const scans = [];
  for (let number = first; number < first + count; number++) {
    const controller = new AbortController();
    const scan = screen.scan(inputs[number % inputs.length], { signal: controller.signal });
    if (number % 10 === 9) {
      const moments = [undefined, setImmediate(), ...scans.slice(-6)];
      Promise.resolve(moments[Math.floor(number / 10) % moments.length]).then(() => controller.abort());
    }
    scans.push(
      scan.then(
        ({ verdict }) => verdict,
        (error) => error.name,
      ),
    );
  }
  return Promise.all(scans);
}

test('10,000 scans, with bad files and aborts among them, leave every count as it was', async (t) => {
  const [rounds, each, inputs] = [100, 100, await mixedInputs()];
  const closed = counts();
  const screen = await openScreen({ db: tiny });
  // The index is made on first use, and its int8 copy after some more.
  for (const input of range(40).map((at) => inputs[at % 16])) await screen.scan(input);
  const [open, samples, outcomes] = [counts(), [], {}];
  for (const round of range(rounds)) {
    for (const outcome of await scanAll(screen, inputs, round * each, each))
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    await checkCounts(open);
    samples.push(process.memoryUsage.rss());
  }
  screen.dispose();
  await checkCounts(closed);
  t.diagnostic(JSON.stringify({ outcomes, open, closed }));
  assert.deepEqual(Object.keys(outcomes).sort(), ['AbortError', 'InputError', 'attacked', 'clean']);
  checkFlat(t, samples, rounds);
});

test('1,000 files, with masked images, a sheet and a bad file', async (t) => {
  const paths = scratch();
  for (const index of range(COUNT)) writeFileSync(join(paths, `${index}.jpg`), index === 5 ? '' : photos[index % 10]);
  const [before, samples] = [counts(), []];
  for await (const _ of scanFiles({ ...options, paths, maskTo: scratch(), report: join(scratch(), 'sheet.html') })) {
    samples.push(process.memoryUsage.rss());
  }
  await checkCounts(before);
  checkFlat(t, samples);
});

test('1,000 uploads that all arrive at once', async (t) => {
  const before = counts();
  const screen = await openScreen(options);
  const samples = [];
  await Promise.all(
    range(COUNT).map(async (index) => {
      await screen.scan(photos[index % 10]);
      samples.push(process.memoryUsage.rss());
    }),
  );
  screen.dispose();
  await checkCounts(before);
  checkFlat(t, samples);
});
