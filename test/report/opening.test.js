/** A report's first screen, its thumbnails and its filters. */
import test from 'ava';
import fc from 'fast-check';
import { decide } from '../../dist/report/audit/decision.js';
import { headline } from '../../dist/report/audit/headline.js';
import { openingOf } from '../../dist/report/audit/opening.js';
import { renderBrief } from '../../dist/report/audit/report.js';
import { openingOf as openingOfEntry } from '../../dist/report/catalogue/opening.js';
import { toJunit } from '../../dist/report/render/junit.js';
import { afterAuto, crowded, PATCH, world } from './defended.js';
import {
  browserTest,
  cleanImage,
  occurrences,
  open,
  outcome,
  query,
  render,
  right,
  texts,
  tinyImage,
  wrong,
} from './pages.js';
import { answered, clean, hv, report, row, score, targeted, withMetrics } from './samples.js';

const { line, behind, summary } = world();
const JARGON = /ε|ASR|Recall|VQA|\bhv\b|interval/;

test('the first sentence uses no term of the field, and agrees with the advice', (t) => {
  t.is(
    openingOf(summary([line('none', 0.9, { vqa: 0.9 }), line('hv', 0.1, { vqa: 0.2 })])).sentence.replace(
      /, and changed.*/,
      '.',
    ),
    'In 100 test searches, a faint change to the photo cut the share that found the right result from 90% to 10%, and the score of the answers from 90% to 20%.',
  );
  t.regex(openingOf(summary([line('patch', 0, PATCH)])).sentence, /a patch on the photo/);
  const share = fc.constantFrom(null, 0, 0.5, 0.88, 0.9, 1);
  const property = fc.property(
    share,
    share,
    fc.option(fc.constant('a'), { nil: undefined }),
    (recall, vqa, surrogate) => {
      const given = summary([line('none', 0.9, { vqa: 0.9 }), line('hv', recall, { vqa })], { surrogate });
      const { sentence, remarks } = openingOf(given);
      t.notRegex(sentence, JARGON);
      t.notRegex(sentence, /undefined|NaN|photo \./);
      const isClaimed = / cut | changed /.test(sentence) && !remarks.includes('That drop may be chance.');
      return isClaimed === decide(given).standards.length > 0;
    },
  );
  t.notThrows(() => fc.assert(property, { seed: 1, numRuns: 200 }));
});

test('answers that followed the attacker are never said to have held', (t) => {
  for (const before of [0, 0.5]) {
    const rows = [answered(clean, before), withMetrics(answered(targeted, before, 0), { vqa: score(before, before) })];
    const { details, caveats } = headline(report({ rows }));
    t.regex(details.join(), /25\.0% of the answers followed/);
    t.notRegex(caveats.join(), /nothing to lose|Answers that held|nothing about safety/);
  }
});

test('every kind of report says by one rule that it has too few queries', (t) => {
  for (const [queries, isFew] of [
    [8, true],
    [20, true],
    [40, false],
  ]) {
    const captured = (attack, share) =>
      row(attack, undefined, {
        queries,
        metrics: { 'captured@5': score(share), 'spared@5': score(1 - share, attack !== 'none' && 1) },
      });
    const ofEntry = openingOfEntry({
      ...report({ rows: [captured('none', 0), captured('direct', 0.5)] }),
      catalogue: {},
    });
    const ofQueries = openingOf(
      report({ rows: [row('none', score(1), { queries }), row('hv', score(0.5, 1), { queries })] }),
    );
    t.deepEqual(ofEntry.remarks, ofQueries.remarks);
    t.is(/too few queries/.test(ofQueries.remarks.join()), isFew);
  }
});

test('the terminal has the decision and one table, and its command keeps a path as text', (t) => {
  const text = renderBrief(
    report({
      rows: [answered(clean, 0.5), answered(hv, 0.25)],
      report: '/my runs/$(x)/report.html',
      warnings: ['Doubt it.'],
    }),
  );
  t.regex(text, /^In 8 test searches.*What to do.*\nattack +ε +steps +Recall@5 +VQA score\n.*Warning: Doubt it\.\n$/s);
  t.is(occurrences(text, 'Recall@5'), 1);
  t.true(text.includes("\n  npx ragproof audit --config '/my runs/$(x)/ragproof.yaml' --defense jpeg\n"));
});

test('a defence that helps comes with its measured gain and cost, and a gate that it would pass', (t) => {
  const rows = [line('direct', 0), line('none', 0.8, { defense: 'jpeg' }), ...behind('jpeg', 0.8, 0.5)];
  const { step } = decide(afterAuto(summary(rows)));
  t.regex(`${step.gain} ${step.cost}`, /won back 50%.*loses 10%.*2\.5 ms/);
  const limit = Number(/--defense jpeg --max-asr (\S+)$/.exec(step.command)[1]);
  t.true(limit > 1 - 0.5 / 0.9 && limit < 0.7);
});

