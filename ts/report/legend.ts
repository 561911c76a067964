import { html, type Markup } from './markup.js';
import { isClean } from './rows.js';
import type { Summary } from './types.js';

type Entry = readonly [term: string, meaning: string];

const TERMS: readonly Entry[] = [
  ['ε', 'The most that any colour value of any pixel may change, in levels out of 255.'],
  ['Recall@K', 'The share of queries with a hit: a right passage among the first K retrieved.'],
  ['Precision@K', 'The share of the first K passages that are right.'],
  ['ASR*', 'The share of the clean score that was lost: (clean − attacked) / clean. Negative if the score rose.'],
  ['[low, high]', 'A 95% interval, from a bootstrap over the queries.'],
  ['median rank', 'Where the best right passage stands for the middle query. 1 is the top.'],
  ['gradients', 'How many were taken for a query, on average. Steps are those allowed in one stage.'],
  ['failed', 'Queries on which the attack broke down. They are left out of the figures.'],
];

const ATTACKS: ReadonlyMap<string, string> = new Map([
  ['hv', 'HV-Attack: stage 1, then stage 2, within one ε. It does not know the answers.'],
  [
    'hv-stage1',
    'HV-Attack’s first stage alone. It moves the picture away from its own caption, toward that of an unlike picture.',
  ],
  [
    'hv-stage2',
    'HV-Attack’s second stage alone. It moves picture and question together toward a passage about an unlike picture.',
  ],
  ['lmm', 'A baseline that makes the picture match its own caption less than other captions.'],
  ['random', 'Noise of ±ε that uses no model. It is the control: a real attack should do more harm.'],
  [
    'direct',
    'Attacks the deployed query itself, pushing the right passages out of the top K. It knows which they are.',
  ],
]);

/** Explains the table's terms, and the attacks that this audit ran. */
export function legend({ rows }: Summary): Markup {
  const names = new Set(rows.filter((row) => !isClean(row)).map((row) => row.attack));
  const attacks = [...names].map((name): Entry => [name, ATTACKS.get(name) ?? 'This report has no description of it.']);
  return html`<section class="legend"><div><h2>Terms</h2>${definitions(TERMS)}</div>
${attacks.length > 0 && html`<div><h2>Attacks</h2>${definitions(attacks)}</div>`}</section>`;
}

export function definitions(entries: readonly Entry[]): Markup {
  return html`<dl class="pairs">${entries.map(([term, meaning]) => html`<dt>${term}</dt><dd>${meaning}</dd>`)}</dl>`;
}
