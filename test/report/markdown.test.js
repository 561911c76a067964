import test from 'ava';
import fc from 'fast-check';
import { renderMarkdown } from '../../dist/report/audit/report.js';
import { inert } from '../../dist/report/render/markdown.js';
import { afterAuto, crowded, world } from './defended.js';
import { occurrences } from './pages.js';
import { clean, hv, report, sweep } from './samples.js';

const HOSTILE = [
  ...['@octocat', '@org/team', '#12', 'GH-12', 'a/b#1', 'deadbeef1', ':tada:', 'www.example.com', 'me@example.com'],
  ...['https://example.com', '![x](y)', '<img', '</details>', '<!--', '**b**', '_i_', '~~s~~', '$x$', '&amp;'],
  ...['`', '``a`', 'a|b', 'a\\|b', '\\', '#', '>', '---', '/approve'],
];
const outsideCode = (text) => text.replace(/(`+)(?!`).*?(?<!`)\1(?!`)/g, '');

test('each word that GitHub would act on is set as code, and plain sentences are left alone', (t) => {
  for (const word of HOSTILE) t.regex(outsideCode(inert(`(${word}),`)), /^[(),:;]+$/, word);
  const sentence = 'The strongest attack, hv-stage1 at ε = 8/255, cut Recall@5 from 87.5% to 25.0% on 1,000 queries.';
  t.is(inert(sentence), sentence);
  t.is(inert('1. [a]\n\n    b'), '1\\. \\[a\\] b');
});

test('no text leaves anything active outside code', (t) => {
  const text = fc
    .array(fc.oneof(fc.constantFrom(...HOSTILE, ' ', '\n', '[', ']', '('), fc.string()))
    .map((parts) => parts.join(''));
  const isInert = (given) => !/[<>`#$&_~!|\n]|(?<!\\)[[\]*]|@(?!\d)|\w\.[a-z]/.test(outsideCode(inert(given)));
  t.notThrows(() => fc.assert(fc.property(text, isInert), { seed: 1, numRuns: 1000 }));
});

test("users' names break no table", (t) => {
  const { line, behind, summary } = world();
  const name = HOSTILE.join('\n');
  const given = summary([line(name, 0), ...behind(name, 0.9, 0.5, { attack: name })]);
  const text = renderMarkdown({ ...given, warnings: [name], settings: [['Retriever', name]], surrogate: name });
  t.notRegex(outsideCode(text), /@o|example|<img|<!--|#1/);
  const tables = text.split('\n\n').filter((block) => block.startsWith('|'));
  t.is(tables.length, 3);
  for (const table of tables) t.is(new Set(table.split('\n').map((row) => row.split(/(?<!\\)\|/).length)).size, 1);
});

test('the verdict and the gate come first, then the sentences, the matrix and the warnings', (t) => {
  const gate = { verdict: 'exceeded', reason: 'Too much.' };
  const text = renderMarkdown({ ...afterAuto(crowded()), gate, warnings: ['Doubt it.'] });
  t.regex(
    text,
    /^### ragproof audit: gate exceeded\n\n\*\*In \d+ test searches with no defence.*Too much.*What to do.*Gain.*Cost.*Attacker.*rescale helps.*80% \/ 50%.*Doubt it/s,
  );
  t.notRegex(text, /left out, to fit/);
});

test('with no defence it is the plain table', (t) => {
  const text = renderMarkdown(report());
  t.regex(text, /^\| hv \| 8 \| 10 \| 25.0%<br><sub>\\\[0, 50\\\]<\/sub> \| 71.4%/m);
  t.notRegex(text, /Defences|no defence|gate|doubt/);
});

test('any run fits a comment, and keeps its verdict, some warnings and whole folds', (t) => {
  const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
  const warnings = many(3000, (index) => `Warning ${index} ${'@a '.repeat(index)}`).slice(0, 700);
  const rows = [
    clean,
    { ...hv, attack: '`'.repeat(90_000) },
    ...sweep(
      many(300, (index) => `a${index}`),
      [1, 2],
      [1, 2],
    ),
  ];
  for (const given of [report({ rows, warnings }), { ...crowded(many(60, (index) => `jpeg:${index}`)), warnings }]) {
    const text = renderMarkdown(given);
    t.true(text.length < 62_000);
    t.regex(text, /strongest attack.*Warning 1 .*left out, to fit a comment.*Seed: 0/s);
    t.is(occurrences(text, '<details>'), occurrences(text, '</details>'));
  }
});
