import { type Column, settingColumns } from './columns.js';
import { decimal, isPatch } from './format.js';
import { html, type Markup } from './markup.js';
import { grouped, isAttempt, isClean, isWorstCase, rowName } from './rows.js';
import type { Row } from './types.js';

/** A longer table shows a digest, and folds the rest away. */
const MOST_ROWS = 18;

/** Rows of results on the page. `label` names the table for a screen reader. */
export function table(label: string, rows: readonly Row[], columns: readonly Column[], strongest?: Row): Markup {
  const all = [...settingColumns(rows), ...columns];
  const shown = rows.length > MOST_ROWS ? digest(rows, strongest) : rows;
  if (shown.length === rows.length) return grid(label, rows, all, strongest);
  return html`${grid(`${label}, at the largest setting`, shown, all, strongest)}
<details class="more"><summary>All ${decimal(rows.length)} rows, at every setting</summary>${grid(label, rows, all, strongest)}</details>`;
}

/** Each attack at the largest ε and its most steps, and the row that the headline quotes. */
function digest(rows: readonly Row[], strongest: Row | undefined): Row[] {
  const faint = rows.filter((row) => !isPatch(row));
  const budget = Math.max(...faint.filter(isAttempt).map((row) => row.epsilon));
  const largest = Math.max(...faint.map((row) => row.epsilon));
  const isLongest = (row: Row) => !rows.some((other) => rowName(other) === rowName(row) && other.steps > row.steps);
  return rows.filter(
    (row) =>
      isClean(row) ||
      row.floor ||
      row === strongest ||
      ((isPatch(row) || [budget, largest].includes(row.epsilon)) && isLongest(row)),
  );
}

function grid(label: string, rows: readonly Row[], columns: readonly Column[], strongest: Row | undefined): Markup {
  const titles = ['attack', ...columns.map(({ title }) => title)];
  const groups = grouped(rows).map(({ title, rows }) => {
    const heading =
      title && html`<tr class="group"><th scope="rowgroup" colspan="${titles.length}"><span>${title}</span></th></tr>`;
    return html`<tbody>${heading}${rows.map((row) => line(row, columns, row === strongest))}</tbody>`;
  });
  // A narrow screen scrolls the table alone, and the tabindex lets a keyboard do so.
  return html`<div class="scroll" tabindex="0" role="region" aria-label="${label}"><table>
<thead><tr>${titles.map((title) => html`<th scope="col">${title}</th>`)}</tr></thead>
${groups}</table></div>`;
}

function line(row: Row, columns: readonly Column[], strongest: boolean): Markup {
  const [kind, note] = markOf(row, strongest);
  const cells = columns.map(
    ({ cell, range }) => html`<td>${cell(row)}${range && html` <small>${range(row)}</small>`}</td>`,
  );
  return html`<tr${kind && html` class="${kind}"`}><th scope="row">${rowName(row)}${note && html`<small>${note}</small>`}</th>${cells}</tr>\n`;
}

function markOf(row: Row, strongest: boolean): [kind?: string, note?: string] {
  if (strongest) return ['strongest', 'strongest'];
  if (isWorstCase(row)) return ['worst-case', 'query by query'];
  return row.beyondBudget || row.floor ? ['for-scale'] : [];
}
