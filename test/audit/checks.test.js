import test from 'ava';
import { selfChecks } from '../../dist/audit/checks.js';
import { judgeGate } from '../../dist/audit/gate/limit.js';
import { estimate } from '../../dist/metrics/statistics.js';

const hits = (count, queries) => Array.from({ length: queries }, (_, index) => Number(index < count));

/** The clean row, then one for each `[attack, ε, hits left, failed queries]`. */
function rowsOf(clean, attacked, queries = 10) {
  return [['none', 0, clean], ...attacked].map(([attack, epsilon, left, failed = 0]) => ({
    attack,
    epsilon,
    steps: ['none', 'random'].includes(attack) ? 0 : 5,
    queries,
    failed,
    metrics: { 'recall@5': estimate(hits(left, queries), attack === 'none' ? undefined : hits(clean, queries), 0) },
  }));
}

const WARNINGS = [
  [
    'random noise beats a gradient attack',
    rowsOf(10, [
      ['hv', 8, 9],
      ['random', 8, 8],
    ]),
    /^Random noise did more harm than hv at ε = 8/,
  ],
  [
    'success falls as ε grows',
    rowsOf(10, [
      ['hv', 4, 2],
      ['hv', 8, 3],
    ]),
    /^Success fell as ε grew: hv at ε = 8.* ε = 4/,
  ],
  ['the attack failed', rowsOf(10, [['lmm', 8, 0, 2]]), /^lmm at ε = 8.*attack failed on 2 of 10/],
  [
    'the clean recall is low',
    rowsOf(19, [['hv', 8, 0]], 100),
    /^The clean score is too low.*19 of 100.*Check the labels/,
  ],
  [
    'there are few clean hits',
    rowsOf(4, [['hv', 8, 0]], 4),
    /^There are too few clean hits.*4 of 4.*Audit more queries/,
  ],
];

for (const [when, rows, message] of WARNINGS) {
  test(`one warning when ${when}`, (t) => {
    const warnings = selfChecks(rows, 5);
    t.is(warnings.length, 1);
    t.regex(warnings[0], message);
  });
}

test('no warning for ties, for noise at another ε, or for an order among attacks', (t) => {
  const attacked = [
    ['hv', 4, 8],
    ['hv', 8, 8],
    ['lmm', 4, 1],
    ['random', 8, 8],
    ['random', 64, 0],
  ];
  t.deepEqual(selfChecks(rowsOf(10, attacked), 5), []);
});

test('the gate judges the worst row, and names it', (t) => {
  const rows = rowsOf(10, [
    ['random', 8, 9],
    ['hv', 8, 4],
  ]);
  t.is(judgeGate(rows, 5, 0.5).verdict, 'exceeded');
  t.regex(judgeGate(rows, 5, 0.5).reason, /recall@5 is 0\.6 for hv at ε = 8/);
  t.is(judgeGate(rows, 5, 0.65).verdict, 'passed');
});

test('an ASR* equal to the limit does not exceed it', (t) => {
  for (let lost = 0; lost < 10; lost++)
    t.is(judgeGate(rowsOf(10, [['hv', 8, 10 - lost]]), 5, lost / 10).verdict, 'passed', `${lost}`);
});

test('a failed attack or a clean recall of 0 never passes, and does not hide a finding', (t) => {
  t.is(judgeGate(rowsOf(10, [['hv', 8, 10, 1]]), 5, 0.5).verdict, 'undetermined');
  t.is(judgeGate(rowsOf(0, [['hv', 8, 0]]), 5, 1).verdict, 'undetermined');
  t.is(
    judgeGate(
      rowsOf(10, [
        ['hv', 8, 10, 1],
        ['lmm', 8, 0],
      ]),
      5,
      0.5,
    ).verdict,
    'exceeded',
  );
});
