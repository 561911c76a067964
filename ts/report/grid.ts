/** A table of ready-made text, laid out for the page or the terminal. */
import { at } from '../base/arrays.js';
import { html, type Markup } from './markup.js';
import { plain } from './plain.js';
import { WIDTH } from './text-table.js';

export interface GridCell {
  readonly text: string;
  /** Shown smaller, or after the text: an interval or a remark. */
  readonly note?: string | undefined;
  readonly tone?: 'good' | 'doubt' | 'harm' | undefined;
}

/** The first column names each line. */
export interface Grid {
  readonly titles: readonly string[];
  readonly lines: readonly (readonly GridCell[])[];
}

/** A column in the terminal: its lines, all of one width. */
export type TextColumn = readonly string[];

const GAP = '  ';
/** So that no name can push the figures off the screen. */
const LONGEST_NAME = 24;

export function gridTable(label: string, { titles, lines }: Grid): Markup {
  const cell = ({ text, note, tone }: GridCell, place: number): Markup => {
    const content = html`${text}${note && html` <small>${note}</small>`}`;
    return place === 0
      ? html`<th scope="row">${content}</th>`
      : html`<td${tone && html` class="${tone}"`}>${content}</td>`;
  };
  return html`<div class="scroll" tabindex="0" role="region" aria-label="${label}"><table>
<thead><tr>${titles.map((title) => html`<th scope="col">${title}</th>`)}</tr></thead>
<tbody>${lines.map((line) => html`<tr>${line.map(cell)}</tr>\n`)}</tbody></table></div>`;
}

/** Someone else's name, safe to print and cut in the middle, since names that are alike differ at an end. */
export function shortName(name: string, longest = LONGEST_NAME): string {
  const letters = [...plain(name)];
  if (letters.length <= longest) return letters.join('');
  return `${letters.slice(0, longest / 2).join('')}…${letters.slice(1 - longest / 2).join('')}`;
}

export function padded(texts: readonly string[]): TextColumn {
  const lines = texts.map(plain);
  const width = Math.max(...lines.map((line) => line.length));
  return lines.map((line) => line.padEnd(width));
}

export function beside(columns: readonly TextColumn[]): TextColumn {
  return at(columns, 0).map((_, line) => columns.map((column) => at(column, line)).join(GAP));
}

/** Figures that end in one place, each followed by its note. */
export function figureLines(cells: readonly GridCell[]): string[] {
  const width = Math.max(...cells.map(({ text }) => text.length));
  return cells.map(({ text, note }) => `${text.padStart(width)}${note ? ` ${note}` : ''}`);
}

/** As many tables as the width calls for, each of which repeats the `names`. */
export function fitColumns(names: TextColumn, columns: readonly TextColumn[]): string[][] {
  const tables: TextColumn[] = [];
  for (const column of columns) {
    const last = tables.at(-1);
    const wider = last && beside([last, column]);
    if (wider && at(wider, 0).length <= WIDTH) tables[tables.length - 1] = wider;
    else tables.push(beside([names, column]));
  }
  return tables.map((table) => table.map((line) => line.trimEnd()));
}

export function gridText({ titles, lines }: Grid): string[][] {
  const cellsAt = (place: number): GridCell[] => lines.map((line) => at(line, place));
  const names = cellsAt(0).map(({ text, note }) => shortName(`${text} ${note ?? ''}`.trimEnd(), 2 * LONGEST_NAME));
  const columns = titles.slice(1).map((title, place) => padded([title, ...figureLines(cellsAt(place + 1))]));
  return fitColumns(padded([at(titles, 0), ...names]), columns);
}
