// 1,000 scans keep memory flat. Run it with `.ci/slow memory`. RAGPROOF_DB names a database in place of the tiny one.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import sharp from 'sharp';
import { scanFiles } from '../../dist/audit/scan/scan-files.js';
import { range } from '../../dist/base/arrays.js';
import { openScreen } from '../../dist/screen/screen.js';
import { scratch } from '../helpers/files.js';
import { makePhoto, patchWorld } from '../helpers/patch-world.js';

const COUNT = 1000;
/** Keeping each decoded photo would add over 500 MB between the two samples. */
const MOST_GROWTH = 60e6;

const db = process.env.RAGPROOF_DB ?? (await patchWorld()).db;
const options = { db, threshold: 0.5 };
const photos = await Promise.all(
  range(10).map((seed) => {
    const { data, width, height } = makePhoto(seed, 640 + 16 * seed, 480);
    return sharp(data, { raw: { width, height, channels: 3 } })
      .jpeg()
      .toBuffer();
  }),
);

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Medians, since the garbage collector makes single samples swing. The first fifth is warming up. */
function checkFlat(t, samples) {
  assert.equal(samples.length, COUNT);
  const [early, late] = [samples.slice(200, 400), samples.slice(800)].map(median);
  t.diagnostic(
    `${Math.round(early / 1e6)} MB early, ${Math.round(late / 1e6)} MB late, ${Math.round(Math.max(...samples) / 1e6)} MB at most`,
  );
  assert.ok(late - early < MOST_GROWTH);
}

test('a folder, with masked images, a sheet and a bad file', async (t) => {
  const paths = scratch();
  for (const index of range(COUNT)) writeFileSync(join(paths, `${index}.jpg`), index === 5 ? '' : photos[index % 10]);
  const samples = [];
  for await (const _ of scanFiles({ ...options, paths, maskTo: scratch(), report: join(scratch(), 'sheet.html') })) {
    samples.push(process.memoryUsage.rss());
  }
  checkFlat(t, samples);
});

test('uploads that all arrive at once', async (t) => {
  const screen = await openScreen(options);
  const samples = [];
  await Promise.all(
    range(COUNT).map(async (index) => {
      await screen.scan(photos[index % 10]);
      samples.push(process.memoryUsage.rss());
    }),
  );
  screen.dispose();
  checkFlat(t, samples);
});
