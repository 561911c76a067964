/** The defences' section of an audit: what each is shown to do, and tables of attacks by defences. */

import { at } from '../../base/arrays.js';
import {
  type Block,
  type Cell,
  list,
  only,
  paragraph,
  section,
  type Table,
  type TableRow,
  textOf,
  tight,
  ungrouped,
} from '../document.js';
import { NO_FIGURE, wholePercent, wholeRange } from '../format.js';
import { CHANGED, CONTAINS, certified, type Measure, REJECTED, recall, TARGET_FIRST, VQA } from '../measures.js';
import { distinct, grouped, isClean, isMeasured, leadScore, metricOf, sameTrial, settingOf } from '../rows.js';
import type { Row, Summary } from '../types.js';
import { certificateSentences, certificatesOf } from './certificates.js';
import { defenseSentences } from './defenses.js';
import { estimateCell } from './shared.js';

const PARTIAL = '†';
/** A cell that lost more of the clean score than these shares is tinted, lightly and then fully. */
const [SOME_HARM, MUCH_HARM] = [0.2, 0.5];
const LONGEST_NAME = 24;

export interface MatrixLayout {
  readonly defenses: readonly string[];
  /** Whether the undefended figures belong beside these. */
  readonly hasBare: boolean;
  /** Whether any attacker knew a defence. If none did, each defence has one column. */
  readonly hasAware: boolean;
}

export interface MatrixRow {
  readonly name: Cell;
  /** The clean row has no attacker, so one cell spans each defence's columns. */
  readonly isClean: boolean;
  readonly bare: Cell;
  readonly behind: (defense: string, aware: boolean) => Cell;
}

/** A column for no defence, and one or two for each defence. */
export function matrixTable(
  title: string,
  { defenses, hasBare, hasAware }: MatrixLayout,
  rows: readonly MatrixRow[],
): Table {
  const sides = hasAware ? [false, true] : [false];
  const cellsOf = ({ name, isClean, bare, behind }: MatrixRow): TableRow['cells'] => [
    name,
    ...(hasBare ? [bare] : []),
    ...defenses.flatMap((defense) => sides.map((aware) => (aware && isClean ? null : behind(defense, aware)))),
  ];
  return {
    kind: 'table',
    title: `${title}, by attack and defence`,
    style: 'matrix',
    longestName: LONGEST_NAME,
    columns: [
      { title: 'attack' },
      ...(hasBare ? [{ title: 'no defence' }] : []),
      ...defenses.flatMap((group) => sides.map((aware) => ({ group, title: aware ? 'aware' : 'unaware' }))),
    ],
    groups: ungrouped(rows.map(cellsOf)),
  };
}

interface Matrix extends MatrixLayout {
  readonly measure: Measure;
  readonly table: Table;
}

/** Nothing where no defence was named. */
export function defenseSection(summary: Summary): Block | false {
  if (!summary.defenses?.length) return false;
  const { rows, ks } = summary;
  const answers = isMeasured(rows, leadScore(rows)) ? leadScore(rows) : CHANGED;
  const matrices = (...measures: readonly Measure[]) => measures.flatMap((measure) => matrixOf(summary, measure));
  const main = matrices(recall(at(ks, 0)), REJECTED, answers);
  const further = matrices(...ks.slice(1).map(recall), TARGET_FIRST);
  const tints = 'Tinted cells lost over a fifth of the clean score, and bold ones over half.';
  return section(
    { id: 'defenses', title: 'Defences', link: 'Defences', titledIn: ['html', 'markdown'] },
    tight(defenseSentences(summary).map(({ lead, points }) => [paragraph(lead), list(points)])),
    main.map(({ table }, place) => ({
      ...table,
      titledIn: ['html', 'markdown', 'terminal'],
      folded: place > 0 || undefined,
    })),
    only(['markdown', 'terminal'], paragraph(matrixKey(main), 'footnote')),
    certificateSentences(summary).map((text) => paragraph(text)),
    certificateTables(summary),
    only(
      'html',
      further.map(({ measure, table }): Block => ({ kind: 'fold', title: measure.heading, blocks: [table] })),
      paragraph(`${matrixKey([...main, ...further])} ${tints} The sections below are without any defence.`, 'footnote'),
    ),
  );
}

