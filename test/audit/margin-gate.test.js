/** The gate on margins, on simulated systems. */
import test from 'ava';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { judgeMargins } from '../../dist/audit/gate/margin.js';
import { marginChecks } from '../../dist/audit/margins.js';
import { range, sum } from '../../dist/base/arrays.js';
import { medianInterval } from '../../dist/metrics/statistics.js';

const NOT_TAKEN = Number.POSITIVE_INFINITY;
const verdictOf = (pairs, queries = pairs.length) => judgeMargins(pairs, queries, 0).verdict;

/** How many of the gates fail. Margins are log-normal, and each run's has noise of its own. A few are 0 or not taken. */
function failures(gates, ratio, noise) {
  const random = xoroshiro128plus(1);
  random.jump();
  const normal = () => sum(range(12).map(() => (random.next() >>> 0) / 2 ** 32)) - 6;
  const seen = (margin) => (margin < 0.05 ? 0 : margin > 1.5 ? NOT_TAKEN : margin);
  const pair = () => {
    const margin = 0.25 * Math.exp(0.8 * normal());
    return [margin, margin * ratio].map((each) => seen(each * Math.exp(noise * normal())));
  };
  return range(gates).filter(() => verdictOf(range(30).map(pair)) === 'worse').length;
}

test('on 30 queries it fails a system that is easier to mislead, and seldom another', (t) => {
  t.true(failures(200, 1, 0.05) <= 5);
  t.true(failures(200, 1, 0.4) <= 10);
  t.is(failures(30, 1.3, 0.05), 0);
  t.true(failures(30, 0.8, 0.05) >= 27);
  t.true(failures(30, 0.6, 0.4) >= 24);
});

test('a lost clean hit is a fall, and so is a hit that can now be taken', (t) => {
  const steady = range(10).map(() => [0.2, 0.2]);
  t.is(verdictOf([...steady, ...range(8).map(() => [0.01, 0])]), 'worse');
  t.is(verdictOf([...steady, ...range(8).map(() => [NOT_TAKEN, 30])]), 'worse');
  t.is(verdictOf(range(8).map(() => [NOT_TAKEN, NOT_TAKEN])), 'passed');
  t.is(verdictOf(range(500).map((place) => [place + 1, (place + 1) * 0.98])), 'passed');
});

test('it passes only if it could have failed, and every query has its margin', (t) => {
  const hits = (count) => range(30).map((place) => (place < count ? [0.2, 0.2] : [0, 0]));
  t.deepEqual(
    [0, 5, 6].map((count) => verdictOf(hits(count))),
    ['undetermined', 'undetermined', 'passed'],
  );
  t.is(verdictOf(hits(30), 31), 'undetermined');
  t.is(verdictOf([], 30), 'undetermined');
});

test('a margin is doubted where an attack took the hit with a smaller change', (t) => {
  const doubtsOf = (margin, distance) => {
    const attacked = [{ defense: 'none', positive: [false], distance, margin }];
    return marginChecks([{ query: { gold: ['right'], answers: [] }, attacked }], 1).length;
  };
  t.deepEqual(
    [doubtsOf(2, 1), doubtsOf(null, 8), doubtsOf(0.5, 1), doubtsOf(null, 255), doubtsOf(0, 0)],
    [1, 1, 0, 0, 0],
  );
});

test("a median's interval lies between the ranks that the binomial distribution gives", (t) => {
  const ranksOf = (count) => medianInterval(range(count).map((place) => count - place));
  t.deepEqual([5, 6, 30, 100, 5000].map(ranksOf), [undefined, [1, 6], [10, 21], [40, 61], [2431, 2570]]);
});
