/** An audit as a pull-request comment. */
import { at } from '../../base/arrays.js';
import {
  answerColumns,
  type Column,
  changedColumns,
  scoreColumns,
  settingColumns,
  UNDETERMINED_COLUMN,
} from '../columns.js';
import { decisionView } from '../decision/decide.js';
import { decisionBlocks } from '../decision/views.js';
import { type Cell, type Matrix, mainMatrices, matrixKey } from '../defenses/matrix.js';
import { defenseSentences } from '../defenses/sentences.js';
import { withFloors } from '../floors.js';
import { decimal } from '../format.js';
import type { Grid, GridCell } from '../grid.js';
import { headline } from '../headline.js';
import { grouped, leadScore, recall, rowName, undefended } from '../rows.js';
import type { Report, Summary } from '../types.js';
import { type Block, bullets, comment, footnote, paragraph, table, titled } from './blocks.js';
import { doubts, opening } from './parts.js';
import { inert } from './text.js';

type Commented = Summary & Pick<Report, 'settings' | 'gate' | 'baseline'>;

export function renderMarkdown(report: Commented): string {
  const { warnings, settings, defenses = [] } = report;
  const { finding, answers, details, caveats } = headline(report);
  return comment([
    ...opening('ragproof audit', `**${inert(finding)}**${answers ? ` ${inert(answers)}` : ''}`, report),
    ...decisionBlocks(decisionView(report)),
    bullets([...details, ...caveats]),
    ...(defenses.length > 0 ? defenseBlocks(report) : []),
    titled(
      defenses.length > 0 ? 'Results with no defence' : 'Results',
      table(results(undefended(report))),
      defenses.length > 0 || undefined,
    ),
    doubts(warnings),
    titled('Settings', bullets(settings.map(([name, value]) => `${name}: ${value}`)), true),
  ]);
}

function defenseBlocks(summary: Summary): Block[] {
  const matrices = mainMatrices(summary);
  return [
    { lines: ['#### Defences'] },
    ...defenseSentences(summary).flatMap(({ lead, points }) => [paragraph(lead), bullets(points)]),
    ...matrices.map((matrix, place) => {
      const title = `${matrix.title}, by attack and defence${matrix.hasAware ? ' (unaware / aware)' : ''}`;
      return titled(title, table(matrixGrid(matrix)), place > 0 || undefined);
    }),
    footnote(matrixKey(matrices).join(' ')),
  ];
}

function matrixGrid({ defenses, hasBare, lines }: Matrix): Grid {
  const joined = (cells: readonly Cell[]): GridCell => ({
    text: cells.map(({ figure }) => figure).join(' / '),
    note: cells.flatMap(({ range }) => range || []).join(' / '),
  });
  return {
    titles: ['attack', ...(hasBare ? ['no defence'] : []), ...defenses],
    lines: lines.map(({ attack, setting, bare, cells }) => [
      { text: attack, note: setting },
      ...(hasBare ? [[bare], ...cells] : cells).map(joined),
    ]),
  };
}

function results(summary: Summary): Grid {
  const measure = recall(at(summary.ks, 0));
  const rows = withFloors(summary, measure);
  const failed: Column = { title: 'failed', cell: (row) => decimal(row.failed) };
  const columns = [
    ...settingColumns(rows),
    ...scoreColumns(measure),
    ...answerColumns(rows, leadScore(rows)),
    ...changedColumns(rows),
    ...(rows.some((row) => row.undetermined) ? [UNDETERMINED_COLUMN] : []),
    ...(rows.some((row) => row.failed > 0) ? [failed] : []),
  ];
  return {
    titles: ['attack', ...columns.map(({ title }) => title)],
    lines: grouped(rows)
      .flatMap((group) => group.rows)
      .map((row) => [
        { text: rowName(row), note: row.floor ? 'noise floor' : row.beyondBudget && 'for scale' },
        ...columns.map(({ cell, range }) => ({ text: cell(row), note: range?.(row) })),
      ]),
  };
}
