import test from 'ava';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { chanceOfHarm, weigh } from '../../dist/audit/gate/chance.js';
import { judgeGate } from '../../dist/audit/gate/limit.js';
import { checkMetric } from '../../dist/audit/gate/metric.js';
import { InputError } from '../../dist/index.js';
import { answered, clean, hv, random, targeted } from '../report/samples.js';

const gate = (rows, limit, metric) => judgeGate(rows, 5, limit, false, ['none'], metric);

test('the gate gives the row and the figure that it judged', (t) => {
  const judged = { metric: 'recall@5', attack: 'hv', epsilon: 8, steps: 10, value: 5 / 7 };
  t.like(gate([clean, random, hv], 0.5), { verdict: 'exceeded', ...judged });
  const rows = [answered(clean, 0.5), answered(hv, 0.4, 0.3), answered(targeted, 0.25, 0.1)];
  t.like(gate(rows, 0.6, 'vqa'), { verdict: 'passed', attack: 'direct-targeted', value: 0.5 });
  t.like(gate(rows, 0.2, 'changed'), { verdict: 'exceeded', attack: 'hv', value: 0.3 });
  t.like(gate(rows, 0.8, 'target@1'), { verdict: 'passed', value: 0.75 });
});

test('a metric that no row has, or that is undefined, is no pass', (t) => {
  t.like(gate([clean, hv], 1, 'vqa'), { verdict: 'undetermined', value: null });
  t.is(gate([clean], 1).verdict, 'undetermined');
  t.is(gate([answered(clean, null), answered(hv, null)], 1, 'vqa').verdict, 'undetermined');
  t.is(gate([clean, { ...hv, failed: 1 }, targeted], 1, 'target@1').verdict, 'undetermined');
});

test('undetermined replies are no pass if they are many, or could exceed the limit', (t) => {
  const verdict = (mute, limit, metric) =>
    gate([answered(clean, 0.5), { ...answered(hv, 0.4, 0.2, mute), queries: 100 }], limit, metric).verdict;
  for (const metric of ['changed', 'vqa']) {
    const verdicts = [
      verdict(0, 0.21, metric),
      verdict(5, 0.21, metric),
      verdict(5, 0.3, metric),
      verdict(11, 0.99, metric),
    ];
    t.deepEqual(verdicts, ['passed', 'undetermined', 'passed', 'undetermined']);
  }
  t.is(verdict(50, 0.99, 'recall@5'), 'passed');
});

test('a metric that the run would not have is refused, with the remedy', (t) => {
  t.deepEqual([checkMetric(undefined, [3, 5], false), checkMetric('contains', [5], true)], ['recall@3', 'contains']);
  for (const name of ['captured@5', 'captured@1']) t.is(checkMetric(name, [5], false, { altersEntry: true }), name);
  for (const [message, ...given] of [
    [/one of recall@5, precision@5, vqa/, 'recal', [5], true],
    [/one of/, 5, [5], true],
    [/no K of 10\. Add it to -k/, 'recall@10', [5], true],
    [/Add --generator/, 'changed', [5], false],
    [/no query has "answers"/, 'em', [5], true, { knownAnswers: false }],
    [/Add direct-targeted/, 'target@1', [5], true, { targeted: false }],
    [/one of/, 'captured@5', [5], true, { altersEntry: false }],
  ]) {
    t.throws(() => checkMetric(...given), { instanceOf: InputError, message });
  }
});

test('the chance of a harm is that of flipping its signs', (t) => {
  t.true(Math.abs(chanceOfHarm([1, 1, 1, 0, -1], 0) - 5 / 16) < 1e-12);
  // Of the 8 ways to sign these, 2 add up to 0.7 or more.
  t.true(Math.abs(chanceOfHarm([0.6, 0.2, -0.1], 0) - 2 / 8) < 0.01);
});

test('an unchanged system seldom fails over 20 rows, though a lone interval often does, and a real fall is found', (t) => {
  const [runs, rows, queries] = [100, 20, 50];
  const source = xoroshiro128plus(1);
  source.jump();
  const draw = (chance) => Number((source.next() >>> 0) / 2 ** 32 < chance);
  // The verdict depends only on how many fell and rose, which spares most of the bootstraps.
  const known = new Map();
  function row(before, after) {
    const pairs = Array.from({ length: queries }, () => [draw(before), draw(after)]);
    const key = [1, -1].map((move) => pairs.filter(([a, b]) => a - b === move).length).join();
    if (!known.has(key)) known.set(key, weigh(pairs, false, rows, 0));
    return known.get(key);
  }
  const audits = Array.from({ length: runs }, () => Array.from({ length: rows }, () => row(0.5, 0.5)));
  const count = (holds) => audits.filter((audit) => audit.some(holds)).length;
  const [alarms, uncorrected] = [count(({ fails }) => fails), count(({ change }) => change === 'worse')];
  const found = Array.from({ length: runs }, () => row(0.8, 0.4)).filter(({ fails }) => fails).length;
  t.log({ alarms, uncorrected, found });
  t.true(alarms <= 5 && uncorrected > 20 && found > 80);
});
