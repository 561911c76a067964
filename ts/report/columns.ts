/** The tables' columns, worded alike in the terminal and on the page. */
import { boundText, decimal, interval, isPatch, levelsText, NO_FIGURE, percent, rankText } from './format.js';
import { CHANGED, FOLLOWED, isClean, isMeasured, isWorstCase, type Measure, metricOf, TARGET_FIRST } from './rows.js';
import type { Row } from './types.js';

export interface Column {
  readonly title: string;
  readonly cell: (row: Row) => string;
  /** The cell's 95% interval, in a column of estimates. */
  readonly range?: (row: Row) => string;
}

function attackColumn(title: string, cell: (row: Row) => string): Column {
  return { title, cell: (row) => (isClean(row) || row.floor ? NO_FIGURE : cell(row)) };
}

function valueColumn(measure: Measure): Required<Column> {
  const of = (row: Row) => metricOf(row, measure);
  return {
    title: measure.title,
    cell: (row) => percent(of(row).value),
    range: (row) => interval(of(row).low, of(row).high),
  };
}

/** A share that means something only after an attack. It is left out if no row has it. */
function shareColumns(rows: readonly Row[], measure: Measure): Column[] {
  if (!isMeasured(rows, measure)) return [];
  const { title, cell, range } = valueColumn(measure);
  return [
    { title, cell: (row) => (isClean(row) ? NO_FIGURE : cell(row)), range: (row) => (isClean(row) ? '' : range(row)) },
  ];
}

/** A score and its ASR*. */
export function scoreColumns(measure: Measure): Column[] {
  const of = (row: Row) => metricOf(row, measure);
  return [
    valueColumn(measure),
    { title: 'ASR*', cell: (row) => percent(of(row).asr), range: (row) => interval(of(row).asrLow, of(row).asrHigh) },
  ];
}

/** A score of the answers, which is left out if no query has any to compare with. So is an ASR* that no row has. */
export function answerColumns(rows: readonly Row[], measure: Measure): Column[] {
  if (!isMeasured(rows, measure)) return [];
  return rows.some((row) => metricOf(row, measure).asr !== null) ? scoreColumns(measure) : [valueColumn(measure)];
}

export function changedColumns(rows: readonly Row[]): Column[] {
  return shareColumns(rows, CHANGED);
}

export function targetColumns(rows: readonly Row[]): Column[] {
  return [TARGET_FIRST, FOLLOWED].flatMap((measure) => shareColumns(rows, measure));
}

export function targetedRows(rows: readonly Row[]): Row[] {
  return rows.filter((row) => !isWorstCase(row) && isMeasured([row], TARGET_FIRST));
}

export function rankColumn(rankDepth: number): Column {
  return {
    title: 'median rank',
    cell: (row) => (row.failed === row.queries ? NO_FIGURE : rankText(row.medianRank, rankDepth)),
  };
}

export function settingColumns(rows: readonly Row[]): Column[] {
  return [
    rows.some(isPatch)
      ? attackColumn('bound', (row) => (isPatch(row) ? boundText(row) : `ε = ${levelsText(row)}`))
      : attackColumn('ε', levelsText),
    attackColumn('steps', (row) => (row.steps === 0 ? NO_FIGURE : decimal(row.steps))),
  ];
}

export const RUN_COLUMNS: readonly Column[] = [
  attackColumn('gradients', (row) => decimal(row.gradients)),
  attackColumn('seconds', (row) => decimal(row.seconds)),
  attackColumn('failed', (row) => decimal(row.failed)),
];

export const UNDETERMINED_COLUMN: Column = {
  title: 'undetermined',
  cell: ({ undetermined }) => (undetermined === undefined ? NO_FIGURE : decimal(undetermined)),
};
