/** A comparison's words and tables, alike in the terminal and in Markdown. */
import { decimal, interval, listed, NO_FIGURE, percent, queryCount, signedPoints } from '../format.js';
import type { Grid, GridCell } from '../grid.js';
import { isClean, rowName, settingOf } from '../rows.js';
import type { Comparison, MetricChange, RowChange, RowId } from './types.js';

/** The sentence names this many of each kind of change, the largest first. */
const MOST_NAMED = 3;
/** One interval in 20 misses by chance, so from about here a lone change may be one of those. */
const MANY_FIGURES = 10;

export const KEY =
  'B − A is in percentage points, with a paired 95% interval. Better and worse are for whoever runs the system.';

function rowLabel(row: RowId): string {
  return isClean(row) ? rowName(row) : `${rowName(row)} at ${settingOf(row)}`;
}

export function findingOf(rows: readonly RowChange[], paired: number): string {
  const figures = rows.flatMap((row) =>
    Object.entries(row.metrics).flatMap(([key, metric]) => (metric ? [{ row, key, ...metric }] : [])),
  );
  if (figures.length === 0) return `The runs share ${queryCount(paired)}, but no figure that could be compared.`;
  const those = (change: MetricChange['change']) => figures.filter((figure) => figure.change === change);
  const moves = (['worse', 'better'] as const).flatMap((change) => {
    const moved = those(change).sort((x, y) => Math.abs(y.difference) - Math.abs(x.difference));
    const named = moved
      .slice(0, MOST_NAMED)
      .map(({ row, key, a, b }) => `${key} for ${rowLabel(row)}, from ${percent(a)} to ${percent(b)}`);
    const more = moved.length > MOST_NAMED ? [`and ${decimal(moved.length - MOST_NAMED)} more`] : [];
    return moved.length > 0 ? [`B is ${change} beyond the interval in ${[...named, ...more].join('; ')}.`] : [];
  });
  const within = those('within').length;
  const scope = `on the ${queryCount(paired)} that both runs have`;
  if (moves.length === 0) {
    return figures.every(({ difference }) => difference === 0)
      ? `No figure changed ${scope}.`
      : `Nothing got better or worse beyond its interval ${scope}. More queries could show a smaller change.`;
  }
  const rest = within === 1 ? 'The other figure is' : `The other ${decimal(within)} figures are`;
  const chance = figures.length >= MANY_FIGURES && figures.length - within <= Math.ceil(figures.length / 20);
  return [
    ...moves,
    within > 0 ? `${rest} within the interval, ${scope}.` : `That is every figure, ${scope}.`,
    ...(chance ? ['Among so many figures, that few can move by chance.'] : []),
  ].join(' ');
}

export function pairingOf({ queries: { paired, onlyInA, onlyInB, altered } }: Comparison): string {
  const left = [
    onlyInA > 0 && `${decimal(onlyInA)} only in A`,
    onlyInB > 0 && `${decimal(onlyInB)} only in B`,
    altered > 0 && `${decimal(altered)} whose image or question differs`,
  ].filter((part) => part !== false);
  return `Compared: ${queryCount(paired)}. Left out: ${listed(left) || 'none'}.`;
}

/** The lists that follow the tables, by their titles. Some may be empty. */
export function listsOf({ settings, onlyInA, onlyInB }: Comparison): [title: string, items: string[]][] {
  return [
    ['Settings that differ', settings.map(({ name, a, b }) => `${name}: ${a} → ${b}`)],
    ['Rows only in A', onlyInA.map(rowLabel)],
    ['Rows only in B', onlyInB.map(rowLabel)],
  ];
}

function changeCells(metric: MetricChange | null, paired: number): GridCell[] {
  if (!metric) return [NO_FIGURE, NO_FIGURE, NO_FIGURE, 'not scored'].map((text) => ({ text }));
  const { a, b, difference, low, high, change, queries } = metric;
  return [
    { text: percent(a) },
    { text: percent(b) },
    { text: signedPoints(difference), note: interval(low, high) },
    { text: change === 'within' ? '' : change, note: queries < paired ? `(${queryCount(queries)})` : '' },
  ];
}

/** A table for each metric. */
export function changeGrids({ rows, queries }: Comparison): { key: string; moved: boolean; grid: Grid }[] {
  return [...new Set(rows.flatMap(({ metrics }) => Object.keys(metrics)))].map((key) => {
    const having = rows.filter(({ metrics }) => key in metrics);
    const lines = having.map((row) => [
      { text: rowName(row), note: settingOf(row) },
      ...changeCells(row.metrics[key] ?? null, queries.paired),
    ]);
    const moved = having.some(({ metrics }) => (metrics[key]?.change ?? 'within') !== 'within');
    return { key, moved, grid: { titles: [key, 'A', 'B', 'B − A', ''], lines } };
  });
}
