import test from 'ava';
import fc from 'fast-check';
import { defenseSentences, judgeDefenses } from '../../dist/report/audit/defenses.js';
import { recall } from '../../dist/report/measures.js';
import { afterAuto, PATCH, world } from './defended.js';
import { report } from './samples.js';

const { line, behind, summary: untried } = world();
const summary = (...given) => afterAuto(untried(...given));
const direct = line('direct', 0);
const said = (given) =>
  defenseSentences(given)
    .flatMap(({ lead, points }) => [lead, ...points])
    .join('\n');
const standings = (given) =>
  judgeDefenses(given, recall(5)).map(({ judgements }) => judgements.map((each) => each.standing));

const CASES = [
  ['both attackers are stopped', behind('jpeg', 0.9, 0.9), 'helps', /^jpeg helps: Recall@5 is 90.0% at worst/m],
  [
    'the aware one gets part way',
    behind('jpeg', 0.85, 0.5),
    'helps',
    /^jpeg helps in part: Recall@5 is 50.0% at worst/m,
  ],
  [
    'the aware one gets through',
    behind('jpeg', 0.85, 0.02),
    'unaware-only',
    /85.0% unaware, 2.0% aware\) holds back the unaware attacker only/,
  ],
  ['neither is stopped', behind('jpeg', 0.02, 0), 'no-help', /jpeg \(0.0% at worst\) showed little or no help/],
  ['only the aware one is stopped', behind('jpeg', 0, 0.8), 'no-help', /jpeg \(0.0% at worst\)/],
  [
    'no aware attack ran',
    behind('jpeg', 0.9),
    'no-aware',
    /jpeg \(90.0% unaware\) is not shown to help: no aware attack/,
  ],
  ['no aware attack was needed', behind('jpeg', 0), 'no-help', /little or no help/],
  [
    'the aware one is weaker',
    behind('jpeg', 0.6, 0.61),
    'aware-weaker',
    /not shown to help: .* the evaluation is at fault/,
  ],
  [
    'the aware one always failed',
    behind('jpeg', 0.9, null),
    'failed',
    /jpeg is not shown to help: an attack on it failed/,
  ],
  ['the unaware one always failed', behind('jpeg', null, 0.9), 'failed', /failed/],
  [
    'the aware one failed once',
    [...behind('jpeg', 0.9), line('direct', 0.8, { defense: 'jpeg', adaptive: true, failed: 1 })],
    'failed',
    /failed/,
  ],
  [
    'the aware one failed once and won the rest',
    [...behind('jpeg', 0.9), line('direct', 0, { defense: 'jpeg', adaptive: true, failed: 1 })],
    'unaware-only',
    /unaware attacker only/,
  ],
  [
    'an attack that is weak elsewhere gets through',
    [line('hv', 0.7), ...behind('jpeg', 0.9, 0.9), ...behind('jpeg', 0.8, 0.05, { attack: 'hv' })],
    'unaware-only',
    /80.0% unaware, 5.0% aware/,
  ],
  [
    'an attack with no gradient gets through',
    [...behind('jpeg', 0.9, 0.9), ...behind('jpeg', 0, undefined, { attack: 'universal', steps: 0 })],
    'no-help',
    /0.0% at worst/,
  ],
  [
    'a lesser aware attack is clearly weaker than its twin',
    [...behind('jpeg', 0.8, 0.5), ...behind('jpeg', 0.7, 0.9, { attack: 'hv' })],
    'aware-weaker',
    /70.0% unaware, 90.0% aware/,
  ],
  [
    'a lesser aware attack is one query weaker than its twin',
    [...behind('jpeg', 0.8, 0.5), ...behind('jpeg', 0.8, 0.81, { attack: 'hv' })],
    'helps',
    /50.0% at worst/,
  ],
  [
    'each attack is held back, but not the best of them on each query',
    [...behind('jpeg', 0.8, 0.5), ...behind('jpeg', 0.7, 0.05, { attack: 'worst-case' })],
    'unaware-only',
    /70.0% unaware, 5.0% aware/,
  ],
  [
    'the worst case would hide a weak aware attack',
    [...behind('jpeg', 0.6, 0.61), ...behind('jpeg', 0.6, 0.55, { attack: 'worst-case' })],
    'aware-weaker',
    /60.0% unaware, 61.0% aware/,
  ],
  [
    'only noise beyond the budget gets through',
    [...behind('jpeg', 0.9, 0.9), line('random', 0, { defense: 'jpeg', epsilon: 64, beyondBudget: true })],
    'helps',
    /90.0% at worst/,
  ],
];
for (const [name, rows, standing, sentence] of CASES) {
  test(`a defence's standing is ${standing} when ${name}`, (t) => {
    const given = summary([direct, ...rows]);
    t.deepEqual(standings(given), [[standing]]);
    t.regex(said(given), sentence);
    t.is(/jpeg helps/.test(said(given)), standing === 'helps');
  });
}

