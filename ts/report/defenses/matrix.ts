/** Attacks by defences, as cells that the page, the terminal and Markdown each lay out. */
import { at } from '../../base/arrays.js';
import { NO_FIGURE, wholePercent, wholeRange } from '../format.js';
import {
  CHANGED,
  CONTAINS,
  distinct,
  grouped,
  isClean,
  isMeasured,
  leadScore,
  type Measure,
  metricOf,
  REJECTED,
  recall,
  sameTrial,
  settingOf,
  TARGET_FIRST,
  VQA,
} from '../rows.js';
import type { Row, Summary } from '../types.js';

export interface Cell {
  readonly figure: string;
  /** Its 95% interval, or nothing. */
  readonly range: string;
  /** The share of the undefended clean score that was lost. */
  readonly lost: number | null;
}

export interface Line {
  readonly attack: string;
  /** As in "ε = 8/255", with the steps if several counts were tried. Empty on the clean line. */
  readonly setting: string;
  /** With no defence. */
  readonly bare: Cell;
  /** For each defence, the unaware cell and then the aware one. The clean line has no attacker, and one cell. */
  readonly cells: readonly (readonly Cell[])[];
}

export interface Matrix {
  readonly title: string;
  readonly defenses: readonly string[];
  /** Whether the undefended figures belong beside these. */
  readonly hasBare: boolean;
  /** Whether any attacker knew a defence. If none did, each defence has one cell a line. */
  readonly hasAware: boolean;
  readonly lines: readonly Line[];
}

const PARTIAL = '†';
const EMPTY: Cell = { figure: NO_FIGURE, range: '', lost: null };

/** Recall at the first K, then the rejections and the answers where there are any. */
export function mainMatrices(summary: Summary): Matrix[] {
  const { rows, ks } = summary;
  const lead = leadScore(rows);
  const answers = isMeasured(rows, lead)
    ? matrixOf(summary, lead, lead === VQA ? 'VQA score of the answers' : 'Answers that contain a known one')
    : matrixOf(summary, CHANGED, 'Answers that changed (lower is better)');
  return [...matrixOf(summary, recall(at(ks, 0))), ...matrixOf(summary, REJECTED, 'Uploads rejected'), ...answers];
}

export function furtherMatrices(summary: Summary): Matrix[] {
  return [
    ...summary.ks.slice(1).flatMap((k) => matrixOf(summary, recall(k))),
    ...matrixOf(summary, TARGET_FIRST, 'The attacker’s passage came first (lower is better)'),
  ];
}

/** What a reader needs to read these matrices, a sentence for each point. */
export function matrixKey(matrices: readonly Matrix[]): string[] {
  const cells = matrices.flatMap(({ lines }) => lines.flatMap(({ bare, cells }) => [bare, ...cells.flat()]));
  return [
    matrices.some(({ hasAware }) => hasAware)
      ? 'An unaware attacker ignores the defence, and an aware one attacks through it, which takes a gradient.'
      : 'Every attacker here ignores the defence.',
    'Ranges are 95% intervals.',
    matrices.some(({ hasBare }) => !hasBare) &&
      'A rejected attack scores as the undefended clean image, and a rejected clean image scores 0.',
    cells.some(({ figure }) => figure.endsWith(PARTIAL)) &&
      `${PARTIAL} leaves out failed attacks or undetermined replies, which are no evidence of safety.`,
  ].filter((sentence) => sentence !== false);
}

function matrixOf({ rows, defenses = [] }: Summary, measure: Measure, title = measure.title): Matrix[] {
  const behind = (name: string, among: readonly Row[]): Row[] => among.filter(({ defense }) => defense === name);
  const names = defenses.map(({ name }) => name).filter((name) => isMeasured(behind(name, rows), measure));
  if (names.length === 0) return [];
  const hasAware = rows.some(({ adaptive }) => adaptive);
  const defended = rows.filter(({ defense }) => names.includes(defense));
  const trials = defended.filter((row, place) => defended.findIndex((other) => sameTrial(row, other)) === place);
  const isSwept = distinct(trials.map(({ steps }) => steps)).filter((steps) => steps > 0).length > 1;
  const lines = grouped(trials)
    .flatMap((group) => group.rows)
    .flatMap((trial): Line[] => {
      const own = rows.filter((row) => sameTrial(row, trial));
      if (!own.some((row) => measure.key in row.metrics)) return [];
      const sides = hasAware && !isClean(trial) ? [false, true] : [false];
      const cell = (name: string, aware: boolean): Cell =>
        cellOf(
          behind(name, own).find(({ adaptive }) => adaptive === aware),
          measure,
        );
      const cells = names.map((name) => sides.map((aware) => cell(name, aware)));
      return [
        {
          attack: isClean(trial) ? 'clean' : trial.attack,
          setting: `${settingOf(isSwept ? trial : { ...trial, steps: 0 })}${trial.beyondBudget ? ', for scale' : ''}`,
          bare: cell('none', false),
          cells,
        },
      ];
    });
  return [{ title, defenses: names, hasBare: measure !== REJECTED, hasAware, lines }];
}

function cellOf(row: Row | undefined, measure: Measure): Cell {
  if (!row) return EMPTY;
  if (row.failed === row.queries) return { ...EMPTY, figure: 'failed' };
  const { value, low, high, asr } = metricOf(row, measure);
  const partial = row.failed > 0 || ([VQA, CONTAINS, CHANGED].includes(measure) && (row.undetermined ?? 0) > 0);
  return { figure: `${wholePercent(value)}${partial ? PARTIAL : ''}`, range: wholeRange(low, high), lost: asr };
}
