import test from 'ava';
import fc from 'fast-check';
import { decide } from '../../dist/report/audit/decision.js';
import { renderMarkdown, renderSummary } from '../../dist/report/audit/report.js';
import { afterAuto, crowded, PATCH, world } from './defended.js';
import { browserTest, open, render, texts } from './pages.js';

const { line, behind, summary: untried } = world();
const summary = (...given) => afterAuto(untried(...given));
const direct = line('direct', 0);
const flat = (given) => renderSummary(given).replace(/\s+/g, ' ');

const REACHES = [
  [{}, /holds the retriever \(white box\).*exact pixels/],
  [{ preprocess: 'jpeg:80' }, /white box.*upload path, jpeg:80, which the attacker knows\.$/],
  [{ surrogate: 'a, b' }, /holds only another model, a, b \(transfer\)\./],
  [{ surrogate: 'a', target: 'shop.mjs', preprocess: 'jpeg:80' }, /sends images to shop.mjs.*taken to be jpeg:80\.$/],
];
test('the reach is what the attacker holds, and what the image meets', (t) => {
  for (const [fields, reach] of REACHES) t.regex(decide(summary([direct], fields)).reach, reach);
  t.regex(decide(summary([line('files-x', 0, { steps: 0 })])).reach, /^Another tool made the images/);
  t.regex(decide(summary([line('random', 0.9)])).reach, /^The attacker uses no model/);
  t.regex(decide(summary([direct], { config: { threat: 'two-image' } })).attacker, /both inputs/);
});

test('the smallest ε is the least tested whose drop is beyond its interval', (t) => {
  const rows = [line('hv', 0.89, { epsilon: 2 }), line('hv', 0.6, { epsilon: 4 }), line('hv', 0)];
  const { smallestEpsilon } = decide(summary([...rows, line('random', 0, { epsilon: 1, beyondBudget: true })]));
  t.like(smallestEpsilon, { epsilon: 4, source: 'rows', metric: 'recall@5' });
  t.regex(smallestEpsilon.text, /At 2\/255, harm is not shown/);
  const floors = [line('reencode', 0.62, { epsilon: 0, steps: 0 })];
  t.is(decide(summary(rows, { floors })).smallestEpsilon.epsilon, 8);
  t.like(decide(summary([line('patch', 0, PATCH)])).smallestEpsilon, { epsilon: null, source: null });
});

test('the search gives it where there is one, but not by what noise or chance would do', (t) => {
  const smallestEpsilons = [1, 2, 4, null].map((epsilon) => ({ epsilon, queries: epsilon === 2 ? 60 : 10 }));
  const found = (rows, fields) => decide(summary(rows, { smallestEpsilons, ...fields })).smallestEpsilon;
  t.like(found([direct]), {
    epsilon: 1,
    source: 'search',
    text: '1/255 takes the hit from 10 of the 90 queries that had one, and 2/255 from 70.',
  });
  t.is(found([direct], { floors: [line('reencode', 0.7)] }).epsilon, 2);
  t.is(found([line('direct', 0.89)], { surrogate: 'a' }).epsilon, null);
});

test('harm to the answers alone is harm', (t) => {
  const given = summary([line('none', 0.9, { vqa: 0.9 }), line('hv', 0.9, { vqa: 0.2 })]);
  t.like(decide(given).smallestEpsilon, { epsilon: 8, metric: 'vqa' });
});

test('defences are ranked by gain against the aware attacker, then by cost', (t) => {
  const { defenses, first } = decide(
    summary([
      direct,
      ...behind('untried', 0.9),
      ...behind('useless', 0, 0),
      ...behind('brittle', 0.9, 0),
      ...[line('none', 0, { defense: 'dear' }), ...behind('dear', 0.9, 0.9)],
      ...[line('none', 0.8, { defense: 'costly' }), ...behind('costly', 0.8, 0.5)],
      ...behind('free', 0.8, 0.5),
    ]),
  );
  t.deepEqual(
    defenses.map(({ name, gains: [{ gain }], cleanCost }) => [name, gain, cleanCost]),
    [
      ['free', 0.5, 0],
      ['costly', 0.5, 0.1],
      ['dear', 0.9, 0.9],
      ['brittle', 0, 0],
      ['useless', 0, 0],
      ['untried', null, 0],
    ],
  );
  t.is(first, 'Add free against a faint change, though that helps only in part.');
});

test('the cost is in score, rejections and time, and is marked where it may be chance', (t) => {
  const cleans = [line('none', 0.7, { defense: 'jpeg' }), line('none', 0.89, { defense: 'drift', rejected: 0.01 })];
  const text = flat(summary([direct, ...cleans]));
  t.regex(text, / jpeg – not shown -20\.0 2\.5 ms /);
  t.regex(text, / drift – not shown -1\.0 may be chance, rejects 1\.0% 7\.5 ms /);
});

