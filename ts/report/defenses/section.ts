/** The defences' part of the page. */
import { type Content, html, type Markup } from '../markup.js';
import type { Summary } from '../types.js';
import { type Cell, furtherMatrices, type Line, type Matrix, mainMatrices, matrixKey } from './matrix.js';
import { defenseSentences } from './sentences.js';

/** A cell that lost more of the clean score than these shares is tinted, lightly and then fully. */
const [SOME_HARM, MUCH_HARM] = [0.2, 0.5];

/** Shown on a phone, where the table's edge may fall between two defences and look like its end. */
const SCROLL_HINT = html` <small>Scroll sideways for the other defences.</small>`;

export function defenseSection(summary: Summary): Content {
  if (!summary.defenses?.length) return false;
  const [main, further] = [mainMatrices(summary), furtherMatrices(summary)];
  const paragraphs = defenseSentences(summary).map(
    ({ lead, points }) =>
      html`<p>${lead}</p>${points.length > 0 && html`<ul>${points.map((point) => html`<li>${point}</li>`)}</ul>`}`,
  );
  return html`<section id="defenses"><h2>Defences</h2>${paragraphs}
${main.map((matrix) => html`<h4>${matrix.title}, by attack and defence${matrix.defenses.length > 2 && SCROLL_HINT}</h4>${matrixTable(matrix)}`)}
${further.map((matrix) => html`<details class="more"><summary>${matrix.title}</summary>${matrixTable(matrix)}</details>`)}
<p class="footnote">${matrixKey([...main, ...further]).join(' ')} Tinted cells lost over a fifth of the clean score, and bold ones over half.
The sections below are without any defence.</p></section>`;
}

/** A table with a column for no defence, if `hasBare`, and one or two for each defence. */
export function defenseTable(
  { title, defenses, hasBare, hasAware }: Omit<Matrix, 'lines'>,
  lines: readonly Markup[],
): Markup {
  const sides = html`<th scope="col" class="first">unaware</th>${hasAware && html`<th scope="col">aware</th>`}`;
  const names = defenses.map(
    (name) => html`<th scope="colgroup" colspan="${hasAware ? 2 : 1}" class="first name">${name}</th>`,
  );
  return html`<div class="scroll matrix" tabindex="0" role="region" aria-label="${title}, by attack and defence"><table>
<thead><tr><th scope="col" rowspan="2">attack</th>${hasBare && html`<th scope="col" rowspan="2">no<br>defence</th>`}${names}</tr>
<tr class="sides">${defenses.map(() => sides)}</tr></thead>
<tbody>${lines}</tbody></table></div>`;
}

/** One defence's cells on a line. A lone one spans both attackers' columns. */
export function sideBySide(cells: readonly { content: Content; kind: string }[], hasAware: boolean): Markup[] {
  const span = hasAware && cells.length === 1 && html` colspan="2"`;
  return cells.map(({ content, kind }, side) => {
    const classes = `${side === 0 ? 'first' : ''} ${kind}`.trim();
    return html`<td${span}${classes && html` class="${classes}"`}>${content}</td>`;
  });
}

function matrixTable(matrix: Matrix): Markup {
  const line = ({ attack, setting, bare, cells }: Line): Markup =>
    html`<tr><th scope="row">${attack} <small>${setting}</small></th>${[
      matrix.hasBare && sideBySide([shown(bare)], false),
      cells.map((pair) => sideBySide(pair.map(shown), matrix.hasAware)),
    ]}</tr>\n`;
  return defenseTable(matrix, matrix.lines.map(line));
}

function shown({ figure, range, lost }: Cell): { content: Content; kind: string } {
  const kind = (lost ?? 0) > MUCH_HARM ? 'harm' : (lost ?? 0) > SOME_HARM ? 'dent' : '';
  return { content: html`${figure} <small>${range}</small>`, kind };
}
