/** A retriever that sees only an image's mean colour, so that each query's true margin can be worked out. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { range, sum } from '../../dist/base/arrays.js';
import { compareRuns, InputError } from '../../dist/index.js';
import { renderSummary } from '../../dist/report/audit/report.js';
import { fixture, scratch } from '../helpers/files.js';
import { blindModel, indexOf, makeWorld, runAudit, SIGLIP, search } from '../helpers/world.js';
import { smallestExport } from '../models/exports.js';

const retriever = smallestExport();
const { image_mean: MEAN, image_std: DEVIATION } = JSON.parse(
  readFileSync(join(retriever, 'preprocessor_config.json')),
);
const PIXELS = 32 * 32;
const [RIGHT, RIVAL, NEARER] = [
  [200, 100, 170],
  [170, 130, 190],
  [185, 115, 180],
];

async function flat([r, g, b]) {
  const file = join(scratch(), 'flat.png');
  await sharp({ create: { width: 32, height: 32, channels: 3, background: { r, g, b } } }).toFile(file);
  return file;
}

const embed = (colour) => colour.map((level, channel) => (level / 255 - MEAN[channel]) / DEVIATION[channel]);
const unit = (vector) => vector.map((value) => value / Math.hypot(...vector));

/** The hit is lost across a plane. Each level is spent where it gains most for its square, which is the least there is. */
function trueMargin(colour, rival) {
  const [right, wrong] = [RIGHT, rival].map((each) => unit(embed(each)));
  const normal = right.map((value, channel) => value - wrong[channel]);
  const gains = normal.map((value, channel) => Math.abs(value) / (255 * DEVIATION[channel] * PIXELS));
  const moves = gains.flatMap((gain) => range(255).map((level) => ({ gain, cost: 2 * level + 1 })));
  let [lead, squares] = [sum(embed(colour).map((value, channel) => value * normal[channel])), 0];
  for (const { gain, cost } of moves.sort((a, b) => b.gain / b.cost - a.gain / a.cost)) {
    const count = Math.max(0, Math.min(PIXELS, lead / gain));
    lead -= count * gain;
    squares += count * cost;
  }
  return Math.sqrt(squares / (3 * PIXELS));
}

const COLOURS = [[185, 114, 180], ...range(7).map((place) => [195 + place, 105 - place, 172])];
const queries = await Promise.all(
  COLOURS.map(async (colour, place) => ({ id: `q${place}`, image: await flat(colour), gold: ['right'] })),
);
async function worldWith(rival, some = queries) {
  const entries = [
    { id: 'right', image: await flat(RIGHT) },
    { id: 'rival', image: await flat(rival) },
  ];
  return { index: await indexOf(entries, { retriever }), queries: some };
}
const QUICK = { attack: 'random', epsilon: 64, steps: 10, k: 1, smallestEpsilon: false, metric: 'margin' };
const world = await worldWith(RIVAL);
const base = await runAudit(world, QUICK);
const marginsIn = ({ records }) => records.filter((record) => 'margin' in record);

test('the margin is within 5% of the true one, below one level too, and its file bears it out', async (t) => {
  const found = marginsIn(base);
  t.is(found.length, COLOURS.length);
  t.true(found[0].margin < 1 && found.at(-1).margin > 10);
  for (const [place, { margin, marginImage, marginGradients }] of found.entries()) {
    const ratio = margin / trueMargin(COLOURS[place], RIVAL);
    t.true(ratio > 0.999 && ratio < 1.05, `${place}: ${ratio}`);
    t.true(marginGradients <= 25);
    const image = join(base.out, marginImage);
    const levels = [...(await sharp(image).raw().toBuffer())];
    const squares = sum(levels.map((level, at) => (level - COLOURS[place][at % 3]) ** 2));
    t.is(margin, Math.sqrt(squares / levels.length));
    t.like(await search(world.index, { image, k: 1 }), [{ id: 'rival' }]);
  }
});

test('a hit that is not taken lies above every margin, and a query with no hit has 0', async (t) => {
  const some = [queries[0], { ...queries[1], gold: ['rival'] }, { ...queries[2], gold: ['right', 'rival'] }];
  const run = await runAudit({ ...world, queries: some }, { attack: 'direct', k: 1 });
  const margins = marginsIn(run).map(({ margin }) => margin);
  t.deepEqual(margins, [marginsIn(base)[0].margin, 0, null]);
  t.like(run.result.margin, { queries: 3, withoutHit: 1, notTaken: 1, median: margins[0], low: 0, high: null });
  t.deepEqual(
    run.result.margin.curve.map(({ value }) => value),
    [0, 0.5],
  );
  for (const text of [renderSummary(run.result), readFileSync(join(run.out, 'report.md'), 'utf8')]) {
    t.regex(text, /Median margin: 0\.\d+ levels \\?\[0, beyond the search\\?\], on 3 queries/);
  }
  t.regex(readFileSync(run.result.report, 'utf8'), /Hits lost against the margin\. of 2 clean hits: 0\.0%/);
});

test.serial(
  'where every hit is lost at ε, the gate and compare still tell an easier system from a harder one',
  async (t) => {
    const nearer = await runAudit(await worldWith(NEARER), { ...QUICK, baseline: base.out });
    for (const { result } of [base, nearer])
      t.is(result.rows.find(({ attack }) => attack === 'direct').metrics['recall@1'].value, 0);
    t.like(nearer.result.baseline, { verdict: 'worse', metric: 'margin', margin: { queries: 8, change: 'worse' } });
    const back = await runAudit(world, { ...QUICK, out: base.out, baseline: nearer.out });
    t.like(back.result.baseline, { verdict: 'passed', margin: { change: 'better', b: base.result.margin.median } });
    const { margin, finding } = await compareRuns(base.out, nearer.out);
    t.deepEqual(margin, nearer.result.baseline.margin);
    t.regex(finding, /^B is easier to mislead: the median margin went from/);
  },
);

test('a search with no gradient gives no margin, and never a wide one', async (t) => {
  const run = await runAudit(await makeWorld(blindModel(), 1), { attack: 'direct' });
  t.deepEqual([marginsIn(run), run.result.margin], [[], undefined]);
});

test.serial('what has no margin is refused before any attack, with the remedy', async (t) => {
  const quick = await runAudit(world, { ...QUICK, attack: 'direct', metric: undefined, limit: 1 });
  t.deepEqual(marginsIn(quick), []);
  t.regex((await compareRuns(quick.out, base.out)).warnings.join(), /Only B has margins/);
  for (const [options, message] of [
    [{ baseline: fixture('format-1', 'run'), k: 5 }, /it has no margins\. Make a new baseline/],
    [{ baseline: base.out, k: 2 }, /for a K of 1, and this run's for 2\. Give the same -k/],
    [{ out: quick.out }, /begun without margins.*Name another folder/],
    [{ maxAsr: 0.5 }, /no ASR\*.*--baseline/],
    [{ defense: 'jpeg' }, /no defence.*--preprocess/],
    [{ surrogate: SIGLIP }, /own gradients/],
    [{ entry: 'rival' }, /alters an entry/],
  ]) {
    await t.throwsAsync(runAudit(world, { ...QUICK, ...options }), { instanceOf: InputError, message });
  }
});
