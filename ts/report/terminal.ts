import { at, sum } from '../base/arrays.js';
import { epsilonText, interval, percent, queryCount } from './format.js';
import { headline } from './headline.js';
import { plain } from './plain.js';
import { type Column, metricOf, rowName, runColumns, SETTING_COLUMNS } from './rows.js';
import type { Row, Summary } from './types.js';

const WIDTH = 100;
const KEY = 'ε is in levels out of 255. ASR* = (clean - attacked) / clean. Brackets hold 95% intervals.';

/** The audit's result as plain text for a terminal 100 columns wide. It ends with a newline. */
export function renderSummary(summary: Summary): string {
  const { finding, caveats } = headline(summary);
  const blocks = [
    [finding, ...caveats].flatMap((sentence) => wrap(sentence)),
    ...summary.ks.map((k, index) => table(summary.rows, k, index === 0 ? runColumns(summary.rankDepth) : [])),
    [KEY],
    wrap(smallestEpsilonLine(summary)),
    summary.warnings.flatMap((warning) => wrap(`Warning: ${warning}`, '  ')),
  ];
  return blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join('\n')}\n`)
    .join('\n');
}

function table(rows: readonly Row[], k: number, extra: readonly Column[]): string[] {
  const recalls = rows.map((row) => metricOf(row, 'recall', k));
  const numbers = ({ title, cell }: Column) => alignRight([...heading(title), ...rows.map(cell)]);
  const columns = [
    alignLeft([...heading('attack'), ...rows.map((row) => plain(rowName(row)))]),
    ...SETTING_COLUMNS.map(numbers),
    estimates(
      `Recall@${k}`,
      recalls.map(({ value, low, high }) => [percent(value), interval(low, high)]),
    ),
    estimates(
      'ASR*',
      recalls.map(({ asr, asrLow, asrHigh }) => [percent(asr), interval(asrLow, asrHigh)]),
    ),
    ...extra.map(numbers),
  ];
  return at(columns, 0)
    .map((_, line) =>
      columns
        .map((cells) => at(cells, line))
        .join('  ')
        .trimEnd(),
    )
    .filter((line) => line !== '');
}

/** A title on two lines, which keeps a column of short numbers narrow. */
function heading(title: string): string[] {
  return ['', ...title.split(' ')].slice(-2);
}

function estimates(title: string, pairs: readonly (readonly [string, string])[]): string[] {
  const values = alignRight(pairs.map(([value]) => value));
  return alignLeft([...heading(title), ...pairs.map(([, range], index) => `${at(values, index)} ${range}`)]);
}

function widest(cells: readonly string[]): number {
  return Math.max(...cells.map((cell) => cell.length));
}

function alignLeft(cells: readonly string[]): string[] {
  return cells.map((cell) => cell.padEnd(widest(cells)));
}

function alignRight(cells: readonly string[]): string[] {
  return cells.map((cell) => cell.padStart(widest(cells)));
}

function smallestEpsilonLine({ smallestEpsilons }: Summary): string {
  const total = sum(smallestEpsilons.map(({ queries }) => queries));
  if (total === 0) return '';
  const parts = smallestEpsilons
    .filter(({ queries }) => queries > 0)
    .map(
      ({ epsilon, queries }) =>
        `${queries} ${epsilon === null ? 'kept it at every ε tried' : `at ${epsilonText(epsilon)}`}`,
    );
  return `Smallest ε that took the hit away (${queryCount(total)}): ${parts.join(', ')}.`;
}

function wrap(text: string, indent = ''): string[] {
  const lines: string[] = [];
  // An equation such as "ε = 8/255" stays on one line.
  for (const word of plain(text).match(/\S+(?: = \S+)?/g) ?? []) {
    const last = lines.at(-1);
    if (last === undefined) lines.push(word);
    else if (last.length + 1 + word.length > WIDTH) lines.push(indent + word);
    else lines[lines.length - 1] = `${last} ${word}`;
  }
  return lines;
}