test('the same shares show help on 100 queries, and not on 10', (t) => {
  const on = ({ line, behind, summary }) =>
    said(afterAuto(summary([line('direct', 0.1), ...behind('jpeg', 0.6, 0.5)])));
  t.regex(on(world(100)), /jpeg helps/);
  t.notRegex(on(world(100)), /With only/);
  t.regex(on(world(10)), /no defence is shown to help.*may help, but that is not shown.*With only 10 queries/s);
});

test('it says that nothing survives only when each defence was seen to fall', (t) => {
  const fallen = [direct, ...behind('jpeg', 0.9, 0), ...behind('vrag', 0, 0)];
  t.regex(said(summary(fallen)), /^Against a faint change, no defence survives an attacker who knows it\./);
  t.regex(said(summary([...fallen, ...behind('sac', 0.9)])), /^Against a faint change, no defence is shown to help\./);
});

test('a faint change and a patch are judged apart', (t) => {
  const patch = { attack: 'patch', ...PATCH };
  const given = summary([
    ...[direct, line('patch', 0.1, PATCH)],
    ...[...behind('jpeg', 0.8, 0.7), ...behind('jpeg', 0.1, 0.1, patch)],
    ...[...behind('vrag', 0, 0), ...behind('vrag', 0.9, 0.8, patch)],
  ]);
  t.regex(said(given), /Against a faint change, jpeg helps\..*Against a patch, vrag helps\. .* patch at 50 px/s);
});

test('no defence is judged against an attack that did no clear harm, or failed', (t) => {
  for (const share of [0.9, 0.89, null]) {
    t.regex(said(summary([line('direct', share), ...behind('jpeg', 0.9, 0.9)])), /^No defence can be judged/);
  }
});

test('a detector that rejects everything is not praised without its price', (t) => {
  const rows = [direct, line('none', 0, { defense: 'drift', rejected: 1 }), ...behind('drift', 0.9, 0.9)];
  t.regex(said(summary(rows)), /But it costs as much as it saves: clean images score 0.0%/);
});

test('help for retrieval is not taken for help for the answers', (t) => {
  const bare = [line('none', 0.9, { vqa: 0.9 }), line('direct', 0, { vqa: 0 })];
  const rows = [...bare, ...behind('jpeg', 0.8, 0.8, { vqa: 0.8 }), ...behind('smooth', 0.8, 0.8, { vqa: 0 })];
  t.regex(said(summary(rows)), /jpeg helps the VQA score too\.\nsmooth is not shown to help the VQA score\./);
});

test('help against a transferred attack comes with that caveat, and no defence gives no sentence', (t) => {
  t.regex(said(summary([direct, ...behind('jpeg', 0.9, 0.9)], { surrogate: 'other' })), /crafted on another model/);
  t.deepEqual(defenseSentences(report()), []);
});

test('whatever the figures, help needs an aware attack that was no weaker, and that clearly lost', (t) => {
  const share = fc.constantFrom(null, 0, 0.05, 0.3, 0.5, 0.85, 0.9, 1);
  const property = fc.property(share, share, fc.option(share, { nil: undefined }), (bare, unaware, aware) => {
    const text = said(summary([line('direct', bare), ...behind('jpeg', unaware, aware)]));
    const earned = [bare, unaware, aware].every((each) => typeof each === 'number') && bare < aware && aware <= unaware;
    return !/undefined|NaN|null|–/.test(text) && (earned || !/jpeg helps/.test(text));
  });
  t.notThrows(() => fc.assert(property, { seed: 1, numRuns: 500 }));
});
