/** Which row of a baseline each judged row is held against. */
import type { RowId } from '../../report/comparison.js';
import { rowKey, rowsOf, type Side, type Sides, scorerOf } from '../compare/sides.js';
import { CLEAN, coveredBy, isDefended, type Trial, WORST_CASE } from '../records.js';
import { defaultMetric, isHarmMetric } from './metric.js';

/** A row of this run, and the baseline's that it is held against. */
export interface Match {
  readonly before: RowId;
  readonly after: RowId;
  readonly metric: string;
}

/** A row that the baseline lacks. A worst case is never one, since its attacks are judged one by one. */
export type Unmatched = Omit<Match, 'before'>;

export function sameAttack(a: Trial, b: Trial): boolean {
  const sameSteps = a.attack === WORST_CASE || a.steps === b.steps;
  return a.attack === b.attack && a.epsilon === b.epsilon && a.patchSize === b.patchSize && sameSteps;
}

export function namedDefenses({ results }: Side): readonly string[] {
  return results.config.defenses;
}

/** Where each run stands for one deployed defence, or none, a change of defence is the thing to judge. */
function counterpart(row: RowId, a: Side, defenses: readonly string[]): RowId | undefined {
  const earlier = namedDefenses(a);
  const isSwapped = earlier.length === 1 && defenses.length === 1 && earlier[0] !== defenses[0];
  if (!isSwapped || !defenses.includes(row.defense)) return rowsOf(a).find((other) => rowKey(other) === rowKey(row));
  const alike = rowsOf(a).filter((other) => other.defense === earlier[0] && sameAttack(other, row));
  // With no defence, the attacker knows all there is to know.
  const knows = row.adaptive || !isDefended(row);
  return alike.find(({ adaptive }) => adaptive === knows) ?? alike.find(({ adaptive }) => !adaptive);
}

/** A worst case over more attacks is worse for that alone. */
function coversMore({ before, after }: Match, { a, b }: Sides): boolean {
  if (after.attack !== WORST_CASE) return false;
  const earlier = a.trials.filter(coveredBy(before));
  return b.trials.filter(coveredBy(after)).some((trial) => !earlier.some((other) => sameAttack(other, trial)));
}

export function matchRows(
  sides: Sides,
  metric: string,
  defenses: readonly string[],
): { matches: Match[]; alone: Unmatched[] } {
  const { a, b } = sides;
  const judged = b.results.rows.filter(
    (row, place) => place === 0 || (!row.beyondBudget && defenses.includes(row.defense)),
  );
  const matches: Match[] = [];
  const alone: Unmatched[] = [];
  for (const after of judged) {
    const has = (name: string): boolean => scorerOf(after, b).measures.some((measure) => measure.name === name);
    // A harm means nothing on a clean row, which must still not get worse.
    const own = after.attack === CLEAN.attack && isHarmMetric(metric) ? defaultMetric(b.ks) : metric;
    if (!has(own)) continue;
    const before = counterpart(after, a, defenses);
    if (before && !coversMore({ before, after, metric: own }, sides)) matches.push({ before, after, metric: own });
    else if (after.attack !== WORST_CASE) alone.push({ after, metric: own });
  }
  return { matches, alone };
}
