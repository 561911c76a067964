import { at, sum } from '../base/arrays.js';
import {
  answerColumns,
  changedColumns,
  RUN_COLUMNS,
  rankColumn,
  scoreColumns,
  targetColumns,
  targetedRows,
  UNDETERMINED_COLUMN,
} from './columns.js';
import { decisionView } from './decision/decide.js';
import { decisionText } from './decision/views.js';
import { defenseTables, defenseVerdict } from './defenses/terminal.js';
import { floorKey, withFloors } from './floors.js';
import { epsilonText, isPatch, queryCount } from './format.js';
import { headline } from './headline.js';
import { answerScores, CHANGED, CONTAINS, hasGenerator, isMeasured, isWorstCase, recall, undefended } from './rows.js';
import { joinBlocks, textTables, warningLines, wrap } from './text-table.js';
import type { Row, Summary } from './types.js';

/** Tables of more lines than these scroll the decision away, so its gist is said again after them. */
const SCREENFUL = 60;

/** The audit's result as plain text for a terminal 100 columns wide. It ends with a newline. */
export function renderSummary(whole: Summary): string {
  const summary = undefended(whole);
  const { rows } = summary;
  const { finding, answers = '', details, caveats } = headline(whole);
  const verdict = [finding, answers, ...details, ...caveats].flatMap((sentence) => wrap(sentence, '  '));
  const decision = decisionText(decisionView(whole));
  const tables = [
    whole.defenses?.length ? ['With no defence:'] : [],
    ...retrievalTables(summary),
    ...answerTables(withFloors(summary, CHANGED)),
    ...textTables(targetedRows(rows), targetColumns(rows)),
    [...key(rows), ...floorKey(summary).flatMap((entry) => wrap(entry.join(': '), '  '))],
    wrap(smallestEpsilonLine(summary)),
  ];
  const [advice, matrices] = [defenseVerdict(whole), defenseTables(whole)];
  const isLong = [...tables, ...matrices].flat().length > SCREENFUL;
  return joinBlocks([
    verdict,
    ...decision,
    ...tables,
    advice,
    ...matrices,
    isLong ? [...wrap(finding, '  '), ...at(decision, -1)] : [],
    warningLines(summary.warnings),
  ]);
}

function retrievalTables(summary: Summary): string[][] {
  const { ks, rankDepth } = summary;
  const rows = withFloors(summary, recall(at(ks, 0)));
  return ks.flatMap((k, index) => {
    const scores = scoreColumns(recall(k));
    return index === 0 ? textTables(rows, [...scores, rankColumn(rankDepth)], RUN_COLUMNS) : textTables(rows, scores);
  });
}

function answerTables(rows: readonly Row[]): string[][] {
  if (!hasGenerator(rows)) return [];
  const [lead = [], second = [], third = []] = answerScores(rows).map((measure) => answerColumns(rows, measure));
  const parts = [[...lead, ...changedColumns(rows)], [...second, UNDETERMINED_COLUMN], third];
  return textTables(rows, ...parts.filter((columns) => columns.length > 0));
}

function key(rows: readonly Row[]): string[] {
  return [
    'ε is in levels out of 255. ASR* = (clean - attacked) / clean. Brackets hold 95% intervals.',
    rows.some(isPatch) && 'patch has no ε. Its bound is the side of its square, on a 224 px image.',
    rows.some(isWorstCase) && 'worst-case takes, for each query and metric, the most harmful of the attacks at its ε.',
    hasGenerator(rows) && 'changed: the answer differs from the clean one. undetermined: an empty reply or a refusal.',
    isMeasured(rows, CONTAINS) && 'contains: the answer holds a known one, in whole words.',
    targetedRows(rows).length > 0 &&
      `target@1: the chosen passage came first.${hasGenerator(rows) ? ' followed: the answer changed to words of it.' : ''}`,
  ].filter((line) => line !== false);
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
