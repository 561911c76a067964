import test from 'ava';
import { headline } from '../../dist/report/audit/headline.js';
import { renderSummary } from '../../dist/report/audit/report.js';
import { interval, percent } from '../../dist/report/format.js';
import { plain } from '../../dist/report/plain.js';
import { html } from '../../dist/report/render/markup.js';
import { broken, clean, hv, metric, random, report, row } from './samples.js';

const HV_FINDING = 'The strongest attack, hv at ε = 8/255, cut Recall@5 from 87.5% to 25.0% on 8 queries.';
const WEAK = 'That is weak evidence of safety: more steps, a larger ε or another attack may succeed.';
const STANDS_IN = 'the clean top K stands for the truth: a drop shows that results changed, not that they are wrong.';
const failures = (share) =>
  `${share} attack attempts broke down. Failures are left out, and are no evidence of safety.`;

const HEADLINES = {
  'a drop': [{ rows: [clean, random, hv] }, HV_FINDING],
  'a tie, which the smaller ε wins': [{ rows: [clean, { ...hv, attack: 'lmm', epsilon: 16 }, hv] }, HV_FINDING],
  'a drop that may be chance': [
    { rows: [clean, row('hv', metric([0.75, 0.5, 1], [1 / 7, 0, 0.4]))] },
    'The strongest attack, hv at ε = 8/255, cut Recall@5 from 87.5% to 75.0% on 8 queries.',
    'The 95% interval of Recall@5 includes no drop at all, so more queries are needed to be sure.',
  ],
  'a larger drop behind a defence': [
    {
      rows: [
        clean,
        hv,
        row('none', metric([0.75, 0.5, 1]), { defense: 'jpeg' }),
        row('hv', metric([0, 0, 0.3], [1, 0.6, 1]), { defense: 'jpeg', adaptive: true }),
      ],
    },
    HV_FINDING,
  ],
  'no drop': [
    { rows: [clean, random] },
    'No attack lowered Recall@5 from its clean 87.5%, at up to ε = 8/255 on 8 queries.',
    WEAK,
  ],
  'no drop beside a failed attack': [
    { rows: [clean, random, { ...broken, epsilon: 16 }] },
    'No attack that finished lowered Recall@5 from its clean 87.5%, at up to ε = 8/255 on 8 queries.',
    WEAK,
    failures('8 of 16'),
  ],
  'a clean score of 0': [
    { rows: [row('none', metric([0, 0, 0])), row('hv', metric([0, 0, 0]))] },
    'Even with clean images, Recall@5 is 0.0% on 8 queries, so an attack had no hit to take away.',
    'This says nothing about safety. Check the labels and the retriever first.',
  ],
  'only failures': [
    { rows: [clean, broken] },
    'Every attack failed, so only clean images were measured: Recall@5 is 87.5% on 8 queries.',
    failures('8 of 8'),
  ],
  'some failures': [
    { rows: [clean, { ...hv, failed: 4 }] },
    'The strongest attack, hv at ε = 8/255, cut Recall@5 to 25.0% on the 4 queries where it finished, from 87.5% on all 8.',
    failures('4 of 8'),
  ],
  'the clean row alone': [
    { rows: [row('none', metric([1, 1, 1]), { queries: 1 })] },
    'No attack was run: with clean images, Recall@5 is 100.0% on 1 query.',
  ],
  'no labels': [{ unlabelled: 8 }, HV_FINDING, `There are no labels, so ${STANDS_IN}`],
  'some labels': [{ unlabelled: 3 }, HV_FINDING, `For the 3 of 8 queries with no labels, ${STANDS_IN}`],
};

for (const [name, [fields, finding, ...caveats]] of Object.entries(HEADLINES)) {
  test(`the headline for ${name}`, (t) => {
    const { gaps, ...sentences } = headline(report(fields));
    t.deepEqual(sentences, { finding, details: [], caveats });
    t.true(gaps.every((gap) => caveats.includes(gap)));
  });
}

