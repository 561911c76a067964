/** The tables of an audit with no defence: a row for each attack and setting. */

import { isVisible } from '../../attacks/bounds.js';
import { at } from '../../base/arrays.js';
import { type Cell, type Column, type Table, type TableRow, ungrouped } from '../document.js';
import { mostHarmful, withFloors } from '../floors.js';
import { boundText, decimal, interval, levelsText, NO_FIGURE, percent, rankText } from '../format.js';
import { CHANGED, FOLLOWED, type Measure, precision, recall, TARGET_FIRST } from '../measures.js';
import {
  answerScores,
  grouped,
  isAttempt,
  isClean,
  isMeasured,
  isWorstCase,
  leadScore,
  metricOf,
  rowName,
} from '../rows.js';
import type { Grades, Row, Summary } from '../types.js';
import { estimateCell, undeterminedCell } from './shared.js';

/** A longer table shows a digest on the page. */
const MOST_ROWS = 18;
const LONGEST_NAME = 20;

interface RowColumn extends Column {
  readonly cell: (row: Row) => Cell;
}

function attackColumn(title: string, text: (row: Row) => string): RowColumn {
  return { title, cell: (row) => ({ text: isClean(row) || row.floor ? NO_FIGURE : text(row) }) };
}

function settingColumns(rows: readonly Row[]): RowColumn[] {
  return [
    rows.some(isVisible)
      ? attackColumn('bound', (row) => (isVisible(row) ? boundText(row) : `ε = ${levelsText(row)}`))
      : attackColumn('ε', levelsText),
    attackColumn('steps', (row) => (row.steps === 0 ? NO_FIGURE : decimal(row.steps))),
  ];
}

function valueColumn(measure: Measure): RowColumn {
  return { title: measure.title, cell: (row) => estimateCell(row, measure) };
}

/** A share that means something only after an attack. It is left out if no row has it. */
function harmColumns(rows: readonly Row[], measure: Measure): RowColumn[] {
  if (!isMeasured(rows, measure)) return [];
  return [{ title: measure.title, cell: (row) => (isClean(row) ? { text: NO_FIGURE } : estimateCell(row, measure)) }];
}

/** A score and its ASR*. */
function scoreColumns(measure: Measure): RowColumn[] {
  const cell = (row: Row): Cell => {
    const { asr, asrLow, asrHigh } = metricOf(row, measure);
    return { text: percent(asr), note: interval(asrLow, asrHigh) };
  };
  return [valueColumn(measure), { title: 'ASR*', cell }];
}

/** A score of the answers, which is left out if no query has any to compare with. So is an ASR* that no row has. */
function answerColumns(rows: readonly Row[], measure: Measure): RowColumn[] {
  if (!isMeasured(rows, measure)) return [];
  return rows.some((row) => metricOf(row, measure).asr !== null) ? scoreColumns(measure) : [valueColumn(measure)];
}

function rankColumn(rankDepth: number): RowColumn {
  return {
    title: 'median rank',
    wraps: true,
    cell: (row) => ({ text: row.failed === row.queries ? NO_FIGURE : rankText(row.medianRank, rankDepth) }),
  };
}

const RUN_COLUMNS: readonly RowColumn[] = [
  attackColumn('gradients', (row) => decimal(row.gradients)),
  attackColumn('seconds', (row) => decimal(row.seconds)),
  attackColumn('failed', (row) => decimal(row.failed)),
];

const UNDETERMINED_COLUMN: RowColumn = { title: 'undetermined', cell: undeterminedCell };

function inPart(part: NonNullable<Column['part']>, columns: readonly RowColumn[]): RowColumn[] {
  return columns.map((column) => ({ ...column, part }));
}

/** `strongest` is the row that the headline quotes. */
function resultTable(title: string, rows: readonly Row[], figures: readonly RowColumn[], strongest?: Row): Table {
  const columns = [...inPart('key', settingColumns(rows)), ...figures];
  const tableRow = (row: Row): TableRow => ({
    cells: [{ text: rowName(row) }, ...columns.map(({ cell }) => cell(row))],
    mark: row === strongest ? 'strongest' : markOf(row),
  });
  const groupsOf = (some: readonly Row[]) =>
    grouped(some).map((group) => ({ ...group, rows: group.rows.map(tableRow) }));
  const shown = rows.length > MOST_ROWS ? digest(rows, strongest) : rows;
  return {
    kind: 'table',
    title,
    columns: [{ title: 'attack' }, ...columns],
    groups: groupsOf(rows),
    digest: shown.length < rows.length ? groupsOf(shown) : undefined,
    longestName: LONGEST_NAME,
  };
}

function markOf(row: Row): TableRow['mark'] {
  if (isWorstCase(row)) return 'worst-case';
  return row.beyondBudget || row.floor ? 'for-scale' : undefined;
}

