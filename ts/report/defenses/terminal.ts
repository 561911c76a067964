import { at, range } from '../../base/arrays.js';
import { beside, figureLines, fitColumns, padded, shortName, type TextColumn } from '../grid.js';
import { wrap } from '../text-table.js';
import type { Summary } from '../types.js';
import { type Cell, type Matrix, mainMatrices, matrixKey } from './matrix.js';
import { defenseSentences } from './sentences.js';

/** The sentences, as one block of lines. */
export function defenseVerdict(summary: Summary): string[] {
  return defenseSentences(summary).flatMap(({ lead, points }) => [
    ...wrap(lead, '  '),
    ...points.flatMap((point) => wrap(`- ${point}`, '  ')),
  ]);
}

/** Blocks of lines: the matrices, then their key. */
export function defenseTables(summary: Summary): string[][] {
  if (!summary.defenses?.length) return [];
  const matrices = mainMatrices(summary);
  return [...matrices.flatMap(matrixText), wrap(matrixKey(matrices).join(' '))];
}

function column(title: string, cells: readonly (Cell | undefined)[]): TextColumn {
  const figures = cells.map((cell) => ({ text: cell?.figure ?? '', note: cell?.range }));
  return padded([title, ...figureLines(figures)]);
}

function matrixText({ title, defenses, hasBare, hasAware, lines }: Matrix): string[][] {
  const names = beside([
    padded(['', 'attack', ...lines.map(({ attack }) => shortName(attack))]),
    padded(['', '', ...lines.map(({ setting }) => setting.replace(/ε = (\d+)\/255/, 'ε=$1'))]),
  ]);
  const bare = padded([
    'no defence',
    ...column(
      '',
      lines.map((line) => line.bare),
    ),
  ]);
  const pairs = defenses.map((name, place) => {
    const sides = range(hasAware ? 2 : 1).map((side) =>
      column(
        side === 0 ? 'unaware' : 'aware',
        lines.map(({ cells }) => at(cells, place)[side]),
      ),
    );
    return padded([shortName(name), ...beside(sides)]).map((line) => `| ${line}`);
  });
  return fitColumns(names, hasBare ? [bare, ...pairs] : pairs).map((table, place) => [
    `${title}, by attack and defence${place > 0 ? ' (continued)' : ''}:`,
    ...table,
  ]);
}