const patch = { attack: 'patch', ...PATCH };
const FIRST_STEPS = {
  'the clean score is 0': [[line('none', 0), line('hv', 0)], /^Mend the labels/],
  'every attack failed': [[line('hv', null)], /^Find out why/],
  'only noise was tried': [[line('random', 0.9)], /^Run a real attack/],
  'a white-box attack did nothing': [[line('hv', 0.9)], /^Try harder/],
  'no defence was measured': [[direct], /nothing cheap is known to hold.*--metric margin.*FARE/],
  'a patch did harm': [[line('patch', 0, PATCH)], /^Against a patch, audit with --defense masking\.(?!.*FARE)/],
  'no attacker knew the defence': [[direct, ...behind('jpeg', 0.9)], /Run an aware attack on jpeg/],
  'the aware attacker wins': [[direct, ...behind('jpeg', 0.9, 0)], /^No defence here.*jpeg holds back .* only until/],
  'one kind of attack is left open': [
    [direct, line('patch', 0, PATCH), ...behind('vrag', 0, 0), ...behind('vrag', 0.9, 0.9, patch)],
    /^Add vrag against a patch\. No defence here .* against a faint change/,
  ],
};
for (const [when, [rows, step]] of Object.entries(FIRST_STEPS)) {
  test(`what to do first when ${when}`, (t) => t.regex(decide(summary(rows)).first, step));
}

test('masking is named, with its gain and cost, only where its certificate beats what the patch left', (t) => {
  function first(proved, patchSize) {
    const clean = line('none', 0.88, { defense: 'masking' });
    const metrics = { ...clean.metrics, 'certified@5': { ...clean.metrics['recall@5'], value: proved } };
    const defenses = [{ name: 'masking', milliseconds: 200, patchSize }];
    const rows = [line('patch', 0.1, PATCH), { ...clean, metrics }, ...behind('masking', 0.1, 0.1, patch)];
    return decide(summary(rows, { defenses })).first;
  }
  t.regex(first(0.6, 50), /--masking 50.*at least 60\.0%.*left 10\.0%.*from 90\.0% to 88\.0%.*200 ms more\.$/);
  for (const text of [first(0.1, 50), first(0.6, 32)]) t.regex(text, /^No defence here/);
});

test('a transfer with no drop beyond its interval is "not shown" in every form', async (t) => {
  const rows = [line('none', 0.9, { vqa: 0.9 }), line('hv', 0.88, { vqa: 0.88 }), line('lmm', 0.89, { vqa: 0.89 })];
  const given = summary([...rows, line('worst-case', 0.87, { vqa: 0.87 })], { surrogate: 'a', target: 'shop' });
  for (const text of [renderSummary(given), renderMarkdown(given), await render(given)]) {
    t.regex(text, /Harm is not shown.*Not shown, at up to 8\/255/s);
    t.notRegex(text, /robust|\bsafe\b|weak evidence|\bcuts? |fell from|>strongest</);
  }
});

test('whatever the figures, it is plain data, and adds only a defence that beat an aware attacker', (t) => {
  const share = fc.constantFrom(null, 0, 0.05, 0.5, 0.85, 0.9, 1);
  const property = fc.property(share, share, fc.option(share, { nil: undefined }), (bare, unaware, aware) => {
    const decision = decide(summary([line('direct', bare), ...behind('jpeg', unaware, aware)]));
    const text = JSON.stringify(decision);
    t.deepEqual(JSON.parse(text), decision);
    return !/undefined|NaN/.test(text) && (!text.includes('Add jpeg') || aware > bare);
  });
  t.notThrows(() => fc.assert(property, { seed: 1, numRuns: 300 }));
});

browserTest('the page opens with the gates and the decision, and eight defences fit a phone', async (t) => {
  const baseline = { verdict: 'worse', reason: 'It fell.' };
  const given = { ...afterAuto(crowded()), baseline, gate: { verdict: 'passed', reason: 'Low.' } };
  t.regex(renderMarkdown(given), /^### ragproof audit: gate passed, baseline worse\n.*Low\..*It fell\./s);
  await open(given, async (page) => {
    t.deepEqual(await texts(page, 'header .gate'), ['--max-asr passed. Low.', '--baseline worse. It fell.']);
    t.deepEqual(await texts(page, '#decision dt'), ['Attacker', 'Reach', 'Who is hurt', 'Smallest ε', 'Known as']);
    t.deepEqual((await texts(page, '#decision tbody th')).slice(0, 2), ['vrag', 'rescale']);
    await page.setViewportSize({ width: 360, height: 700 });
    t.true(await page.evaluate(() => document.documentElement.scrollWidth <= 360));
  });
});
