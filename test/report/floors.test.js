import test from 'ava';
import { headline } from '../../dist/report/audit/headline.js';
import { renderMarkdown, renderSummary } from '../../dist/report/audit/report.js';
import { world } from './defended.js';
import { outcome, query, render, wrong } from './pages.js';
import { answered, clean, hv, report, row, score, withMetrics } from './samples.js';

const { line, summary } = world();
const NO_EFFORT = { epsilon: 0, steps: 0 };

test('a drop within the noise floor is not harm, and the floor is beside the figures', async (t) => {
  const floors = [line('reencode', 0.7, NO_EFFORT)];
  const given = summary([line('hv', 0.68)], { floors });
  const { finding, caveats } = headline(given);
  t.regex(finding, /^Harm is not shown: no attack lowered Recall@5 .* beyond the noise floor/);
  t.regex(caveats[0], /^With no attacker, saving the clean image as a JPEG took Recall@5 to 70.0%/);
  t.regex(renderSummary(given), /noise floor:\nreencode +– +– +70\.0%/);
  t.regex(renderMarkdown(given), /\| reencode<br><sub>noise floor<\/sub> \| – \| – \| 70.0%/);
  t.regex(await render(given), /<th scope="row">reencode<\/th>/);
  t.regex(headline(summary([line('hv', 0.3)], { floors })).finding, /cut Recall@5 from 90.0% to 30.0%/);
});

test('answers that change as often with no attacker are not harmed', (t) => {
  const floors = [answered(row('repeat', score(0.875, 0.875), NO_EFFORT), null, 0.5)];
  const given = (changed) => report({ rows: [answered(clean, null), answered(hv, null, changed)], floors });
  t.is(headline(given(0.55)).answers, 'No attack was shown to change more answers than change with no attacker.');
  t.regex(headline(given(0.9)).answers, /changed the most answers: 90.0%/);
  t.regex(renderSummary(given(0.9)), /changed +undetermined\n.*\nrepeat +– +– +50\.0% \[40, 60\]/s);
});

test('contains leads where answers are prose, and marks the cards', async (t) => {
  const rows = (exact) => [
    withMetrics(answered(clean, exact), { contains: score(0.8) }),
    withMetrics(answered(hv, 0), { contains: score(0.2, 0.8) }),
  ];
  t.regex(headline(report({ rows: rows(0) })).answers, /contain a known one fell from 80.0% to 20.0%/);
  t.regex(headline(report({ rows: rows(0.5) })).answers, /the VQA score fell/);
  t.regex(renderSummary(report({ rows: rows(0) })), /steps +contains +ASR\* +changed/);
  t.regex(renderSummary(report({ rows: rows(0.5) })), /steps +VQA score.*steps +contains/s);
  const queries = [query({ attacked: [outcome('hv', 9, { answer: { text: 'It eats locusts.', right: false } })] })];
  t.regex(await render({ rows: rows(0), queries }), /mark good/);
  t.notRegex(await render({ rows: rows(0.5), queries }), /mark good/);
});

test('a passage may have no score and no text', async (t) => {
  const passages = [{ ...wrong, text: '', score: undefined }];
  const page = await render({ queries: [query({ attacked: [outcome('hv', 9, { passages })] })] });
  t.true(page.includes('<li><div><small><bdi>p2</bdi></small>'));
});
