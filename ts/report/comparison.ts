import type { Difference } from '../metrics/statistics.js';
import {
  type Block,
  type Cell,
  type Document,
  list,
  only,
  paragraph,
  type Table,
  tight,
  ungrouped,
} from './document.js';
import { decimal, interval, listed, marginText, NO_FIGURE, percent, queryCount, signedPoints } from './format.js';
import { toMarkdown } from './render/markdown.js';
import { toTerminal } from './render/terminal.js';
import { isClean, rowName, settingOf } from './rows.js';
import type { Row } from './types.js';

export type RowId = Pick<
  Row,
  'attack' | 'defense' | 'adaptive' | 'epsilon' | 'patchSize' | 'textArea' | 'steps' | 'reach'
>;

export interface MetricChange extends Difference {
  /** Those that could be scored in both runs. `a` and `b` are means over these alone. */
  readonly queries: number;
  /** For whoever runs the system. `within`: the interval holds 0. */
  readonly change: 'better' | 'worse' | 'within';
}

export interface RowChange extends RowId {
  /** Keyed as in a run's rows. `null`: no query could be scored in both runs. */
  readonly metrics: Readonly<Record<string, MetricChange | null>>;
}

/** In levels. A median is `null` where it lies above every margin found. */
export interface MarginChange extends Pick<MetricChange, 'queries' | 'change'> {
  /** The medians over the queries that have a margin in both runs. */
  readonly a: number | null;
  readonly b: number | null;
  /** Of a query's margin in B to that in A, on the whole, with its paired 95% interval. `null`: without bound. */
  readonly ratio: number | null;
  readonly low: number | null;
  readonly high: number | null;
}

export interface SettingChange {
  readonly name: string;
  readonly a: string;
  readonly b: string;
}

export interface Comparison {
  /** What got better or worse beyond its interval, and what did not. */
  readonly finding: string;
  /** The folders, as absolute paths. */
  readonly a: string;
  readonly b: string;
  /** Only the `paired` are compared. The `altered` have one id in both runs, but another image or question. */
  readonly queries: {
    readonly paired: number;
    readonly onlyInA: number;
    readonly onlyInB: number;
    readonly altered: number;
  };
  readonly settings: readonly SettingChange[];
  /** Those that both runs have, the clean row first. */
  readonly rows: readonly RowChange[];
  /** Absent unless both runs have margins, at one K. */
  readonly margin?: MarginChange | undefined;
  readonly onlyInA: readonly RowId[];
  readonly onlyInB: readonly RowId[];
  readonly warnings: readonly string[];
}

/** The sentence names this many of each kind of change, the largest first. */
const MOST_NAMED = 3;
/** One interval in 20 misses by chance, so from about here a lone change may be one of those. */
const MANY_FIGURES = 10;

const KEY =
  'B − A is in percentage points, with a paired 95% interval. Better and worse are for whoever runs the system.';

function rowLabel(row: RowId): string {
  return isClean(row) ? rowName(row) : `${rowName(row)} at ${settingOf(row)}`;
}

/** As in "the median margin went from 0.2 to 0.1 levels (…)". */
export function marginMovement({ a, b, ratio, low, high, queries }: MarginChange): string {
  const times = (value: number | null): string => value?.toFixed(2) ?? '∞';
  const median = (value: number | null): string => `${marginText(value)}${value === null ? '' : ' levels'}`;
  return `the median margin went from ${median(a)} to ${median(b)} (query by query ${times(ratio)} times as large, paired 95% interval [${times(low)}, ${times(high)}], on ${queryCount(queries)})`;
}

export function findingOf(rows: readonly RowChange[], paired: number, margin?: MarginChange): string {
  if (!margin) return findingInRows(rows, paired);
  const verdict = { worse: 'is easier', better: 'is harder', within: 'is not shown to be easier or harder' };
  return `B ${verdict[margin.change]} to mislead: ${marginMovement(margin)}. In the rows: ${findingInRows(rows, paired)}`;
}

function findingInRows(rows: readonly RowChange[], paired: number): string {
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

function pairingOf({ queries: { paired, onlyInA, onlyInB, altered } }: Comparison): string {
  const left = [
    onlyInA > 0 && `${decimal(onlyInA)} only in A`,
    onlyInB > 0 && `${decimal(onlyInB)} only in B`,
    altered > 0 && `${decimal(altered)} whose image or question differs`,
  ].filter((part) => part !== false);
  return `Compared: ${queryCount(paired)}. Left out: ${listed(left) || 'none'}.`;
}

function changeCells(metric: MetricChange | null, paired: number): Cell[] {
  if (!metric) return [NO_FIGURE, NO_FIGURE, NO_FIGURE, 'not scored'].map((text) => ({ text }));
  const { a, b, difference, low, high, change, queries } = metric;
  return [
    { text: percent(a) },
    { text: percent(b) },
    { text: signedPoints(difference), note: interval(low, high) },
    { text: change === 'within' ? '' : change, note: queries < paired ? `(${queryCount(queries)})` : '' },
  ];
}

/** A table for each metric. A comment folds those in which nothing moved, except the first. */
function changeTables({ rows, queries }: Comparison): Table[] {
  return [...new Set(rows.flatMap(({ metrics }) => Object.keys(metrics)))].map((key, place) => {
    const having = rows.filter(({ metrics }) => key in metrics);
    const lines = having.map((row) => [
      { text: rowName(row), note: settingOf(row) },
      ...changeCells(row.metrics[key] ?? null, queries.paired),
    ]);
    const moved = having.some(({ metrics }) => (metrics[key]?.change ?? 'within') !== 'within');
    return {
      kind: 'table',
      title: key,
      titledIn: ['markdown'],
      folded: place > 0 && !moved ? true : undefined,
      columns: [key, 'A', 'B', 'B − A', ''].map((title) => ({ title })),
      groups: ungrouped(lines),
    };
  });
}

function comparisonDocument(comparison: Comparison): Document {
  const { a, b, finding, settings, onlyInA, onlyInB, warnings } = comparison;
  const [runs, pairing] = [[`A: ${a}`, `B: ${b}`], pairingOf(comparison)];
  const appendix = (title: string, items: readonly string[]): Block => ({ kind: 'list', title, items, folded: true });
  return {
    name: 'compare',
    header: [
      only('markdown', paragraph(finding), list([...runs, pairing]), {
        kind: 'list',
        title: 'Warnings',
        items: warnings,
      }),
      only('terminal', tight({ kind: 'lines', items: runs }, paragraph(pairing, 'aside'))),
    ],
    body: [
      changeTables(comparison),
      paragraph(KEY, 'footnote'),
      appendix(
        'Settings that differ',
        settings.map((setting) => `${setting.name}: ${setting.a} → ${setting.b}`),
      ),
      appendix('Rows only in A', onlyInA.map(rowLabel)),
      appendix('Rows only in B', onlyInB.map(rowLabel)),
      // There the finding comes last, where the tables cannot scroll it away.
      only('terminal', paragraph(finding), { kind: 'warnings', items: warnings }),
    ],
  };
}

/** For a terminal. */
export function renderComparison(comparison: Comparison): string {
  return toTerminal(comparisonDocument(comparison));
}

/** As a pull-request comment. */
export function renderComparisonMarkdown(comparison: Comparison): string {
  return toMarkdown(comparisonDocument(comparison));
}