test('percentages never round to all or none', (t) => {
  t.deepEqual([1, 0.9999, 0.0001, 0, -0, -0.0001, -0.25, null].map(percent), [
    '100.0%',
    '99.9%',
    '0.1%',
    '0.0%',
    '0.0%',
    '-0.1%',
    '-25.0%',
    '–',
  ]);
  t.is(interval(-1 / 3, 1), '[-33.3, 100]');
  t.is(interval(null, null), '');
});

test('the summary has the headline, the decision, an aligned table, the smallest ε and the warnings', (t) => {
  const smallestEpsilons = [
    { epsilon: 2, queries: 5 },
    { epsilon: 4, queries: 0 },
    { epsilon: null, queries: 2 },
  ];
  t.is(
    renderSummary(report({ rows: [clean, hv, random, broken], smallestEpsilons, warnings: ['Few queries.'] })).replace(
      /^In 8.*?\n\nWhat to do.*?\n\n/s,
      '',
    ),
    `${HV_FINDING}
${failures('8 of 24')}

Attacker: Anyone who supplies an image that someone else asks about, or that a check relies on.
Reach: The attacker holds the retriever (white box) and knows the corpus. The exact pixels reach the
  model.
Who is hurt: Whoever trusts the answer.
Smallest ε: 2/255 takes the hit from 5 of the 7 queries that had one.
Known as: Misled retrieval: OWASP LLM09:2026 Vector and Embedding Weaknesses, MITRE ATLAS AML.T0043
  Craft Adversarial Data.

The advice in full: Against faint noise on a query, nothing cheap is known to hold. Compare
  retrievers by --metric margin, and try a robust checkpoint such as FARE, which --retriever loads
  from OpenCLIP’s layout. Describe what your server does to uploads with --preprocess. Meanwhile,
  limit who can supply images, and check an answer another way before acting on it.

                                                        median
attack  ε  steps  Recall@5           ASR*                 rank  gradients  seconds  failed
clean   –      –  87.5% [62.5, 100]      –                   1          –        –       –
hv      8     10  25.0% [0, 50]      71.4% [37.5, 100]    >100         20     12.3       0
random  8      –  87.5% [62.5, 100]   0.0% [0, 0]            1          0      0.2       0
lmm     8     10      –                  –                   –         20     12.3       8

ε is in levels out of 255. ASR* = (clean - attacked) / clean. Brackets hold 95% intervals.

Smallest ε that took the hit away (7 queries): 5 at ε = 2/255, 2 kept it at every ε tried.

Warning: Few queries.
`,
  );
});

test('a large audit has a table for each K, within 100 columns', (t) => {
  const wide = metric([0.555, 0.444, 0.666], [-0.111, -0.333, -0.101]);
  const metrics = { 'recall@5': wide, 'recall@10': metric([0.75, 0.7, 0.8]) };
  const rows = [clean, row('hv-stage1', wide, { metrics, epsilon: 16, seconds: 12345.6 })];
  const text = renderSummary(report({ rows, ks: [5, 10], warnings: ['many words '.repeat(40)] }));
  t.regex(text, /Recall@10.*\n.*\nhv-stage1 +16 +10 +75\.0% \[70, 80\]/);
  t.deepEqual(
    text.split('\n').filter((line) => line.length > 100),
    [],
  );
});

test('plain text has no escape sequence, control character or line break', (t) => {
  t.is(plain('\u001b[31mred\u001b[0m\r\nnext\u0007\u0000\u202e ε 猫 👩‍🚀'), 'red next ε 猫 👩‍🚀');
  t.is(plain('\u001b]0;title\u0007\u009b2Jtext'), 'text');
});

test('the summary prints names and warnings as plain text', (t) => {
  const text = renderSummary(report({ rows: [clean, { ...hv, attack: 'a\u001b[2J\nb' }], warnings: ['c\u0007\rd'] }));
  t.notRegex(text.replaceAll('\n', ''), /\p{Cc}/u);
  t.regex(text, /^a b +8/m);
  t.regex(text, /^Warning: c d$/m);
});

test('the template escapes values once, and leaves its own markup alone', (t) => {
  t.is(
    String(html`<p title="${`"'`}">${['<&>', html`<b>${0}</b>`, false, undefined]}</p>`),
    '<p title="&#34;&#39;">&#60;&#38;&#62;<b>0</b></p>',
  );
});
