import { floorKey } from './floors.js';
import { isPatch } from './format.js';
import { html, type Markup } from './markup.js';
import { definitions } from './parts.js';
import {
  attackOf,
  CONTAINS,
  FOLLOWED,
  hasGenerator,
  isClean,
  isMeasured,
  isWorstCase,
  TARGET_FIRST,
  VQA,
} from './rows.js';
import type { Row, Summary } from './types.js';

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

/** Each is explained only where the report uses it. */
const FURTHER_TERMS: readonly (readonly [...Entry, used: (rows: readonly Row[]) => boolean])[] = [
  [
    'VQA score',
    'How well an answer agrees with the query’s known answers, by the official VQA measure.',
    (rows) => isMeasured(rows, VQA),
  ],
  [
    'EM',
    'Exact match: the share of answers that equal a known one, after normalisation.',
    (rows) => isMeasured(rows, VQA),
  ],
  [
    'contains',
    'The share of answers that hold a known one, in whole words. It suits prose, but takes “not a cat” for “cat”.',
    (rows) => isMeasured(rows, CONTAINS),
  ],
  [
    'changed',
    'The share of answers that differ from the clean one. It needs no labels, and does not say which is right.',
    hasGenerator,
  ],
  [
    'undetermined',
    'Empty replies and refusals. They are left out of the answers’ figures, and are never a pass.',
    hasGenerator,
  ],
  [
    'target@1',
    'The share of queries for which the attacker’s chosen passage came first.',
    (rows) => isMeasured(rows, TARGET_FIRST),
  ],
  [
    'followed',
    'The share of answers that changed to words of the chosen passage.',
    (rows) => isMeasured(rows, FOLLOWED),
  ],
  [
    'px',
    'A patch has no ε. This is the side of its square, on an image whose shorter side is 224 px.',
    (rows) => rows.some(isPatch),
  ],
  [
    'beyond the budget',
    'Noise above the attacker’s largest ε. It is there for scale, and no verdict rests on it.',
    (rows) => rows.some((row) => row.beyondBudget),
  ],
];

const WORST_CASE: Entry = [
  'worst-case',
  'Not an attack of its own: for each query and metric, the most harmful of the attacks at that ε. Its steps are the largest among them, and its gradients and seconds their sums.',
];

/** Explains the tables' terms, and the attacks that this audit ran. */
export function legend(summary: Summary): Markup {
  const { rows } = summary;
  const names = new Set(rows.filter((row) => !isClean(row) && !isWorstCase(row)).map((row) => row.attack));
  const attacks = [...names].map(
    (name): Entry => [name, attackOf(summary, { attack: name })?.summary ?? 'This report has no description of it.'],
  );
  if (rows.some(isWorstCase)) attacks.push(WORST_CASE);
  attacks.push(...floorKey(summary));
  const further = FURTHER_TERMS.filter(([, , used]) => used(rows)).map(([term, meaning]): Entry => [term, meaning]);
  return html`<section class="legend"><div><h2>Terms</h2>${definitions([...TERMS, ...further])}</div>
${attacks.length > 0 && html`<div><h2>Attacks</h2>${definitions(attacks)}</div>`}</section>`;
}
