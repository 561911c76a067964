import test from 'ava';
import { headline } from '../../dist/report/audit/headline.js';
import { renderSummary } from '../../dist/report/audit/report.js';
import {
  answered,
  clean,
  hv,
  loudNoise,
  metric,
  random,
  report,
  row,
  score,
  sweep,
  targeted,
  withMetrics,
  worstCase,
} from './samples.js';

const judge = (rows, fields) => headline(report({ rows, ...fields }));
const asked = answered(clean, 0.5);
const unscored = answered(clean, null);
const UNDETERMINED = /Undetermined replies are left out, and are no evidence of safety/;

const ANSWERS = {
  'a drop, under another attack than retrieval’s strongest': [
    [asked, answered(hv, 0.4), answered(random, 0.125, 0.75), answered(loudNoise, 0), answered(worstCase(0.25), 0.125)],
    'Under random at ε = 8/255, the VQA score fell from 50.0% to 12.5%, and 75.0% of the answers changed.',
  ],
  'a drop that may be chance': [
    [asked, answered(hv, 0.475)],
    'Under hv at ε = 8/255, the VQA score fell from 50.0% to 47.5%, and 50.0% of the answers changed.',
    /interval of the VQA score includes no drop/,
  ],
  'no drop': [
    [asked, answered(hv, 0.5, 0.25)],
    'No attack was shown to lower the VQA score from its clean 50.0%, though hv at ε = 8/255 changed 25.0% of the answers.',
    /weak evidence of safety/,
  ],
  'no labels': [
    [unscored, answered(random, null, 0.125), answered(hv, null, 0.75)],
    'Of all the attacks, hv at ε = 8/255 changed the most answers: 75.0%.',
    /need not be a wrong one/,
  ],
  'no labels and no change': [
    [unscored, answered(hv, null, 0)],
    'No attack was shown to change an answer.',
    /weak evidence/,
  ],
  'a clean score of 0': [
    [answered(clean, 0), withMetrics(answered(hv, 0), { vqa: score(0) })],
    'Even with clean images the VQA score is 0.0%, and hv at ε = 8/255 changed 50.0% of the answers.',
    /could not fall, and does not show this harm/,
  ],
  'some undetermined, counted once': [
    [asked, answered(hv, 0.25, 0.5, 3), answered(worstCase(0.25), 0.25, 0.5, 3)],
    'Under hv at ε = 8/255, the VQA score lost 50.0% of its clean value on the replies that could be judged, falling to 25.0%, and 50.0% of the answers changed.',
    /^3 of the generator’s 16 replies could not be judged/,
  ],
  'all undetermined': [
    [answered(clean, null, null, 8), answered(hv, null, null, 8)],
    'Every reply of the generator was undetermined (16 replies), so nothing is known about the answers.',
    /no evidence of safety/,
  ],
  'all attacked replies undetermined': [
    [asked, answered(hv, null, null, 8)],
    'Every reply to an attacked image was undetermined, so the harm to the answers is unknown.',
    UNDETERMINED,
  ],
  'all clean replies undetermined': [
    [answered(clean, null, null, 8), answered(hv, null, null)],
    'Every reply to a clean image was undetermined, so the answers have nothing to be compared with.',
    UNDETERMINED,
  ],
  'no pair of determined replies': [
    [answered(clean, 0.5, null, 4), answered(hv, null, null, 4)],
    'No query had a determined reply both before and after an attack, so the harm to the answers is unknown.',
    UNDETERMINED,
  ],
  'no attack': [[asked], 'No answer to an attacked image was measured. With clean images, the VQA score is 50.0%.'],
};

for (const [name, [rows, sentence, ...patterns]] of Object.entries(ANSWERS)) {
  test(`the sentence on answers for ${name}`, (t) => {
    const { answers, caveats } = judge(rows);
    t.is(answers, sentence);
    t.is(caveats.length, patterns.length);
    for (const [index, pattern] of patterns.entries()) t.regex(caveats[index], pattern);
  });
}

