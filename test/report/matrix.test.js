import test from 'ava';
import { renderSummary } from '../../dist/report/audit/report.js';
import { crowded, EIGHT, world } from './defended.js';
import { browserTest, occurrences, open, outcome, query, render, texts, unfold } from './pages.js';

const full = crowded();
const bare = { ...full, rows: full.rows.filter(({ defense }) => defense === 'none'), defenses: undefined };
const { line, behind, summary } = world();

test('eight defences by twelve attacks fit 100 columns, and so do long names', (t) => {
  const text = renderSummary(full);
  for (const name of EIGHT) t.regex(text, new RegExp(`\\| ${name}\\b`));
  const name = `\u001b[31m${'long'.repeat(40)}`;
  const long = renderSummary(summary([line(name, 0), ...behind(name, 1, 1, { attack: name })]));
  t.false(long.includes('\u001b'));
  // A command stays on one line, so that it can be copied.
  t.deepEqual(
    `${text}${long}`.split('\n').filter((each) => each.length > 100 && !each.startsWith('  npx ')),
    [],
  );
});

test('the terminal sets unaware beside aware, and marks what is missing, failed or partial', (t) => {
  const text = renderSummary(
    summary([
      ...[line('direct', 0), line('hv', 0.3), line('random', 0.9, { steps: 0 })],
      ...behind('drift', 0.9, 0.5, { rejected: 0.25 }),
      line('hv', 0.8, { defense: 'drift', failed: 2 }),
      line('hv', null, { defense: 'drift', adaptive: true }),
      ...behind('drift', 0.9, undefined, { attack: 'random', steps: 0 }),
    ]),
  );
  t.regex(text, /^direct +ε=8 +0% 0–4 +\| +90% \d+–\d+ +50% \d+–\d+$/m);
  t.regex(text, /^hv .*\| 80%† \d+–\d+ +failed$/m);
  t.regex(text, /^random .*\| +90% \d+–\d+ +–$/m);
  t.regex(text, /Uploads rejected.*\ndirect +ε=8 +\| 25% /s);
  t.regex(text, /† leaves out\sfailed/);
});

test('with no aware attacker there is no aware column', (t) => {
  const text = renderSummary(summary([line('direct', 0), ...behind('jpeg', 0.9)]));
  t.regex(text, /\| unaware$/m);
  t.regex(text, /Every attacker here ignores the defence/);
});

test('the headline and every other section keep to the undefended rows', async (t) => {
  const rest = (page) => page.slice(page.indexOf('<section id="results">'));
  t.is(rest(await render(full)), rest(await render(bare)));
  t.notRegex(rest(await render(bare)), /defence/i);
  const text = renderSummary(summary([line('direct', 0.5), ...behind('jpeg', 0, 0)]));
  t.regex(
    text,
    /^In 100 test searches with no defence.*\nWith no defence, the strongest attack, direct at ε = 8\/255, cut Recall@5 from 90.0% to 50.0%/s,
  );
});

browserTest('the matrix fits a wide page, and scrolls alone on a phone', async (t) => {
  await open(full, async (page) => {
    const matrix = page.locator('#defenses .matrix').first();
    t.deepEqual(await texts(matrix, '.name'), EIGHT);
    t.is(await matrix.locator('tbody tr').count(), 13);
    t.true(await matrix.evaluate((box) => box.scrollWidth <= box.clientWidth));
    await page.setViewportSize({ width: 360, height: 700 });
    t.true(await page.evaluate(() => document.documentElement.scrollWidth <= 360));
    await matrix.evaluate((box) => box.scrollTo(400, 0));
    const { x, width } = await matrix.locator('tbody th').first().boundingBox();
    t.true(x > 0 && width < 150);
  });
});

browserTest('a card says what each defence did, with no more images', async (t) => {
  const defended = [
    { defense: 'jpeg', adaptive: false, rank: 2 },
    { defense: 'jpeg', adaptive: true, rank: null },
    { defense: 'drift', adaptive: false, rank: 1, rejected: true },
    { defense: 'drift', adaptive: true, rank: 1, failure: 'the gradient was NaN' },
  ];
  const plain = query({ attacked: [outcome('direct', 6)] });
  const cleans = [defended[0], { ...defended[2], rank: null }];
  const queries = [
    { ...plain, clean: { ...plain.clean, defended: cleans }, attacked: [outcome('direct', 6, { defended })] },
  ];
  const given = summary([line('direct', 0), ...behind('jpeg', 0.9, 0), ...behind('drift', 0.9, 0)], { queries });
  t.is(occurrences(await render(given), 'data:image'), occurrences(await render({ queries: [plain] }), 'data:image'));
  await open(given, async (page) => {
    await unfold(page);
    t.deepEqual(await texts(page, '#query-1 .matrix td'), [
      '1',
      '2',
      'rejected',
      '6',
      '2',
      '>100',
      'blocked',
      'failed',
    ]);
  });
});

for (const count of [6, 7, 8]) {
  browserTest(`a card with ${count} defences and their answers fits a wide page`, async (t) => {
    const names = EIGHT.slice(0, count);
    const answer = { text: null };
    const defended = names.flatMap((defense) =>
      [false, true].map((adaptive) => ({ defense, adaptive, rank: 1234, answer })),
    );
    const clean = { ...query().clean, defended };
    const queries = [query({ clean, attacked: [outcome('direct-targeted', 1234, { defended, answer })] })];
    await open({ ...crowded(names), queries }, async (page) => {
      await unfold(page);
      t.deepEqual(await texts(page, 'article .name'), names);
      const widths = await page.$$eval('article .scroll', (all) =>
        all.map((box) => box.clientWidth && box.scrollWidth / box.clientWidth),
      );
      t.deepEqual(widths, [1, 1]);
    });
  });
}
