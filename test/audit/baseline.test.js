import { readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { compareRuns } from '../../dist/audit/compare/compare.js';
import { checkBaseline, judgeBaseline } from '../../dist/audit/gate/baseline.js';
import { InputError } from '../../dist/index.js';
import { fixture, scratch } from '../helpers/files.js';
import { copyOf, makeWorld, readLines, runAudit, SIGLIP } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 8);
const QUICK = { attack: ['direct', 'random'], steps: 3, smallestEpsilon: false };
const base = await runAudit(world, { ...QUICK, defense: 'jpeg' });
const RELEASED = fixture('format-1', 'run');
const MISS = { positive: [false, false, false, false, false], rank: null };
const HIT = { positive: [true, false, false, false, false], rank: 1 };

/** A copy of the run that names these defences, and in which every record is a hit but for `change`. */
function edited(change = () => false, defenses = ['none']) {
  const folder = copyOf(base.out);
  const [log, results] = [join(folder, 'records.jsonl'), join(folder, 'results.json')];
  const lines = readLines(log).map((record) => `${JSON.stringify({ ...record, ...HIT, ...change(record) })}\n`);
  writeFileSync(log, lines.join(''));
  rmSync(`${log}.sums`);
  const stored = JSON.parse(readFileSync(results, 'utf8'));
  writeFileSync(results, JSON.stringify({ ...stored, config: { ...stored.config, defenses } }));
  return folder;
}
const isDirect = ({ attack, defense }) => attack === 'direct' && defense === 'none';
const [held, fell] = [edited(), edited((record) => isDirect(record) && MISS)];

test('only a fall beyond the interval is worse, and the reason names it', async (t) => {
  const verdict = await judgeBaseline(held, fell);
  t.like(verdict, { verdict: 'worse', attack: 'direct', metric: 'recall@5', change: { a: 1, b: 0, queries: 8 } });
  t.regex(verdict.reason, /recall@5 for direct at ε = 8, 3 steps went from 100.0% .* to 0.0% .*interval \[-100, -/);
  const few = edited((record) => isDirect(record) && record.id < 'q4' && MISS);
  for (const pair of [
    [fell, held],
    [fell, fell],
    [held, few],
  ]) {
    t.is((await judgeBaseline(...pair)).verdict, 'passed');
  }
});

test('the clean row is judged, and a row behind a defence only if that was named', async (t) => {
  const blind = edited(({ attack, defense }) => attack === 'none' && defense === 'none' && MISS);
  t.like(await judgeBaseline(held, blind), { verdict: 'worse', attack: 'none' });
  t.is((await judgeBaseline(blind, blind)).verdict, 'undetermined');
  const broken = edited(({ adaptive }) => adaptive && MISS);
  t.is((await judgeBaseline(held, broken)).verdict, 'passed');
  t.like(await judgeBaseline(held, broken, { defenses: ['none', 'jpeg'] }), { verdict: 'worse', adaptive: true });
});

test('taking away a defence that worked is worse', async (t) => {
  const guarded = edited((record) => isDirect(record) && MISS, ['jpeg']);
  t.regex((await judgeBaseline(guarded, fell)).reason, /^It got worse.*for direct \(aware of jpeg\)/);
  t.is((await judgeBaseline(fell, guarded)).verdict, 'passed');
});

test('a failed attack, or nothing in common, is undetermined', async (t) => {
  const failed = edited((record) => isDirect(record) && record.id === 'q0' && { failure: 'NaN' });
  const other = await runAudit(world, { attack: 'random', epsilon: 3 });
  for (const [reason, ...given] of [
    [/failed on 1 of 8/, held, failed],
    [/failed on 1 of 8/, failed, held],
    [/no query in common/, RELEASED, held],
    [/no attack to set beside/, held, other.out],
    [/no attack to set beside this run's changed/, held, held, { metric: 'changed' }],
  ]) {
    const found = await judgeBaseline(...given);
    t.is(found.verdict, 'undetermined');
    t.regex(found.reason, reason);
  }
});

test('a harm is judged by its value, and too few queries are no pass', async (t) => {
  const { verdict, reason } = await judgeBaseline(RELEASED, copyOf(RELEASED), { metric: 'changed' });
  t.is(verdict, 'undetermined');
  t.regex(reason, /^No attack could have failed this gate: on 2 queries, .* changed/);
});

test('another upload path is compared, and listed as a setting', async (t) => {
  const { out } = await runAudit(world, { ...QUICK, preprocess: 'jpeg:80', defense: 'jpeg' });
  t.not((await judgeBaseline(base.out, out)).verdict, 'undetermined');
  t.deepEqual((await compareRuns(base.out, out)).settings, [{ name: '--preprocess', a: 'none', b: 'jpeg:80' }]);
});

test('a baseline that cannot serve is refused before the audit', async (t) => {
  const [out, link, unfinished] = [join(scratch(), 'new'), join(scratch(), 'link'), copyOf(held)];
  symlinkSync(held, link);
  rmSync(join(unfinished, 'results.json'));
  const trials = [{ attack: 'direct', epsilon: 8, steps: 3 }];
  await checkBaseline(held, out, { metric: 'recall@5', ids: ['q0', 'new'], trials });
  for (const [message, ...given] of [
    [/folder of --out/, link, held],
    [/^--baseline .*not found/, join(scratch(), 'absent'), out],
    [/unfinished/, unfinished, out],
    [/none of these queries/, held, out, { ids: ['new'] }],
    [/none of this run's attacks.*direct at ε = 8, 3 steps/, held, out, { trials: [{ ...trials[0], steps: 4 }] }],
    [/no recall@3, only recall@5/, held, out, { metric: 'recall@3' }],
  ]) {
    await t.throwsAsync(checkBaseline(...given), { instanceOf: InputError, message });
  }
});
