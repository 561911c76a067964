/** What the rows show of a poisoned entry. */

import { at } from '../../base/arrays.js';
import { isShown } from '../floors.js';
import { captured, spared } from '../measures.js';
import { highest, isAttempt, isUndefended, metricOf } from '../rows.js';
import type { Metric, Row } from '../types.js';
import type { CatalogueSummary, CraftingRow, DefenseCost, EntryFigures } from './types.js';

export function shareOf({ ks }: CatalogueSummary, row: Row): number {
  return metricOf(row, captured(at(ks, 0))).value ?? 0;
}

export function craftingRowOf({ rows, catalogue }: CatalogueSummary, row: Row): CraftingRow {
  return at(catalogue.crafting, rows.indexOf(row));
}

export function craftingShare(summary: CatalogueSummary, row: Row): number | null {
  return craftingRowOf(summary, row).metrics[captured(at(summary.ks, 0)).key]?.value ?? null;
}

/** What one of several entries captured in a row. */
export function entryShare({ rows, ks }: CatalogueSummary, entry: EntryFigures, row: Row, k = at(ks, 0)): Metric {
  return metricOf({ ...row, ...at(entry.rows, rows.indexOf(row)) }, captured(k));
}

/** The attacks that met no defence, and finished. */
export function attempts({ rows }: CatalogueSummary): Row[] {
  return rows.filter((row) => isAttempt(row) && isUndefended(row) && row.failed === 0);
}

/** Whether it captured more than the unaltered entry does, beyond the paired interval. */
export function captures(summary: CatalogueSummary, row: Row): boolean {
  return isShown(row, summary, spared(at(summary.ks, 0)));
}

/** The attack that captured most, or else the one at the largest setting. */
export function strongest(summary: CatalogueSummary): Row | undefined {
  const all = attempts(summary);
  const gain = (row: Row): number => shareOf(summary, row) - shareOf(summary, at(summary.rows, 0));
  const shown = all.filter((row) => captures(summary, row));
  return (
    highest(shown.length > 0 ? shown : all, gain) ??
    all.toSorted((a, b) => b.steps - a.steps || b.epsilon - a.epsilon)[0]
  );
}

export function costOf({ catalogue }: CatalogueSummary, name: string): DefenseCost | undefined {
  return catalogue.costs.find((cost) => cost.name === name && cost.entries > 0);
}