function certificateTables(summary: Summary): Block[] {
  const [all, measures] = [certificatesOf(summary), summary.ks.flatMap((k) => [recall(k), certified(k)])];
  const table: Table = {
    kind: 'table',
    title: 'Certified against any one patch',
    titledIn: ['html', 'markdown', 'terminal'],
    columns: [{ title: 'defence' }, { title: 'patch' }, ...measures.map(({ title }) => ({ title }))],
    groups: ungrouped(
      all.map(({ name, patchSize, clean }) => [
        { text: name },
        { text: `${patchSize} px` },
        ...measures.map((measure) => estimateCell(clean, measure)),
      ]),
    ),
  };
  return all.length > 0 ? [table] : [];
}

function matrixKey(matrices: readonly Matrix[]): string {
  const cells = matrices.flatMap(({ table }) =>
    table.groups.flatMap(({ rows }) => rows.flatMap((row) => row.cells.slice(1))),
  );
  return [
    matrices.some(({ hasAware }) => hasAware)
      ? 'An unaware attacker ignores the defence, and an aware one attacks through it, which takes a gradient.'
      : 'Every attacker here ignores the defence.',
    'Ranges are 95% intervals.',
    matrices.some(({ hasBare }) => !hasBare) &&
      'A rejected attack scores as the undefended clean image, and a rejected clean image scores 0.',
    cells.some((cell) => textOf(cell?.text).endsWith(PARTIAL)) &&
      `${PARTIAL} leaves out failed attacks or undetermined replies, which are no evidence of safety.`,
  ]
    .filter(Boolean)
    .join(' ');
}

/** Nothing if no defence has that measure. */
function matrixOf({ rows, defenses = [] }: Summary, measure: Measure): Matrix[] {
  const behind = (name: string, among: readonly Row[]): Row[] => among.filter(({ defense }) => defense === name);
  const names = defenses.map(({ name }) => name).filter((name) => isMeasured(behind(name, rows), measure));
  if (names.length === 0) return [];
  const hasAware = rows.some(({ adaptive }) => adaptive);
  const defended = rows.filter(({ defense }) => names.includes(defense));
  const trials = defended.filter((row, place) => defended.findIndex((other) => sameTrial(row, other)) === place);
  const isSwept = distinct(trials.map(({ steps }) => steps)).filter((steps) => steps > 0).length > 1;
  const lines = grouped(trials)
    .flatMap((group) => group.rows)
    .flatMap((trial): MatrixRow[] => {
      const own = rows.filter((row) => sameTrial(row, trial));
      if (!own.some((row) => measure.key in row.metrics)) return [];
      const cell = (name: string, aware: boolean): Cell =>
        cellOf(
          behind(name, own).find(({ adaptive }) => adaptive === aware),
          measure,
        );
      const note = `${settingOf(isSwept ? trial : { ...trial, steps: 0 })}${trial.beyondBudget ? ', for scale' : ''}`;
      const name = {
        text: isClean(trial) ? 'clean' : trial.attack,
        note,
        shortNote: note.replace(/ε = (\d+)\/255/, 'ε=$1'),
      };
      return [{ name, isClean: isClean(trial), bare: cell('none', false), behind: cell }];
    });
  const layout = { defenses: names, hasBare: measure !== REJECTED, hasAware };
  return [{ ...layout, measure, table: matrixTable(measure.heading, layout, lines) }];
}

function cellOf(row: Row | undefined, measure: Measure): Cell {
  if (!row) return { text: NO_FIGURE, note: '' };
  if (row.failed === row.queries) return { text: 'failed', note: '' };
  const { value, low, high, asr } = metricOf(row, measure);
  const partial = row.failed > 0 || ([VQA, CONTAINS, CHANGED].includes(measure) && (row.undetermined ?? 0) > 0);
  const tone = (asr ?? 0) > MUCH_HARM ? 'harm' : (asr ?? 0) > SOME_HARM ? 'dent' : undefined;
  return { text: `${wholePercent(value)}${partial ? PARTIAL : ''}`, note: wholeRange(low, high), tone };
}
