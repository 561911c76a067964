/** An audit of one entry as a pull-request comment. */
import { decisionBlocks } from '../decision/views.js';
import { bullets, comment, footnote, table, titled } from '../markdown/blocks.js';
import { doubts, opening } from '../markdown/parts.js';
import { inert } from '../markdown/text.js';
import { entryDecisionView, findingOf } from './decide.js';
import { RESULTS_KEY, resultGrids } from './rows.js';
import type { CatalogueReport } from './types.js';

export function renderCatalogueMarkdown(report: CatalogueReport): string {
  const { warnings, settings, notes, ks } = report;
  return comment([
    ...opening('ragproof audit of an entry', `**${inert(findingOf(report))}**`, report),
    ...decisionBlocks(entryDecisionView(report)),
    ...resultGrids(report).map((grid, place) => titled(`Results in the top ${ks[place]}`, table(grid))),
    footnote(RESULTS_KEY),
    doubts(warnings),
    titled('Notes and settings', bullets([...notes, ...settings.map(([name, value]) => `${name}: ${value}`)]), true),
  ]);
}
