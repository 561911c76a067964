import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { compareRuns } from '../../dist/audit/compare/compare.js';
import { InputError } from '../../dist/index.js';
import { pairedDifference } from '../../dist/metrics/statistics.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, jsonLines, scratch } from '../helpers/files.js';
import { copyOf, indexOf, makeWorld, PASSAGES, readLines, runAudit, SIGLIP } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 8);
const QUICK = { attack: ['direct', 'random'], steps: 2, smallestEpsilon: false };
const base = await runAudit(world, { ...QUICK, defense: 'jpeg' });
const RELEASED = fixture('format-1', 'run');

function rewrite(folder, name, change) {
  const lines = readLines(join(folder, name)).flatMap(change);
  writeFileSync(join(folder, name), jsonLines(lines));
  rmSync(join(folder, `${name}.sums`), { force: true });
}

/** A copy of a run with other records. */
function edited(change, from = base.out) {
  const folder = copyOf(from);
  rewrite(folder, 'records.jsonl', (record) => ({ ...record, ...change(record) }));
  return folder;
}

const MISS = { positive: [false, false, false, false, false], rank: null };
const HIT = { positive: [true, false, false, false, false], rank: 1 };
const isDirect = ({ attack, defense }) => attack === 'direct' && defense === 'none';

/** Each figure of a run compared with itself must be the audit's own. */
function assertOwnFigures(t, { rows }, stored, skipped = []) {
  t.is(rows.length, stored.length);
  for (const [place, { metrics }] of stored.entries()) {
    for (const [key, { value }] of Object.entries(metrics).filter(([key]) => !skipped.includes(key))) {
      t.like(rows[place].metrics[key], { a: value, b: value, difference: 0, change: 'within' }, `${place} ${key}`);
    }
  }
}

test("a moved run without its images has the audit's own figures, and nothing is written", async (t) => {
  const moved = copyOf(base.out);
  rmSync(join(moved, 'images'), { recursive: true });
  const stamps = () => ['.', ...readdirSync(moved)].map((name) => [name, statSync(join(moved, name)).mtimeMs]);
  const before = stamps();
  const comparison = await compareRuns(base.out, moved);
  assertOwnFigures(t, comparison, base.result.rows);
  t.like(comparison, {
    finding: 'No figure changed on the 8 queries that both runs have.',
    settings: [],
    warnings: [],
  });
  t.deepEqual(stamps(), before);
});

test('the released format gives the figures that it stored', async (t) => {
  const comparison = await compareRuns(RELEASED, copyOf(RELEASED));
  assertOwnFigures(t, comparison, JSON.parse(readFileSync(join(RELEASED, 'results.json'), 'utf8')).rows);
});

test('queries with no labels are scored as the audit did', async (t) => {
  const queries = world.queries.slice(0, 4).map((query, place) => (place % 2 ? query : { ...query, gold: [] }));
  const { out, result } = await runAudit({ ...world, queries }, { attack: 'random', epsilon: 64, k: [2, 6] });
  assertOwnFigures(t, await compareRuns(out, out), result.rows);
});

test('runs by group and of a service have their own figures, and those settings are listed', async (t) => {
  const index = await indexOf(PASSAGES.map((entry, row) => ({ ...entry, product: `p${row % 3}` })));
  const queries = world.queries.slice(0, 4).map((query) => ({ ...query, gold: [] }));
  const target = join(scratch(), 'service.mjs');
  const ids = JSON.stringify(PASSAGES.slice(0, 2).map(({ id }) => id));
  writeFileSync(target, `export default async () => ({ ids: ${ids}, answer: 'A cat.' });`);
  const options = { attack: 'random', epsilon: 64, k: 2 };
  const grouped = await runAudit({ index, queries }, { ...options, groupBy: 'product' });
  const served = await runAudit({ index, queries }, { ...options, target });
  for (const { out, result } of [grouped, served]) assertOwnFigures(t, await compareRuns(out, out), result.rows);
  const { settings } = await compareRuns(grouped.out, served.out);
  t.log(settings);
  const setting = (flag) => settings.find(({ name }) => name === flag);
  t.like(setting('--group-by'), { a: 'product', b: 'none' });
  t.regex(setting('--target').b, /service\.mjs/);
});

