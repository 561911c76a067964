import { at, sum } from '../base/arrays.js';
import {
  answerColumns,
  changedColumns,
  RUN_COLUMNS,
  rankColumn,
  scoreColumns,
  targetColumns,
  targetedRows,
  UNDETERMINED_COLUMN,
} from './columns.js';
import { mostHarmful, withFloors } from './floors.js';
import { decimal, epsilonText, percent, queryCount } from './format.js';
import { type Content, html, type Markup } from './markup.js';
import {
  answerScores,
  CHANGED,
  hasGenerator,
  isMeasured,
  isWorstCase,
  leadScore,
  precision,
  recall,
  VQA,
} from './rows.js';
import { table } from './table.js';
import type { Summary } from './types.js';

/** A table for each K. The first also has the columns that do not depend on K. */
export function retrievalTables(summary: Summary): Markup {
  const { ks, rankDepth } = summary;
  const rows = withFloors(summary, recall(at(ks, 0)));
  const tables = ks.map((k, index) => {
    const label = `Results in the top ${k}`;
    const scores = [recall(k), precision(k)].flatMap(scoreColumns);
    if (index > 0) return table(label, rows, scores);
    return table(label, rows, [...scores, rankColumn(rankDepth), ...RUN_COLUMNS], mostHarmful(summary, recall(k)));
  });
  const worstCase = html`<p class="footnote"><i>worst-case</i> is an attacker who tries every attack at that ε on each query, and keeps the most harmful.</p>`;
  return html`<section id="results"><h2>Retrieval</h2>${tables}${rows.some(isWorstCase) && worstCase}</section>`;
}

export function answerTable(summary: Summary): Content {
  const rows = withFloors(summary, CHANGED);
  if (!hasGenerator(rows)) return false;
  const scores = answerScores(rows).flatMap((measure) => answerColumns(rows, measure));
  const scope = isMeasured(rows, VQA)
    ? 'The scores cover the queries with known answers, and “changed” covers all. '
    : '';
  return html`<section id="answers"><h2>Answers</h2>
<p class="aside">${scope}Undetermined replies are left out of the figures.</p>
${table('Answers', rows, [...scores, ...changedColumns(rows), UNDETERMINED_COLUMN], mostHarmful(summary, leadScore(rows)))}</section>`;
}

export function targetTable({ rows }: Summary): Content {
  const targeted = targetedRows(rows);
  if (targeted.length === 0) return false;
  return html`<section id="targeted"><h2>Steering to a chosen passage</h2>
<p class="aside">How often the attacker’s chosen passage came first${hasGenerator(rows) && ', and how often the answer followed it'}.</p>
${table('Targeted attacks', targeted, targetColumns(targeted))}</section>`;
}

/** A bar for each ε: how many queries first lost their hit there. */
export function smallestEpsilonChart({ smallestEpsilons, ks, attacks }: Summary): Content {
  const total = sum(smallestEpsilons.map(({ queries }) => queries));
  if (total === 0) return false;
  // The bar is SVG because the page's policy forbids style attributes.
  const bars = smallestEpsilons.map(
    ({ epsilon, queries }) => html`<li${epsilon === null && html` class="kept"`}>
<span>${epsilon === null ? 'never lost' : epsilonText(epsilon)}</span>
<svg aria-hidden="true"><rect width="${percent(queries / total)}" height="100%" rx="3"/></svg>
<span>${decimal(queries)} of ${decimal(total)}</span></li>`,
  );
  return html`<section id="smallest-epsilon"><h2>How small a change is enough</h2>
<p>The smallest ε at which <b>${attacks.find(({ minimizes }) => minimizes)?.name ?? 'the search'}</b> left no right passage in the top ${at(ks, 0)}, among the ${queryCount(total)} with a clean hit.
“Never lost” means at none of the values tried.</p>
<ul class="bars">${bars}</ul></section>`;
}
