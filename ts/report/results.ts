import { at, sum } from '../base/arrays.js';
import { decimal, epsilonText, interval, percent, queryCount } from './format.js';
import { strongestRow } from './headline.js';
import { type Content, html, type Markup } from './markup.js';
import { type Column, metricOf, rowName, runColumns, SETTING_COLUMNS } from './rows.js';
import type { Metric, Row, Summary } from './types.js';

/** A table for each K. The first also has the columns that do not depend on K. */
export function resultTables(summary: Summary): Markup {
  const [first, ...others] = summary.ks;
  return html`<section id="results"><h2>Results</h2>
${first !== undefined && table(summary.rows, first, runColumns(summary.rankDepth), strongestRow(summary))}
${others.map((k) => table(summary.rows, k, []))}</section>`;
}

function table(rows: readonly Row[], k: number, extra: readonly Column[], strongest?: Row): Markup {
  const titles = (columns: readonly Column[]) => columns.map(({ title }) => title);
  const cells = (columns: readonly Column[], row: Row) => columns.map(({ cell }) => html`<td>${cell(row)}</td>`);
  const head = [
    'attack',
    ...titles(SETTING_COLUMNS),
    `Recall@${k}`,
    'ASR*',
    `Precision@${k}`,
    'ASR*',
    ...titles(extra),
  ];
  const body = rows.map((row) => {
    const name = html`<th scope="row">${rowName(row)}${row === strongest && html`<small>strongest</small>`}</th>`;
    const metrics = [metricOf(row, 'recall', k), metricOf(row, 'precision', k)].map(metricCells);
    return html`<tr${row === strongest && html` class="strongest"`}>${name}${cells(SETTING_COLUMNS, row)}${metrics}${cells(extra, row)}</tr>\n`;
  });
  // A narrow screen scrolls the table alone, and the tabindex lets a keyboard do so.
  return html`<div class="scroll" tabindex="0" role="region" aria-label="Results in the top ${k}"><table>
<thead><tr>${head.map((title) => html`<th scope="col">${title}</th>`)}</tr></thead>
<tbody>${body}</tbody></table></div>`;
}

function metricCells({ value, low, high, asr, asrLow, asrHigh }: Metric): Markup {
  return html`<td>${percent(value)} <small>${interval(low, high)}</small></td><td>${percent(asr)} <small>${interval(asrLow, asrHigh)}</small></td>`;
}

/** A bar for each ε: how many queries first lost their hit there. */
export function smallestEpsilonChart({ smallestEpsilons, ks }: Summary): Content {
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
<p>The smallest ε at which <b>direct</b> left no right passage in the top ${at(ks, 0)}, among the ${queryCount(total)} with a clean hit.
“Never lost” means at none of the values tried.</p>
<ul class="bars">${bars}</ul></section>`;
}