test('the worst case is never the strongest attack, and gets a sentence only when it beats them all', (t) => {
  const alone = judge([clean, hv, random]);
  t.deepEqual(judge([clean, hv, random, worstCase(0.25)]), alone);
  t.deepEqual(judge([clean, hv, random, worstCase(0.125)]), {
    ...alone,
    details: [
      'Picking the most harmful attack for each query cuts Recall@5 to 12.5% at ε = 8/255, lower than any one attack at that ε.',
    ],
  });
  t.regex(judge([clean, hv, worstCase(0, { failed: 1 })]).details[0], /0.0% \(on the queries where every attack could/);
  const { details } = judge([asked, answered(hv, 0.25), answered(random, 0.5), answered(worstCase(0.125), 0.2)]);
  t.regex(details[0], /cuts Recall@5 to 12.5% and the VQA score to 20.0% at ε = 8\/255,/);
});

test('failures are counted once, and only against attacks within the budget', (t) => {
  const { caveats } = judge([clean, { ...hv, failed: 2 }, random, loudNoise, worstCase(0.25, { failed: 2 })]);
  t.regex(caveats.join(), /^2 of 16 attack attempts/);
});

test('noise beyond the budget is neither the finding nor the largest ε', (t) => {
  t.deepEqual(judge([clean, hv, random, loudNoise]), judge([clean, hv, random]));
  t.regex(judge([clean, random, loudNoise]).finding, /^No attack lowered .* at up to ε = 8\/255 /);
});

test('a sweep over steps names the steps', (t) => {
  t.regex(judge([clean, ...sweep(['hv'], [8], [5, 50])]).finding, /hv at ε = 8\/255 with 50 steps, cut/);
});

test('a targeted attack gets a sentence', (t) => {
  t.deepEqual(judge([clean, targeted]).details, [
    'The attacker’s chosen passage came first for 75.0% of queries under direct-targeted at ε = 8/255, and 25.0% of the answers followed it.',
  ]);
});

const NOT_SHOWN = /^Transfer from clip to this retriever is not shown\. That is no evidence of safety/;
const TRANSFERS = {
  works: [
    [hv, random],
    /hv at ε = 8\/255, was crafted on another model and cut/,
    /^An attacker who holds the retriever itself/,
  ],
  'does nothing': [
    [row('hv', score(0.875, 0.875))],
    /^Harm is not shown: no attack crafted on another model lowered/,
    NOT_SHOWN,
  ],
  'may be chance': [[row('hv', score(0.85, 0.875))], /^Harm is not shown: .* beyond its interval/, NOT_SHOWN],
  'does no more than noise': [
    [hv, { ...random, metrics: hv.metrics }],
    /^No attack crafted on another model did more harm than random at ε = 8\/255, which cut/,
    NOT_SHOWN,
  ],
};

for (const [name, [rows, sentence, caveat]] of Object.entries(TRANSFERS)) {
  test(`the headline for a transfer that ${name}`, (t) => {
    const { finding, caveats } = judge([clean, ...rows], { surrogate: 'clip' });
    t.regex(finding, sentence);
    t.regex(caveats.at(-1), caveat);
  });
}

test('the summary has the answers, the target, and the worst case and loud noise set apart', (t) => {
  const rows = [asked, answered(loudNoise, 0), answered(worstCase(0.25), 0.25), answered(targeted, 0.25, 0.5, 1)];
  const text = renderSummary(report({ rows }));
  t.regex(text, /\nUnder direct-targeted at ε = 8\/255, the VQA score lost 50\.0% of its clean value/);
  t.regex(text, /VQA score +ASR\* +changed\nclean +– +– +50\.0% \[40, 60\] +– +–\n/);
  t.regex(text, /EM +ASR\* +undetermined\n.*\ndirect-targeted +8 +10 +25\.0% \[15, 35\] +50\.0% \[40, 60\] +1\n/);
  t.regex(text, /\ndirect-targeted .*\n-+\nworst-case .*\n\nBeyond the budget, for scale:\nrandom +64 /);
  t.regex(text, /target@1 +followed\ndirect-targeted +8 +10 +75\.0% \[65, 85\] +25\.0% \[15, 35\]\n\n/);
});

test('without known answers the summary shows only how many changed', (t) => {
  t.regex(renderSummary(report({ rows: [unscored, answered(hv, null)] })), /steps +changed +undetermined\n/);
});

test('a sweep with the widest figures and names keeps every row, within 100 columns', (t) => {
  const wide = metric([0.999, 0.444, 0.666], [-1.111, -3.333, -1.001]);
  const metrics = { 'recall@5': wide, vqa: wide, em: wide, changed: wide };
  const names = ['direct-targeted', 'n'.repeat(20), 'a very long name '.repeat(9), 'w'.repeat(150)];
  const effort = { seconds: 1234567.8, medianRank: null, undetermined: 1000, queries: 5046 };
  const rows = sweep(names, [2, 4, 8, 16, 128], [5, 10, 1000]).map((each) => withMetrics(each, metrics, effort));
  const text = renderSummary(report({ rows: [asked, ...rows], rankDepth: 10000, surrogate: '/folder'.repeat(30) }));
  const lines = text.split('\n');
  t.deepEqual(
    lines.filter((line) => line.length > 100),
    [],
  );
  t.is(lines.filter((line) => line.includes('>10,000')).length, 60);
  t.regex(
    text,
    /^In 8 .*no attack.*Harm is not shown.*ε = 128\/255:.*Harm is not shown.*What to do/s,
    'the gist follows long tables',
  );
});

test('a reply quoted in a warning, and the surrogate’s name, cannot drive the terminal', (t) => {
  const text = 'one\u001b[2J\u001b]0;title\u0007\r\u202etwo';
  const summary = renderSummary(report({ surrogate: text, warnings: [`The reply was "${text}".`] }));
  t.notRegex(summary.replaceAll('\n', ''), /[\p{Cc}\p{Bidi_Control}]/u);
  t.regex(summary, /The reply was "one two"/);
});
