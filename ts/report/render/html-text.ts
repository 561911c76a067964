/** A page's styled text and tables, which stand both in its sections and on its cards. */
import { at, sum } from '../../base/arrays.js';
import { columnRuns, type Inline, type RowGroup, type Span, type Table, type TableRow, textOf } from '../document.js';
import { decimal } from '../format.js';
import { plain } from '../plain.js';
import { type Content, html, type Markup } from './markup.js';

const SPANS: Readonly<Record<Span['style'], (text: Inline) => Markup>> = {
  strong: (text) => html`<b>${inline(text)}</b>`,
  emphasis: (text) => html`<i>${inline(text)}</i>`,
  code: (text) => html`<code>${inline(text)}</code>`,
  small: (text) => html`<small>${inline(text)}</small>`,
  muted: (text) => html`<span class="aside whole">${inline(text)}</span>`,
  alarm: (text) => html`<b class="over">${inline(text)}</b>`,
  // A direction mark in a name would make it read as another.
  name: (text) => html`<bdi>${plain(textOf(text))}</bdi>`,
};

export function inline(text: Inline): Content {
  if (typeof text === 'object') return 'style' in text ? SPANS[text.style](text.text) : text.map(inline);
  // Each "ε = 8/255" stays on one line.
  return (text || '')
    .split(/(ε = \d{1,3}\/255)/)
    .map((part, index) => (index % 2 ? html`<span class="whole">${part}</span>` : part));
}

const REMARKS = { strongest: 'strongest', 'worst-case': 'query by query', 'for-scale': '' };

/** Shown on a phone, where the table's edge may fall between two defences and look like its end. */
const SCROLL_HINT = html` <small>Scroll sideways for the other defences.</small>`;

export function table(block: Table): Markup {
  const { title, titledIn, groups, digest, footnote } = block;
  const whole = scroller(block, title, groups);
  const count = sum(groups.map(({ rows }) => rows.length));
  const body = digest
    ? html`${scroller(block, `${title}, at the largest setting`, digest)}
<details class="more"><summary>All ${decimal(count)} rows, at every setting</summary>${whole}</details>`
    : whole;
  return html`${titledIn?.includes('html') && caption(block)}${body}${footnote && html`<p class="footnote">${footnote}</p>`}`;
}

function caption({ title, style, columns }: Table): Markup {
  if (style !== 'matrix') return html`<h3>${plain(title)}</h3>`;
  return html`<h4>${title}${new Set(columns.flatMap(({ group }) => group ?? [])).size > 2 && SCROLL_HINT}</h4>`;
}

/** A narrow screen scrolls the table alone, and the tabindex lets a keyboard do so. */
function scroller(block: Table, label: string, groups: readonly RowGroup[]): Markup {
  const { style, columns } = block;
  const starts = style === 'matrix' ? columnRuns(columns).map((places) => at(places, 0)) : [];
  const bodies = groups.map(({ title, rows }) => {
    const heading =
      title &&
      html`<tr class="group"><th scope="rowgroup" colspan="${columns.length}"><span>${plain(title)}</span></th></tr>`;
    return html`<tbody>${heading}${rows.map((row) => line(row, block, starts))}</tbody>`;
  });
  return html`<div${classes('scroll', style)} tabindex="0" role="region" aria-label="${label}"><table>
<thead>${style === 'matrix' ? groupedTitles(block) : titles(block)}</thead>
${bodies}</table></div>`;
}

export function classes(...names: readonly (string | false | undefined)[]): Content {
  const given = names.filter(Boolean).join(' ');
  return given && html` class="${given}"`;
}

function titles({ columns }: Table): Markup {
  return html`<tr>${columns.map(({ title, note }) => html`<th scope="col">${title}${note && html`<small>${note}</small>`}</th>`)}</tr>`;
}

/** Two rows. A column of no group spans both, with a word on each. */
function groupedTitles({ columns }: Table): Markup {
  const runs = columnRuns(columns).map((places) => places.map((place) => at(columns, place)));
  const above = runs.map((run) => {
    const { group, title } = at(run, 0);
    return group === undefined
      ? html`<th scope="col" rowspan="2">${title.split(' ').map((word, place) => [place > 0 && html`<br>`, word])}</th>`
      : html`<th scope="colgroup" colspan="${run.length}" class="first name">${group}</th>`;
  });
  const below = runs.map((run) =>
    run.map(
      ({ group, title }, side) =>
        group !== undefined && html`<th scope="col"${classes(side === 0 && 'first')}>${title}</th>`,
    ),
  );
  return html`<tr>${above}</tr>\n<tr class="sides">${below}</tr>`;
}

/** `starts` are the columns with a rule on their left. */
function line({ cells, mark }: TableRow, { columns }: Table, starts: readonly number[]): Markup {
  const remark = mark && REMARKS[mark];
  const drawn = cells.map((cell, place) => {
    if (!cell) return false;
    const { text, note, tone, tooltip } = cell;
    const content = html`${typeof text === 'string' ? plain(text) : inline(text)}${note && html` <small>${note}</small>`}`;
    if (place === 0) return html`<th scope="row">${content}${remark && html`<small>${remark}</small>`}</th>`;
    let width = 1;
    while (cells[place + width] === null) width++;
    const look = classes(starts.includes(place) && 'first', columns[place]?.words && 'words', tone);
    return html`<td${width > 1 && html` colspan="${width}"`}${look}${tooltip && html` title="${tooltip}"`}>${content}</td>`;
  });
  return html`<tr${classes(mark)}>${drawn}</tr>\n`;
}