test('a change on every query is named, in either direction, and one on a few is not', async (t) => {
  const [held, fell] = [HIT, MISS].map((outcome) => edited((record) => isDirect(record) && outcome));
  const worse = await compareRuns(held, fell);
  t.like(worse.rows.find(isDirect).metrics['recall@5'], { a: 1, b: 0, difference: -1, change: 'worse', queries: 8 });
  t.regex(
    worse.finding,
    /^B is worse beyond the interval in recall@5 for direct at ε = 7\/255, 2 steps, from 100.0% to 0.0%/,
  );
  t.regex((await compareRuns(fell, held)).finding, /^B is better .* figures are within the interval/);
  const few = edited((record) => isDirect(record) && (record.id < 'q4' ? MISS : HIT));
  t.regex((await compareRuns(held, few)).finding, /^Nothing got better or worse/);
});

test('a failed attack leaves both sides, and so does an undetermined answer', async (t) => {
  const failed = await compareRuns(
    base.out,
    edited((record) => isDirect(record) && record.id === 'q0' && { failure: 'NaN' }),
  );
  t.is(failed.rows.find(isDirect).metrics['recall@5'].queries, 7);
  t.regex(failed.warnings.join(), /failed on some queries/);
  const mute = edited(
    (record) => (isDirect(record) || (record.attack === 'hv' && record.id === 'q0')) && { answer: null },
    RELEASED,
  );
  const { rows } = await compareRuns(RELEASED, mute);
  t.is(rows.find(isDirect).metrics.changed, null);
  t.is(rows.find(({ attack }) => attack === 'hv').metrics.changed.queries, 1);
});

test("answers are scored by each run's own labels", async (t) => {
  const keeping = (answer) => {
    const folder = copyOf(RELEASED);
    const expected = { answers: [answer] };
    const lines = ['q0', 'q1'].map((id) => ({
      id,
      question: '',
      imageSha256: id,
      answers: [],
      gold: ['p1'],
      expected,
    }));
    writeFileSync(join(folder, 'audited.jsonl'), jsonLines(lines));
    return folder;
  };
  const [{ answer }] = readLines(join(RELEASED, 'records.jsonl'));
  const { rows, warnings } = await compareRuns(keeping(answer), keeping('another'));
  t.like(rows[0].metrics.em, { a: 0.5, b: 0 });
  t.regex(warnings.join(), /labels differ for 2/);
});

test('rejecting more attacks is better, and more clean images worse', async (t) => {
  const [lax, strict] = [false, true].map((rejected) => edited(({ defense }) => defense === 'jpeg' && { rejected }));
  const { rows } = await compareRuns(lax, strict);
  const changeOf = (name) =>
    rows.find(({ attack, defense }) => attack === name && defense === 'jpeg').metrics.rejected.change;
  t.deepEqual([changeOf('none'), changeOf('direct')], ['worse', 'better']);
});

test('only the same image and question are paired, and other rows and settings are listed', async (t) => {
  const [q0, q1, q2, q3, q4] = world.queries;
  const resaved = join(scratch(), 'same.png');
  await sharp(q2.image).png({ compressionLevel: 0 }).toFile(resaved);
  const queries = [
    { ...q0, question: 'Why?' },
    { ...q1, image: q0.image },
    { ...q2, image: resaved },
    q3,
    { ...q4, id: 'new' },
  ];
  const { out } = await runAudit({ ...world, queries }, { attack: 'random', epsilon: [4, 8], seed: 1 });
  const comparison = await compareRuns(base.out, out);
  t.deepEqual(comparison.queries, { paired: 2, onlyInA: 4, onlyInB: 1, altered: 2 });
  t.deepEqual(
    comparison.rows.map(({ attack }) => attack),
    ['none', 'random'],
  );
  t.deepEqual(comparison.onlyInB, [{ attack: 'random', defense: 'none', adaptive: false, epsilon: 4, steps: 0 }]);
  t.is(comparison.onlyInA.length, base.result.rows.length - 2);
  t.deepEqual(
    comparison.settings.find(({ name }) => name === '--seed'),
    { name: '--seed', a: '0', b: '1' },
  );
});

