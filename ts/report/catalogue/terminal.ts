import { decisionText } from '../decision/views.js';
import { gridText } from '../grid.js';
import { joinBlocks, warningLines, wrap } from '../text-table.js';
import { entryDecisionView, findingOf } from './decide.js';
import { RESULTS_KEY, resultGrids } from './rows.js';
import type { CatalogueSummary } from './types.js';

/** As plain text for a terminal 100 columns wide. It ends with a newline. */
export function renderCatalogueSummary(summary: CatalogueSummary): string {
  return joinBlocks([
    wrap(findingOf(summary), '  '),
    ...decisionText(entryDecisionView(summary)),
    ...resultGrids(summary).flatMap(gridText),
    wrap(RESULTS_KEY),
    warningLines(summary.warnings),
  ]);
}