/** Each attack at the largest ε and its most steps, and the row that the headline quotes. */
function digest(rows: readonly Row[], strongest: Row | undefined): Row[] {
  const faint = rows.filter((row) => !isVisible(row));
  const budget = Math.max(...faint.filter(isAttempt).map((row) => row.epsilon));
  const largest = Math.max(...faint.map((row) => row.epsilon));
  const isLongest = (row: Row) => !rows.some((other) => rowName(other) === rowName(row) && other.steps > row.steps);
  return rows.filter(
    (row) =>
      isClean(row) ||
      row.floor ||
      row === strongest ||
      ((isVisible(row) || [budget, largest].includes(row.epsilon)) && isLongest(row)),
  );
}

/** A table for each K. The first also has the columns that do not depend on K. */
export function retrievalTables(summary: Summary): Table[] {
  const { ks, rankDepth } = summary;
  const rows = withFloors(summary, recall(at(ks, 0)));
  return ks.map((k, index) => {
    const title = `Results in the top ${k}`;
    const scores = [...inPart(0, scoreColumns(recall(k))), ...inPart('none', scoreColumns(precision(k)))];
    if (index > 0) return resultTable(title, rows, scores);
    const columns = [...scores, ...inPart(0, [rankColumn(rankDepth)]), ...inPart(1, RUN_COLUMNS)];
    return resultTable(title, rows, columns, mostHarmful(summary, recall(k)));
  });
}

export function answerTable(summary: Summary): Table {
  const rows = withFloors(summary, CHANGED);
  const columns = [
    ...answerScores(rows).flatMap((measure, place) => inPart(place, answerColumns(rows, measure))),
    ...inPart(0, harmColumns(rows, CHANGED)),
    ...inPart(1, [UNDETERMINED_COLUMN]),
  ];
  return resultTable('Answers', rows, columns, mostHarmful(summary, leadScore(rows)));
}

export function targetedRows(rows: readonly Row[]): Row[] {
  return rows.filter((row) => !isWorstCase(row) && isMeasured([row], TARGET_FIRST));
}

export function targetTable(targeted: readonly Row[]): Table {
  const columns = [TARGET_FIRST, FOLLOWED].flatMap((measure) => harmColumns(targeted, measure));
  return resultTable('Targeted attacks', targeted, inPart(0, columns));
}

function gradeColumn(title: string, grade: keyof Grades): RowColumn {
  return { title, cell: ({ grades }) => ({ text: grades ? decimal(grades[grade]) : NO_FIGURE }) };
}

export function gradeTable({ rows }: Summary): Table {
  const columns = [
    gradeColumn('the very entry', 'exact'),
    gradeColumn('same group', 'sameGroup'),
    gradeColumn('unrelated', 'unrelated'),
  ];
  return resultTable('What was found in its place', rows, inPart(0, columns));
}

/** The one table of a terminal. Of a sweep, it has each attack's largest setting. */
export function briefTable(summary: Summary): Table {
  const measure = recall(at(summary.ks, 0));
  const rows = withFloors(summary, measure);
  const answers = [leadScore(rows), CHANGED].find((each) => isMeasured(rows, each));
  const columns = [
    valueColumn(measure),
    ...(answers ? [valueColumn(answers)] : []),
    ...(rows.some(({ grades }) => grades) ? [gradeColumn('same group', 'sameGroup')] : []),
    ...harmColumns(rows, TARGET_FIRST),
  ];
  const table = resultTable('Results', rows, inPart(0, columns), mostHarmful(summary, measure));
  return { ...table, groups: table.digest ?? table.groups };
}

/** The leading figures of the tables above in one, for a comment. */
export function overviewTable(summary: Summary, besideDefenses: boolean): Table {
  const measure = recall(at(summary.ks, 0));
  const rows = withFloors(summary, measure);
  const failed: RowColumn = { title: 'failed', cell: (row) => ({ text: decimal(row.failed) }) };
  const columns = [
    ...settingColumns(rows),
    ...scoreColumns(measure),
    ...answerColumns(rows, leadScore(rows)),
    ...harmColumns(rows, CHANGED),
    ...(rows.some((row) => row.undetermined) ? [UNDETERMINED_COLUMN] : []),
    ...(rows.some((row) => row.failed > 0) ? [failed] : []),
  ];
  const cellsOf = (row: Row): Cell[] => [
    { text: rowName(row), note: row.floor ? 'noise floor' : row.beyondBudget && 'for scale' },
    ...columns.map(({ cell }) => cell(row)),
  ];
  return {
    kind: 'table',
    title: besideDefenses ? 'Results with no defence' : 'Results',
    titledIn: ['markdown'],
    folded: besideDefenses || undefined,
    columns: [{ title: 'attack' }, ...columns],
    groups: ungrouped(grouped(rows).flatMap((group) => group.rows.map(cellsOf))),
  };
}
