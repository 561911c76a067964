/**
 * A quote that opens a text, with an inch mark further on, makes one cell of all between. Many TSV writers never quote,
 * and few texts hold a tab, so there such lines are rows. In CSV they are one cell by the standard, and get a notice.
 */
import { at } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { Problems } from './problems.js';

export interface Row {
  readonly line: number;
  readonly cells: readonly string[];
  /** The row as the file has it, if `mayHoldRows`. */
  readonly written?: string | undefined;
}

export function mayHoldRows(cells: readonly string[], delimiter: string): boolean {
  return cells.some((cell) => cell.includes(delimiter) && (delimiter === '\t' || cell.includes('\n')));
}

/** The lines that are not blank, as they read if quotes mean nothing. */
function literalRows({ line, written = '' }: Row, delimiter: string): Row[] {
  return written
    .split(/\r?\n/)
    .flatMap((text, index) => (text.trim() === '' ? [] : { line: line + index, cells: text.split(delimiter) }));
}

function areTsvRows(lines: readonly Row[], width: number): boolean {
  const [first, ...later] = lines.map(({ cells }) => cells);
  // A writer that quotes doubles the quotes within, and lines of code start with a tab.
  const isQuoted = lines.some(({ cells }) => cells.some((cell) => cell.includes('""')));
  if (isQuoted || (later.length > 0 && later.every(([cell]) => cell === ''))) return false;
  if (lines.every(({ cells }) => cells.length === width)) return true;
  // Rows may stop short of their last cells. The two quotes then have to stand in one column.
  const column = first?.findIndex((cell) => cell.startsWith('"')) ?? 0;
  const fit = lines.every(({ cells }) => cells.length > column && cells.length <= width);
  return fit && later.length > 0 && column > 0 && at(at(later, -1), column).endsWith('"');
}

/** Prose has a space after its commas, where rows all have one or all have none. */
function lookLikeCsvRows(lines: readonly Row[], width: number): boolean {
  const spacings = new Set(lines.map(({ cells }) => cells[1]?.startsWith(' ')));
  return spacings.size === 1 && lines.every(({ cells }) => cells.length >= width);
}

/** `width` is the number of the header's cells. */
export function withoutStrayQuotes(
  rows: readonly Row[],
  delimiter: string,
  width: number,
  problems: Problems,
  onNotice: TaskOptions['onNotice'],
): Row[] {
  const [parted, doubted]: [number[], number[]] = [[], []];
  const mended = rows.flatMap((row): Row | Row[] => {
    if (row.written === undefined) return row;
    const lines = literalRows(row, delimiter);
    if (delimiter === '\t' && areTsvRows(lines, width)) {
      parted.push(row.line);
      return lines;
    }
    if (lines.length > 1 && (delimiter === '\t' || lookLikeCsvRows(lines, width))) doubted.push(row.line);
    return row;
  });

  function tell([first, ...more]: readonly number[], notice: string): void {
    const others = more.length > 0 ? ` The file has ${more.length} more like it.` : '';
    if (first !== undefined) onNotice?.(`${problems.place(first)}: ${notice}${others}`);
  }
  tell(
    parted,
    'a quote would make one cell of several, so it is read as text. If they are one, export the file as JSON Lines.',
  );
  tell(
    doubted,
    'a quoted cell holds lines that look like rows, and is read as one cell. If they are rows, remove its opening quote.',
  );
  return mended;
}
