/** Tables of rows, and paragraphs, in plain text fitted to the terminal. */
import { at } from '../base/arrays.js';
import { type Column, settingColumns } from './columns.js';
import { plain } from './plain.js';
import { grouped, isWorstCase, rowName } from './rows.js';
import type { Row } from './types.js';

export const WIDTH = 100;
/** A longer name gets a line of its own, so that it cannot push the figures off the screen. */
const LONGEST_NAME = 20;

/** The lines of one table of all the `parts` if that fits, and otherwise of a table for each. */
export function textTables(rows: readonly Row[], ...parts: readonly (readonly Column[])[]): string[][] {
  if (rows.length === 0) return [];
  const whole = fitted(rows, parts.flat());
  return widest(whole) <= WIDTH ? [whole] : parts.map((columns) => fitted(rows, columns));
}

function fitted(rows: readonly Row[], columns: readonly Column[]): string[] {
  const roomy = table(rows, columns, '  ');
  return widest(roomy) <= WIDTH ? roomy : table(rows, columns, ' ');
}

function table(rows: readonly Row[], columns: readonly Column[], gap: string): string[] {
  const names = rows.map((row) => plain(rowName(row)));
  const cells = [
    alignLeft([...heading('attack'), ...names.map((name) => (name.length > LONGEST_NAME ? '' : name))]),
    ...[...settingColumns(rows), ...columns].map((column) => columnCells(column, rows)),
  ];
  const [above = '', titles = '', ...lines] = at(cells, 0).map((_, line) =>
    cells
      .map((column) => at(column, line))
      .join(gap)
      .trimEnd(),
  );
  const linesOf = (row: Row): string[] => {
    const place = rows.indexOf(row);
    const name = at(names, place);
    return [
      ...(isWorstCase(row) ? ['-'.repeat(widest([titles, ...lines]))] : []),
      ...(name.length > LONGEST_NAME ? wrap(name) : []),
      at(lines, place),
    ];
  };
  const body = grouped(rows).flatMap(({ title, rows }) => [
    ...(title ? ['', `${title}:`] : []),
    ...rows.flatMap(linesOf),
  ]);
  return [...(above ? [above] : []), titles, ...body];
}

function columnCells({ title, cell, range }: Column, rows: readonly Row[]): string[] {
  if (!range) return alignRight([...heading(title), ...rows.map(cell)]);
  const values = alignRight(rows.map(cell));
  return alignLeft(['', title, ...rows.map((row, index) => `${at(values, index)} ${range(row)}`)]);
}

/** A title on two lines, which keeps a column of short numbers narrow. */
function heading(title: string): string[] {
  return ['', ...title.split(' ')].slice(-2);
}

function widest(cells: readonly string[]): number {
  return Math.max(...cells.map((cell) => cell.length));
}

function alignLeft(cells: readonly string[]): string[] {
  return cells.map((cell) => cell.padEnd(widest(cells)));
}

function alignRight(cells: readonly string[]): string[] {
  return cells.map((cell) => cell.padStart(widest(cells)));
}

/** Anyone's text as safe lines that fit. `indent` goes before each line but the first. */
export function wrap(text: string, indent = ''): string[] {
  // An equation such as "ε = 8/255" stays on one line. A word is broken only if no line could hold it.
  const words = new RegExp(`\\S{1,20} = \\S{1,20}(?!\\S)|\\S{1,${WIDTH - indent.length}}`, 'gu');
  const lines: string[] = [];
  for (const word of plain(text).match(words) ?? []) {
    const last = lines.at(-1);
    if (last === undefined) lines.push(word);
    else if (last.length + 1 + word.length > WIDTH) lines.push(indent + word);
    else lines[lines.length - 1] = `${last} ${word}`;
  }
  return lines;
}

export function warningLines(warnings: readonly string[]): string[] {
  return warnings.flatMap((warning) => wrap(`Warning: ${warning}`, '  '));
}

/** With an empty line between those that have any lines. It ends with a newline. */
export function joinBlocks(blocks: readonly (readonly string[])[]): string {
  return blocks.flatMap((lines) => (lines.length > 0 ? `${lines.join('\n')}\n` : [])).join('\n');
}
