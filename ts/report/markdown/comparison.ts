/** A comparison as a pull-request comment. */
import type { Comparison } from '../comparison/types.js';
import { changeGrids, KEY, listsOf, pairingOf } from '../comparison/wording.js';
import { bullets, comment, footnote, paragraph, table, titled } from './blocks.js';

export function renderComparisonMarkdown(comparison: Comparison): string {
  const { a, b, finding, warnings } = comparison;
  return comment([
    { lines: ['### ragproof compare'] },
    paragraph(finding),
    bullets([`A: ${a}`, `B: ${b}`, pairingOf(comparison)]),
    titled('Warnings', bullets(warnings)),
    ...changeGrids(comparison).map(({ key, moved, grid }, place) =>
      titled(key, table(grid), place > 0 && !moved ? true : undefined),
    ),
    footnote(KEY),
    ...listsOf(comparison).map(([title, items]) => titled(title, bullets(items), true)),
  ]);
}
