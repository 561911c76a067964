import { gridText } from '../grid.js';
import { wrap } from '../text-table.js';
import { decideOnEntry, findingOf, openingOf } from './decide.js';
import { defenseRanking } from './defenses.js';
import { RESULTS_KEY, resultGrids } from './rows.js';
import type { CatalogueSummary } from './types.js';

/** As plain text for a terminal 100 columns wide. It ends with a newline. */
export function renderCatalogueSummary(summary: CatalogueSummary): string {
  const decision = decideOnEntry(summary);
  const ranking = defenseRanking(summary, decision.defenses);
  return [
    wrap(findingOf(summary), '  '),
    openingOf(decision).flatMap(([label, text]) => wrap(`${label}: ${text}`, '  ')),
    ...(ranking ? [wrap(ranking.key, '  '), ...gridText(ranking.grid)] : []),
    wrap(`Do first: ${decision.first}`, '  '),
    ...resultGrids(summary).flatMap(gridText),
    wrap(RESULTS_KEY),
    summary.warnings.flatMap((warning) => wrap(`Warning: ${warning}`, '  ')),
  ]
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join('\n')}\n`)
    .join('\n');
}