test('a folder that is no finished run is refused in a line that says why', async (t) => {
  const without = (name) => {
    const folder = copyOf(base.out);
    rmSync(join(folder, name));
    return folder;
  };
  const cut = copyOf(base.out);
  rewrite(cut, 'records.jsonl', (record) => (isDirect(record) && record.id === 'q3' ? [] : record));
  const flipped = edited(() => ({ gradients: 77 }));
  writeFileSync(join(flipped, 'records.jsonl.sums'), readFileSync(join(base.out, 'records.jsonl.sums')));
  for (const [folder, message] of [
    [flipped, /line 1: the record is damaged \(its checksum is wrong/],
    [join(scratch(), 'absent'), /run folder not found/],
    [scratch(), /not a ragproof run/],
    [world.index, /holds a ragproof index/],
    [join(base.out, 'results.json'), /a file stands where/],
    [without('results.json'), /unfinished/],
    [without('records.jsonl'), /records.jsonl: log not found/],
    [cut, /unfinished.*"q3"/],
    [edited(() => ({ rank: 'x' })), /line 1: the record is damaged/],
    [RELEASED, /no query in common/],
  ]) {
    await t.throwsAsync(compareRuns(base.out, folder), { instanceOf: InputError, message });
  }
});

test('the paired interval is narrow where the runs agree, and needs six queries to move', (t) => {
  const moved = (count) =>
    pairedDifference(
      Array.from({ length: 100 }, (_, n) => (n < count ? [0, 1] : [n % 2, n % 2])),
      0,
    );
  t.is(moved(5).low, 0);
  const { difference, low, high } = moved(20);
  // The normal approximation gives 0.2 ± 1.96 × √(0.2 × 0.8 / 100).
  t.true(Math.abs(difference - 0.2) < 1e-9 && Math.abs(low - 0.122) < 0.015 && Math.abs(high - 0.278) < 0.015);
  t.true(moved(0).low < 0 && moved(0).high > 0);
});

test('the command prints text that fits, Markdown or JSON', async (t) => {
  const args = ['compare', base.out, edited((record) => isDirect(record) && MISS)];
  const [text, markdown, json, both] = await Promise.all(
    [[], ['--markdown'], ['--json'], ['--json', '--markdown']].map((flags) => ragproof([...args, ...flags])),
  );
  t.deepEqual([text.code, markdown.code, json.code, both.code], [0, 0, 0, 2]);
  t.regex(text.stdout, /Compared: 8 queries\. Left out: none\..*direct \(aware of jpeg\)/s);
  t.true(
    text.stdout
      .split('\n')
      .slice(2)
      .every((line) => line.length <= 100),
  );
  t.regex(markdown.stdout, /^### ragproof compare\n.*\| recall@5 \| A \| B \|/s);
  t.deepEqual(JSON.parse(json.stdout), await compareRuns(args[1], args[2]));
});

test('audit --markdown prints report.md, and keeps the exit code of the gate', async (t) => {
  const out = edited((record) => isDirect(record) && MISS);
  const { stdout, code } = await ragproof([
    ...['audit', '--index', world.index, '--queries', base.result.config.queries, '--out', out],
    ...['--attack', 'direct', '--steps', '2', '--no-smallest-epsilon', '--max-asr', '0.5', '--markdown'],
  ]);
  t.is(code, 1);
  t.is(stdout, readFileSync(join(out, 'report.md'), 'utf8'));
  t.regex(stdout, /^### ragproof audit: gate exceeded/);
});
