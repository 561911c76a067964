import { gridText } from '../grid.js';
import { plain } from '../plain.js';
import { joinBlocks, warningLines, wrap } from '../text-table.js';
import type { Comparison } from './types.js';
import { changeGrids, KEY, listsOf, pairingOf } from './wording.js';

/** The finding comes last, where the tables cannot scroll it away. It ends with a newline. */
export function renderComparison(comparison: Comparison): string {
  const { a, b, finding, warnings } = comparison;
  return joinBlocks([
    [`A: ${plain(a)}`, `B: ${plain(b)}`, ...wrap(pairingOf(comparison))],
    ...changeGrids(comparison).flatMap(({ grid }) => gridText(grid)),
    wrap(KEY),
    ...listsOf(comparison)
      .filter(([, items]) => items.length > 0)
      .map(([title, items]) => [`${title}:`, ...items.flatMap((item) => wrap(`- ${item}`, '  '))]),
    wrap(finding, '  '),
    warningLines(warnings),
  ]);
}
