/** The defences, by the captured queries that each wins back and the honest entries that it loses. */
import { at } from '../../base/arrays.js';
import { isWorthIt, rankDefenses, rankingGrid } from '../decision/ranking.js';
import type { RankedDefense } from '../decision/types.js';
import type { Ranking } from '../decision/views.js';
import { milliseconds, NO_FIGURE } from '../format.js';
import type { GridCell } from '../grid.js';
import { metricOf, recall } from '../rows.js';
import type { Summary } from '../types.js';
import { spared } from './rows.js';
import type { CatalogueSummary, DefenseCost } from './types.js';

/** The queries that are spared are here what recall is to an audit of queries, and are judged by the same rules. */
function asRecall(summary: CatalogueSummary): Summary {
  const k = at(summary.ks, 0);
  const rows = summary.rows.map((row) => ({ ...row, metrics: { [recall(k).key]: metricOf(row, spared(k)) } }));
  return { ...summary, rows };
}

function costOf({ catalogue }: CatalogueSummary, name: string): DefenseCost | undefined {
  return catalogue.costs.find((cost) => cost.name === name && cost.entries > 0);
}

export function isWorthAdding(defense: RankedDefense): boolean {
  return defense.gains.some((gain) => isWorthIt(gain, defense));
}

/** The best first. `cleanCost` is the share of honest entries that are lost. */
export function rankOnEntry(summary: CatalogueSummary): RankedDefense[] {
  const gainOf = ({ gains }: RankedDefense): number => Math.max(-2, ...gains.flatMap(({ gain }) => gain ?? []));
  return rankDefenses(asRecall(summary))
    .map((defense) => {
      const cost = costOf(summary, defense.name);
      return { ...defense, cleanCost: cost ? cost.lost / cost.entries : null };
    })
    .sort(
      (a, b) =>
        Number(isWorthAdding(b)) - Number(isWorthAdding(a)) ||
        gainOf(b) - gainOf(a) ||
        (a.cleanCost ?? 0) - (b.cleanCost ?? 0),
    );
}

function costCell(cost: DefenseCost | undefined): GridCell {
  if (!cost) return { text: NO_FIGURE, note: 'not measured' };
  return { text: `${cost.lost} of ${cost.entries}`, note: cost.rejected > 0 ? `${cost.rejected} rejected` : undefined };
}

export function defenseRanking(summary: CatalogueSummary, ranked: readonly RankedDefense[]): Ranking | undefined {
  if (ranked.length === 0) return undefined;
  const kinds = at(ranked, 0).gains.map(({ against }) => against);
  const { lines } = rankingGrid(asRecall(summary), ranked).grid;
  const gain = 'Gain is the share of queries won back from the worst attack, aware ones included, in points. ';
  return {
    grid: {
      titles: [
        'defence',
        ...kinds.map((kind) => (kinds.length > 1 ? `gain, ${kind}` : 'gain')),
        'honest entries lost',
        'time added',
      ],
      lines: ranked.map((defense, place) => [
        ...at(lines, place).slice(0, 1 + defense.gains.length),
        costCell(costOf(summary, defense.name)),
        { text: milliseconds(defense.milliseconds) },
      ]),
    },
    key: `${kinds.length > 0 ? gain : ''}An honest entry is lost if it is rejected, or falls out of the top ${summary.ks[0]} of a query that had found it.`,
  };
}
