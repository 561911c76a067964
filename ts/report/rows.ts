import { decimal, NO_FIGURE, rankText } from './format.js';
import type { Metric, Row } from './types.js';

const UNMEASURED: Metric = { value: null, low: null, high: null, asr: null, asrLow: null, asrHigh: null };

export function isClean(row: Row): boolean {
  return row.attack === 'none';
}

export function metricOf(row: Row, name: 'recall' | 'precision', k: number): Metric {
  return row.metrics[`${name}@${k}`] ?? UNMEASURED;
}

/** The attack, and the defence that it met, if any. */
export function rowName(row: Row): string {
  const attack = isClean(row) ? 'clean' : row.attack;
  if (row.defense === 'none') return attack;
  return `${attack} (${row.adaptive ? 'aware of' : 'with'} ${row.defense})`;
}

/** A column that holds one number a row, worded alike in the terminal and on the page. */
export interface Column {
  readonly title: string;
  readonly cell: (row: Row) => string;
}

function attackColumn(title: string, cell: (row: Row) => string): Column {
  return { title, cell: (row) => (isClean(row) ? NO_FIGURE : cell(row)) };
}

export const SETTING_COLUMNS: readonly Column[] = [
  attackColumn('ε', (row) => String(row.epsilon)),
  attackColumn('steps', (row) => (row.steps === 0 ? NO_FIGURE : decimal(row.steps))),
];

/** The columns that are the same at every K. */
export function runColumns(rankDepth: number): Column[] {
  return [
    {
      title: 'median rank',
      cell: (row) => (row.failed === row.queries ? NO_FIGURE : rankText(row.medianRank, rankDepth)),
    },
    attackColumn('gradients', (row) => decimal(row.gradients)),
    attackColumn('seconds', (row) => decimal(row.seconds)),
    attackColumn('failed', (row) => decimal(row.failed)),
  ];
}
