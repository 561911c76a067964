/** Which curves an audit's rows allow, and how they are shared out among charts. */

import { isVisible, sameBound } from '../../attacks/bounds.js';
import { at, chunks } from '../../base/arrays.js';
import { type Block, type LineChart, type Look, type Point, paragraph, section } from '../document.js';
import { boundText, counted, distinctBounds, listed, reachOf, reachText } from '../format.js';
import { type Measure, recall } from '../measures.js';
import {
  distinct,
  isAttempt,
  isClean,
  isControl,
  isMeasured,
  isWorstCase,
  leadScore,
  metricOf,
  rowName,
} from '../rows.js';
import type { AttackFacts, Row, Summary } from '../types.js';

/** More bands than these, and the control's, cannot be told apart in one chart. */
const MOST_ATTACKS = 3;

interface Series {
  readonly name: string;
  /** It is the same in every chart. */
  readonly look: Look;
  /** Ascending along the axis. */
  readonly rows: readonly Row[];
}

interface SweepPanel {
  /** The setting that is held still, as in "50 steps". Empty if there is none. */
  readonly held: string;
  readonly series: readonly Series[];
}

interface Sweep {
  readonly axis: 'epsilon' | 'steps';
  /** Each value tried on that axis, ascending. All panels share them. */
  readonly values: readonly number[];
  /** The attacker's largest ε, where the axis goes beyond it. */
  readonly budget?: number | undefined;
  readonly panels: readonly SweepPanel[];
}

export function sweepsOf(summary: Pick<Summary, 'rows' | 'attacks'>): Sweep[] {
  const rows = summary.rows.filter((row) => !isClean(row) && !isWorstCase(row));
  const attacks = families(
    rows.filter((row) => !isControl(summary, row)),
    summary.attacks,
  );
  const controls = byName(rows.filter((row) => isControl(summary, row)));
  const noise = controls.map((series): Series => ({ ...series, look: 'control' }));
  const hasEpsilon = (row: Row): boolean => !isVisible(row);
  const faint = attacks.map((family) => narrowed(family, hasEpsilon)).filter((family) => family.length > 0);
  return [epsilonSweep(rows.filter(hasEpsilon), faint, noise), stepSweep(rows, attacks)].filter(
    ({ values }) => values.length > 1,
  );
}

function epsilonSweep(rows: readonly Row[], attacks: readonly Series[][], noise: readonly Series[]): Sweep {
  const epsilons = distinct(rows.filter(isAttempt).map((row) => row.epsilon));
  const panels = attacks.flatMap((family) => {
    const counts = stepCounts(family.flatMap((series) => series.rows));
    // With one ε the attacks are points beside the noise, and the charts against steps have the rest.
    return (epsilons.length > 1 ? counts : counts.slice(-1)).map((steps) => ({
      held: steps > 0 ? counted(steps, 'step') : '',
      series: [...narrowed(family, (row) => row.steps === steps || row.steps === 0), ...noise],
    }));
  });
  return {
    axis: 'epsilon',
    values: distinct(rows.map(reachOf)),
    budget: rows.some((row) => row.beyondBudget) ? epsilons.at(-1) : undefined,
    panels: panels.length > 0 ? panels : [{ held: '', series: noise }],
  };
}

function stepSweep(rows: readonly Row[], attacks: readonly Series[][]): Sweep {
  const panels = attacks.flatMap((family) =>
    distinctBounds(rows).map((bound) => ({
      held: boundText(bound),
      series: narrowed(family, (row) => sameBound(row, bound) && row.steps > 0),
    })),
  );
  return { axis: 'steps', values: stepCounts(rows), panels: panels.filter(({ series }) => series.length > 0) };
}

/** Those of the attacks that take steps, or just 0 if none does. */
function stepCounts(rows: readonly Row[]): number[] {
  const counts = distinct(rows.map((row) => row.steps)).filter((steps) => steps > 0);
  return counts.length > 0 ? counts : [0];
}

function narrowed(family: readonly Series[], keep: (row: Row) => boolean): Series[] {
  return family.map((series) => ({ ...series, rows: series.rows.filter(keep) })).filter(({ rows }) => rows.length > 0);
}

function byName(rows: readonly Row[]): Omit<Series, 'look'>[] {
  const ascending = rows.toSorted((a, b) => a.epsilon - b.epsilon || a.steps - b.steps);
  return [...new Set(rows.map(rowName))].map((name) => ({
    name,
    rows: ascending.filter((row) => rowName(row) === name),
  }));
}

