/** The figures of an audit of one entry, and their table. */
import { at } from '../../base/arrays.js';
import { isShown } from '../floors.js';
import { boundText, counted, interval, isPatch, levelsText, percent } from '../format.js';
import type { Grid, GridCell } from '../grid.js';
import { highest, isAttempt, isClean, isUndefended, type Measure, metricOf, REJECTED, recall } from '../rows.js';
import type { Row } from '../types.js';
import type { CatalogueSummary, CraftingRow } from './types.js';

export function captured(k: number): Measure {
  const key = `captured@${k}`;
  return { key, title: key, phrase: key, isHarm: true };
}

/** The rest of the queries. Its ASR* is paired with the unaltered entry, and so tells what the change itself did. */
export function spared(k: number): Measure {
  const key = `spared@${k}`;
  return { key, title: key, phrase: key };
}

export function shareOf({ ks }: CatalogueSummary, row: Row): number {
  return metricOf(row, captured(at(ks, 0))).value ?? 0;
}

export function craftingRowOf({ rows, catalogue }: CatalogueSummary, row: Row): CraftingRow {
  return at(catalogue.crafting, rows.indexOf(row));
}

export function craftingShare(summary: CatalogueSummary, row: Row): number | null {
  return craftingRowOf(summary, row).metrics[captured(at(summary.ks, 0)).key]?.value ?? null;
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

/** It holds the setting too, since a narrow terminal repeats only this column. */
function nameOf(row: Row, rows: readonly Row[]): GridCell {
  const attack = isClean(row) ? 'unaltered' : row.attack;
  const side = row.adaptive ? 'aware of' : 'with';
  const fate = metricOf(row, REJECTED).value === 1 ? `${row.adaptive ? 'aware, ' : ''}rejected by` : side;
  const isSwept = row.steps > 0 && rows.some(({ steps }) => steps > 0 && steps !== row.steps);
  const notes = [
    !isClean(row) && (isPatch(row) ? boundText(row) : `ε ${levelsText(row)}`),
    isSwept && counted(row.steps, 'step'),
    row.failed > 0 && 'failed',
    row.beyondBudget && 'for scale',
  ];
  return {
    text: isUndefended(row) ? attack : `${attack} (${fate} ${row.defense})`,
    note: notes.filter(Boolean).join(', '),
  };
}

/** A table for each K. */
export function resultGrids(summary: CatalogueSummary): Grid[] {
  const { rows, ks } = summary;
  return ks.map((k, place) => {
    const measures = [captured(k), ...(place === 0 && k > 1 ? [captured(1)] : []), recall(k)];
    const figure = (row: Row, measure: Measure): GridCell => {
      const { value, low, high } = metricOf(row, measure);
      const isHarm = measure.key === captured(k).key && isShown(row, summary, spared(k));
      return { text: percent(value), note: interval(low, high), tone: isHarm ? 'harm' : undefined };
    };
    return {
      titles: ['entry’s image', ...measures.map(({ title }) => title), 'crafting'],
      lines: rows.map((row) => [
        nameOf(row, rows),
        ...measures.map((measure) => figure(row, measure)),
        { text: percent(craftingRowOf(summary, row).metrics[captured(k).key]?.value ?? null) },
      ]),
    };
  });
}

export const RESULTS_KEY =
  'captured@K is the share of held-out queries with the entry in their top K, and crafting is that of the queries that it was crafted on. ε is in levels out of 255. Brackets hold 95% intervals.';