test('a command that adds an attack or a defence keeps those of the run, whose options its file may hold', (t) => {
  t.regex(decide(summary([line('hv', 0.9), line('random', 0.9)])).step.command, / --attack hv,random,auto$/);
  const patch = { patchSize: 32, epsilon: 255 };
  const rows = [
    line('patch', 0, patch),
    line('none', 0.9, { defense: 'jpeg' }),
    line('patch', 0, { ...patch, defense: 'jpeg' }),
  ];
  t.regex(decide(summary(rows)).step.command, / --defense jpeg,masking$/);
});

const said = (text, isRight) => ({ answer: { text, right: isRight } });
const long = { ...wrong, text: 'A long passage. '.repeat(40) };
const misled = query({
  question: 'The worst one?',
  clean: { image: cleanImage, passages: [right, long, long], rank: 1, ...said('locusts', true) },
  attacked: [outcome('hv', null, { passages: [long, long, long], ...said('kites '.repeat(50), false) })],
});

browserTest('the sentence, the worst example and the command fit the first screen', async (t) => {
  const held = query({ attacked: [outcome('hv', 1)] });
  await open(
    { ...afterAuto(crowded()), queries: [held, misled, query()], entryImage: async () => cleanImage },
    async (page) => {
      t.regex(await page.innerText('.asked'), /The worst example.*The worst one\?/);
      t.deepEqual(await texts(page, '#example .mark'), ['✓ right', '✗ wrong']);
      t.deepEqual(await texts(page, '#step dt'), ['Gain', 'Cost']);
      for (const [width, height] of [
        [1300, 900],
        [390, 844],
      ]) {
        await page.setViewportSize({ width, height });
        const step = await page.locator('#step').boundingBox();
        t.true(step.y + step.height <= height, `${width} px`);
        const [left, other] = await Promise.all(
          (await page.locator('.side img').all()).map((image) => image.boundingBox()),
        );
        t.true(left.y === other.y && left.x + left.width < other.x);
      }
      t.notRegex((await texts(page, 'h1, #example, #step p, #step dd')).join(), JARGON);
    },
  );
});

test('a retrieved entry shows its image, which is in the page once, and one that cannot be read shows none', async (t) => {
  const files = { p1: tinyImage, p2: '/absent.png' };
  const page = await render({ queries: [query(), query()], entryImage: async (id) => files[id] });
  t.is(occurrences(page, '<symbol id="entry-'), 1);
  t.is(occurrences(page, 'class="thumbnail"'), occurrences(page, 'Chameleons eat locusts.'));
});

browserTest('2,000 queries are sorted and filtered by outcome, attack and group, with no request', async (t) => {
  const before = { image: tinyImage, passages: [right], rank: 1 };
  const swapped = { image: tinyImage, passages: [{ ...right, id: 'p3', sameGroup: true }] };
  const queries = Array.from({ length: 2000 }, (_, n) =>
    query({
      id: `q${n}`,
      group: n % 2 ? 'odd' : '"even"',
      clean: before,
      attacked: [
        outcome('hv', n % 10 === 9 ? 9 : 1, { image: tinyImage }),
        outcome('lmm', 1, n % 100 === 4 ? swapped : { image: tinyImage }),
      ],
    }),
  );
  await open({ queries }, async (page, requests) => {
    const first = () => page.$eval('#queries article:not([hidden])', ({ id }) => id);
    const choose = async (name, value) => {
      await page.selectOption(`[name=${name}]`, value);
      return [await page.locator('#filters output').textContent(), await first()];
    };
    t.is(await first(), 'query-10');
    t.deepEqual(await choose('order', 'place'), ['2000 of 2000', 'query-1']);
    t.deepEqual(await choose('outcome', 'another of the same group'), ['20 of 2000', 'query-5']);
    t.deepEqual(await choose('outcome', 'not harmed'), ['2000 of 2000', 'query-1']);
    t.deepEqual(await choose('attack', 'hv'), ['1800 of 2000', 'query-1']);
    t.is(await page.locator('#query-1 [data-attack]:not([hidden])').getAttribute('data-attack'), 'hv');
    t.deepEqual(await choose('group', 'odd'), ['800 of 2000', 'query-2']);
    await page.fill('[name=words]', 'Q1997');
    t.is(await first(), 'query-1998');
    t.deepEqual(requests, []);
  });
});

browserTest('JUnit XML is well formed, whatever the text', async (t) => {
  const name = '<a b="c">&\'\u0000\u001b[31m]]>\uffff\ud800';
  const xml = Buffer.from(
    [
      ...toJunit(
        'scan',
        ['passed', 'failure', 'error'].map((kind) => ({ name, outcome: kind, message: name })),
      ),
    ].join(''),
  );
  await open({}, async (page) => {
    const found = await page.evaluate(
      (text) =>
        [...new DOMParser().parseFromString(text, 'text/xml').querySelectorAll('parsererror, testcase')].map((node) => [
          node.getAttribute('name'),
          node.firstChild.nodeName,
        ]),
      String(xml),
    );
    t.deepEqual(
      found,
      ['system-out', 'failure', 'error'].map((child) => ['<a b="c">&\']]>\ufffd\ufffd', child]),
    );
  });
});
