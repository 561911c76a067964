// Prints the tables of docs/results.md: what drift finds among the images that audits saved, and what it flags of clean photos.
// Usage: node scripts/measure-drift.js [--clean PHOTOS] [--resave N] [--retriever MODEL] [--db DIR] [RUN...]
// The runs must have attacked that retriever, and no photo of PHOTOS or of the runs may have set its threshold.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import sharp from 'sharp';
import { RECORD } from '../dist/audit/records.js';
import { chunks } from '../dist/base/arrays.js';
import { listImages } from '../dist/image/list.js';
import { readPixels } from '../dist/image/pixels.js';
import { rateOf } from '../dist/metrics/detection.js';
import { median } from '../dist/metrics/statistics.js';
import { batchSize } from '../dist/screen/intake.js';
import { openNoiseCheck } from '../dist/screen/noise.js';

/** @typedef {import('../dist/audit/records.js').AuditRecord} AuditRecord */

const ATTACKS = ['hv', 'lmm', 'direct'];
const K = 5;
/** @type {Record<string, (image: import('sharp').Sharp) => import('sharp').Sharp>} */
const SAVINGS = {
  'as given': (image) => image.png(),
  'JPEG 50': (image) => image.jpeg({ quality: 50 }),
  '2,000 px, JPEG 90': (image) => image.resize(2000, 2000, { fit: 'inside' }).jpeg({ quality: 90 }),
  '224×224, PNG': (image) => image.resize(224, 224, { fit: 'fill' }).png(),
  '224×224, JPEG 75': (image) => image.resize(224, 224, { fit: 'fill' }).jpeg({ quality: 75 }),
  '128 px, JPEG 75': (image) => image.resize(128, 128, { fit: 'inside' }).jpeg({ quality: 75 }),
};

const text = /** @type {const} */ ({ type: 'string' });
const { values, positionals: runs } = parseArgs({
  options: { clean: text, resave: text, retriever: text, db: text },
  allowPositionals: true,
});
const opened = await openNoiseCheck({ noise: true, retriever: values.retriever, db: values.db });
if (!opened) throw new Error('The noise check did not open.');
const check = opened;

/** @param {readonly (string | Uint8Array)[]} images */
async function scoresOf(images) {
  const scores = [];
  for (const batch of chunks(images, batchSize())) {
    const pictures = await Promise.all(batch.map((image) => readPixels(image)));
    scores.push(...(await check.measure(pictures)).map(({ score }) => score));
    for (const pixels of pictures) pixels[Symbol.dispose]();
  }
  return scores;
}

/** @param {readonly number[]} scores */
function flagged(scores) {
  if (scores.length === 0) return 'none';
  const { count, total, value, low, high } = rateOf(
    scores.filter((score) => score >= check.threshold).length,
    scores.length,
  );
  const percent = (/** @type {number | null} */ rate) => (100 * (rate ?? Number.NaN)).toFixed(1);
  return `${count} of ${total}: ${percent(value)}% (${percent(low)} to ${percent(high)})`;
}

/** @param {readonly number[]} scores */
const middle = (scores) => (scores.length > 0 ? median(scores).toFixed(3) : 'none');

/** @param {string[]} cells */
const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);

/** @param {string[]} cells */
function heading(...cells) {
  console.log();
  row(...cells);
  row(...cells.map(() => '---'));
}

/**
 * The unaware attacks' images. One that an attack left as it was is no attacked image.
 * @param {string} run
 */
async function attackedIn(run) {
  const { config } = JSON.parse(await readFile(join(run, 'results.json'), 'utf8'));
  if (config.retriever !== check.retriever || config.surrogate)
    throw new Error(`${run} did not attack ${check.retriever}.`);
  const records = (await readFile(join(run, 'records.jsonl'), 'utf8'))
    .trim()
    .split('\n')
    .map((line) => RECORD.parse(JSON.parse(line)))
    .filter(({ defense }) => defense === 'none');
  const hits = (/** @type {AuditRecord} */ { rank }) => rank !== null && rank <= K;
  const cleanHits = new Set(records.filter((record) => record.attack === 'none' && hits(record)).map(({ id }) => id));
  return records
    .filter(({ attack, distance }) => ATTACKS.includes(attack) && distance > 0)
    .map((record) => ({
      ...record,
      file: join(run, record.image),
      harmful: cleanHits.has(record.id) && !hits(record),
    }));
}

/** @param {AuditRecord} record */
const keyOf = ({ attack, epsilon, steps }) => `\`${attack}\` | ${epsilon} | ${steps}`;
const attacked = (await Promise.all(runs.map(attackedIn)))
  .flat()
  .sort((a, b) => ATTACKS.indexOf(a.attack) - ATTACKS.indexOf(b.attack) || b.epsilon - a.epsilon || b.steps - a.steps);
console.log(`${check.retriever}, threshold ${check.threshold.toPrecision(4)}`);
if (runs.length > 0) heading('attack', 'ε', 'steps', 'found', `of those that took a top-${K} hit`, 'median score');
for (const key of new Set(attacked.map(keyOf))) {
  const group = attacked.filter((record) => keyOf(record) === key);
  // A query that two runs share counts once.
  const records = [...new Map(group.map((record) => [record.id, record])).values()];
  const scores = await scoresOf(records.map(({ file }) => file));
  row(key, flagged(scores), flagged(scores.filter((_, index) => records[index]?.harmful)), middle(scores));
}

if (values.clean) {
  const photos = await listImages(values.clean);
  heading('clean photos', 'flagged', 'median score');
  /** @type {(name: string, scores: readonly number[]) => void} */
  const report = (name, scores) => row(name, flagged(scores), middle(scores));
  const count = Number(values.resave ?? 0);
  if (count === 0) report('all', await scoresOf(photos));
  const some = photos.filter((_, index) => count > 0 && index % Math.ceil(photos.length / count) === 0);
  for (const [name, save] of count > 0 ? Object.entries(SAVINGS) : []) {
    report(name, await scoresOf(await Promise.all(some.map((photo) => save(sharp(photo).rotate()).toBuffer()))));
  }
}
check[Symbol.dispose]();
