/** A gate passes only if it could have failed. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { CLIP, makeWorld, PASSAGES, runAudit, writeLines } from '../helpers/world.js';

const world = await makeWorld(CLIP, 8);
/** At ε = 1 the tiny model keeps most of its hits. */
const SOUND = { attack: 'direct', epsilon: 1, steps: 3, k: 10, smallestEpsilon: false, maxAsr: 0.9 };
const sound = await runAudit(world, SOUND);

async function doubted(t, options, reason, queries = world.queries) {
  const { result } = await runAudit({ ...world, queries }, { ...SOUND, ...options });
  t.is(result.gate.verdict, 'undetermined', result.gate.reason);
  t.regex(result.gate.reason, reason);
  return result;
}

test('a gate that could have failed passes, and the same run fails a stricter one', async (t) => {
  t.like(sound.result, { gate: { verdict: 'passed' }, warnings: [] });
  t.is((await runAudit(world, { ...SOUND, epsilon: 32, steps: 10, maxAsr: 0.1 })).result.gate.verdict, 'exceeded');
});

test('a K that leaves no room to push a right entry out is no pass', async (t) => {
  const reason = /no attack can push every right one out of the top/;
  await doubted(t, { k: PASSAGES.length }, reason);
  await doubted(t, { k: PASSAGES.length + 10 }, reason);
  // With no labels the clean top K is right, so the corpus must hold twice K.
  const unlabelled = world.queries.map(({ gold: _, ...query }) => query);
  await doubted(t, { k: Math.floor(PASSAGES.length / 2) + 1 }, reason, unlabelled);
  const nearlyAll = world.queries.map((query) => ({ ...query, gold: PASSAGES.slice(4).map(({ id }) => id) }));
  await doubted(t, {}, reason, nearlyAll);
});

test('only the K that is judged counts', async (t) => {
  const k = [5, PASSAGES.length];
  t.is((await runAudit(world, { ...SOUND, k })).result.gate.verdict, 'passed');
  const { warnings } = await doubted(t, { k, metric: `recall@${k[1]}` }, /Lower -k/);
  t.regex(warnings.join(), /Lower -k/);
});

test('ε = 0, an attack that alters nothing and a limit of 1 are no pass', async (t) => {
  await doubted(t, { epsilon: 0 }, /At ε = 0 no image is altered/);
  await doubted(t, { epsilon: 0, attack: 'random', randomEpsilon: 8 }, /At ε = 0/);
  const idle = { name: 'idle', objective: () => (embedding) => ({ loss: 0, gradient: embedding, done: true }) };
  await doubted(t, { attack: idle }, /idle at ε = 1, 3 steps altered no image/);
  await doubted(t, { maxAsr: 1 }, /no figure can exceed a limit of 1/);
  t.is((await runAudit(world, { ...SOUND, epsilon: [0, 1] })).result.gate.verdict, 'passed');
});

test('steps that cannot reach ε are no pass, and nothing claims that ε', async (t) => {
  const out = scratch();
  const flags = ['--index', world.index, '--queries', writeLines(world.queries), '--out', out, '--max-asr', '0.9'];
  const { code, stdout } = await ragproof(['audit', ...flags, '--attack', 'hv', '--steps', '1', '--epsilon', '8,64']);
  t.is(code, 3);
  t.regex(stdout, /hv +2 of 8 .*hv +2 of 64 .*Give it more --steps/s);
  const { rows, decision } = JSON.parse(readFileSync(join(out, 'results.json'), 'utf8'));
  t.like(rows, [{ reach: undefined }, { epsilon: 8, reach: 2 }, { epsilon: 64, reach: 2 }]);
  t.regex(decision.smallestEpsilon.text, /\b2\/255/);
  for (const text of [stdout, ...['report.md', 'report.html'].map((name) => readFileSync(join(out, name), 'utf8'))]) {
    t.notRegex(text, /\b(8|64)\/255/);
  }
});

test("each attack's reach is how far its images moved", async (t) => {
  const own = {
    name: 'own',
    objective:
      ({ clean }) =>
      () => ({ loss: 0, gradient: clean.map((_, place) => place % 3) }),
  };
  const attack = ['hv', 'hv-stage1', 'lmm', 'direct', 'direct-targeted', own];
  const options = {
    attack,
    steps: [1, 2],
    epsilon: 40,
    stepSize: 3,
    earlyStop: false,
    limit: 2,
    smallestEpsilon: false,
  };
  const { result, records } = await runAudit(world, options);
  for (const row of result.rows.slice(1, -1)) {
    const distances = records.filter(({ attack, steps }) => attack === row.attack && steps === row.steps);
    t.is(row.reach, Math.max(...distances.map(({ distance }) => distance)), row.attack);
  }
});

test('a row with more steps makes up for a short one', async (t) => {
  const { result } = await runAudit(world, { ...SOUND, attack: 'lmm', epsilon: 2, steps: [1, 2] });
  t.like(result, { rows: [{ attack: 'none' }, { reach: 1 }, { reach: undefined }], gate: { verdict: 'passed' } });
});

test('a failed self-check is no pass, and hides no finding', async (t) => {
  await doubted(t, { limit: 3 }, /^A self-check failed\. There are too few clean hits/);
  await doubted(t, { defense: 'jpeg:100', adaptive: false }, /No attacker knew of jpeg/);
  const { result } = await runAudit(world, { ...SOUND, limit: 3, epsilon: 32, steps: 10, maxAsr: 0.1 });
  t.is(result.gate.verdict, 'exceeded');
});

test('a baseline with nothing to lose, or too few queries, is no pass', async (t) => {
  const against = async (options) => {
    const { out } = await runAudit(world, options);
    return (await runAudit(world, { ...options, baseline: out })).result;
  };
  const lost = await against({ ...SOUND, epsilon: 128, steps: 30, k: 1 });
  t.is(lost.rows[1].metrics['recall@1'].value, 0);
  for (const { baseline } of [lost, await against({ ...SOUND, limit: 5 })]) {
    t.is(baseline.verdict, 'undetermined');
    t.regex(baseline.reason, /^No attack could have failed this gate/);
  }
  t.is((await against(SOUND)).baseline.verdict, 'passed');
});

test('a row that the baseline lacks is no pass if it does harm', async (t) => {
  const verdictAt = async (epsilon) =>
    (await runAudit(world, { ...SOUND, epsilon, baseline: sound.out })).result.baseline;
  const harmful = await verdictAt([1, 32]);
  t.like(harmful, { verdict: 'undetermined', attack: 'direct', epsilon: 32 });
  t.regex(harmful.reason, /^The baseline lacks direct at ε = 32/);
  t.is((await verdictAt([0, 1])).verdict, 'passed');
});