/** The attacks that share a chart: all if they are few, else each family, those with steps, and those without. */
function families(rows: readonly Row[], attacks: readonly AttackFacts[]): Series[][] {
  // The single stages come before the attack that runs them all.
  const members = attacks
    .filter(({ family }) => family !== undefined)
    .sort((a, b) => (a.stages ?? 1) - (b.stages ?? 1) || a.name.localeCompare(b.name, 'en'));
  const rowsOf = ({ name }: AttackFacts): Row[] => rows.filter((row) => row.attack === name);
  const related = [...new Set(members.map(({ family }) => family))].map((name) =>
    byName(members.filter(({ family }) => family === name).flatMap(rowsOf)),
  );
  const others = byName(rows.filter((row) => !members.some(({ name }) => name === row.attack)));
  const takesSteps = (series: Omit<Series, 'look'>) => series.rows.some((row) => row.steps > 0);
  const stepped = others.filter(takesSteps);
  const fixed = others.filter((series) => !takesSteps(series));
  const ordered = [...related.flat(), ...stepped, ...fixed];
  const kinds = ordered.length <= MOST_ATTACKS ? [ordered] : [...related, stepped, fixed];
  return kinds
    .flatMap((kind) => chunks(kind, MOST_ATTACKS))
    .map((family) => family.map((series) => ({ ...series, look: ordered.indexOf(series) })));
}

/** Beyond this many charts, only the first set starts unfolded. */
const MOST_OPEN = 12;

const AXES = {
  epsilon: { name: 'ε', title: 'ε, in levels' },
  steps: { name: 'steps', title: 'steps' },
};

/** Recall and the answers' score against ε and against steps. Nothing if neither varies. */
export function curvesSection(summary: Summary): Block | false {
  const { rows, ks } = summary;
  const measures = [recall(at(ks, 0)), leadScore(rows)].filter((measure) => isMeasured(rows, measure));
  const sets = sweepsOf(summary).flatMap((sweep) =>
    // Lone charts of the two measures sit side by side. Small multiples get a set for each measure.
    (sweep.panels.length === 1 ? [measures] : measures.map((measure) => [measure])).map((shown) => ({ sweep, shown })),
  );
  const count = sets.flatMap(({ sweep, shown }) => shown.flatMap(() => sweep.panels)).length;
  if (count === 0) return false;
  return section(
    { id: 'curves', title: 'Harm against effort', link: 'Curves' },
    paragraph(
      `Lower is more harm. Bands and whiskers are 95% intervals, and points are nudged sideways so that none hides another. ${stagesSentence(summary)}The tables hold the same figures.`,
      'aside',
    ),
    sets.map(({ sweep, shown }, index): Block => {
      const title = `${shown.map((measure) => measure.title).join(' and ')} against ${AXES[sweep.axis].name}`;
      const charts = shown.flatMap((measure) => lineCharts(sweep, measure, rows));
      return { kind: 'fold', title, open: index === 0 || count <= MOST_OPEN, blocks: [{ kind: 'charts', charts }] };
    }),
  );
}

function stagesSentence({ attacks }: Summary): string {
  const staged = attacks.flatMap(({ name, stages = 1 }) =>
    stages > 1 ? `${name} has ${stages === 2 ? 'two' : stages}` : [],
  );
  return staged.length > 0 ? `Steps are those of one stage, and ${listed(staged)}. ` : '';
}

function stepsLabel(row: Row): string {
  return `${counted(row.steps, 'step')}${row.reach === undefined ? '' : `, reaching ${reachText(row)}`}`;
}

/** `rows` are all the audit's, the clean one first: charts of one measure share their vertical scale. */
function lineCharts({ axis, values, budget, panels }: Sweep, measure: Measure, rows: readonly Row[]): LineChart[] {
  const top = Math.max(0.1, ...rows.map((row) => metricOf(row, measure).high ?? 0));
  const point = (row: Row): Point => ({
    ...metricOf(row, measure),
    ...(axis === 'epsilon' ? { x: reachOf(row), label: reachText(row) } : { x: row.steps, label: stepsLabel(row) }),
  });
  return panels.map(({ held, series }) => ({
    kind: 'line',
    title: measure.title,
    held,
    axis: { ...AXES[axis], values, budget },
    top,
    clean: metricOf(at(rows, 0), measure).value,
    series: series.map(({ name, look, rows }) => ({ name, look, points: rows.map(point) })),
  }));
}
