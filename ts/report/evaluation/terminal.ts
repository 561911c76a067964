import { at } from '../../base/arrays.js';
import { plain } from '../plain.js';
import { joinBlocks, warningLines, wrap } from '../text-table.js';
import { type Cell, detailTables, summaryTables, type Table } from './tables.js';
import type { Evaluation } from './types.js';
import { headline } from './wording.js';

function lines({ title, columns, rows, note }: Table): string[] {
  const body = rows.filter((row) => row.length > 1);
  const indent = body.length < rows.length ? '  ' : '';
  const parts = (cell: Cell): string[] => [cell].flat().map(plain);
  const widest = (column: number, part: number): number =>
    Math.max(...body.map((row) => parts(at(row, column))[part]?.length ?? 0));
  const text = (cell: Cell, column: number): string => {
    const [value = '', range = ''] = parts(cell);
    if (column === 0) return indent + value.padEnd(widest(0, 0));
    return value.padStart(widest(column, 0)) + (widest(column, 1) > 0 ? ` ${range.padEnd(widest(column, 1))}` : '');
  };
  const widths = columns.map((name, column) => Math.max(name.length, text('', column).length));
  const line = (cells: readonly string[]): string =>
    cells
      .map((cell, column) =>
        widest(column, 1) > 0 ? cell.padEnd(at(widths, column)) : cell.padStart(at(widths, column)),
      )
      .join('  ')
      .trimEnd();
  return [
    ...wrap(`${title}:`),
    line(columns),
    ...rows.map((row) => (row.length > 1 ? line(row.map(text)) : parts(at(row, 0)).join(' '))),
    ...wrap(note ?? ''),
  ];
}

/** Of several defences, only the first is broken down. */
export function evaluationText(evaluation: Evaluation): string {
  const { defences, warnings } = evaluation;
  const first = at(defences, 0);
  return joinBlocks([
    wrap(headline(evaluation)),
    ...summaryTables(evaluation).map(lines),
    defences.filter(({ clean }) => clean).length > 1
      ? wrap(`What follows is for "${first.name}". --out and --json have it for every row.`)
      : [],
    ...detailTables(first).map(lines),
    warningLines(warnings),
  ]);
}
