/** An audit of one entry as a pull-request comment. */
import { counted } from '../format.js';
import { gatesOf } from '../gates.js';
import { bullets, comment, paragraph, table, titled } from '../markdown/blocks.js';
import { inert } from '../markdown/text.js';
import { decideOnEntry, findingOf, openingOf } from './decide.js';
import { defenseRanking } from './defenses.js';
import { RESULTS_KEY, resultGrids } from './rows.js';
import type { CatalogueReport } from './types.js';

export function renderCatalogueMarkdown(report: CatalogueReport): string {
  const { warnings, settings, notes, ks } = report;
  const gates = gatesOf(report);
  const verdicts = gates.map(({ name, verdict }) => `${name} ${verdict}`).join(', ');
  const decision = decideOnEntry(report);
  const ranking = defenseRanking(report, decision.defenses);
  return comment([
    { lines: [`### ragproof audit of an entry${verdicts && `: ${verdicts}`}`] },
    { lines: [`**${inert(findingOf(report))}**`] },
    ...gates.map(({ flag, verdict, reason }) => paragraph(`${flag} ${verdict}. ${reason}`)),
    { lines: openingOf(decision).map(([label, text]) => `- **${label}:** ${inert(text)}`) },
    ...(ranking ? [paragraph(ranking.key), table(ranking.grid)] : []),
    { lines: [`**Do first:** ${inert(decision.first)}`] },
    ...resultGrids(report).map((grid, place) => titled(`Results in the top ${ks[place]}`, table(grid))),
    { lines: [`<sub>${inert(RESULTS_KEY)}</sub>`] },
    titled(`${counted(warnings.length, 'reason')} to doubt these figures`, bullets(warnings), warnings.length > 5),
    titled('Notes and settings', bullets([...notes, ...settings.map(([name, value]) => `${name}: ${value}`)]), true),
  ]);
}
