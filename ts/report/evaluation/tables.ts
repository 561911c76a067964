/** The tables of the screen's evaluation. */

import { at } from '../../base/arrays.js';
import { type Cell, type Table, type TableRow, textOf } from '../document.js';
import { decimal, interval, NO_FIGURE, percent, thresholdText } from '../format.js';
import type { DefenceResult, Evaluation, Interval, Novelty, PatchedGroup, Verdicts } from './types.js';

const NOVELTY_NAMES: Readonly<Record<string, string>> = {
  stored: 'stored patches',
  'known-family': 'new, of a known family',
  'new-family': 'families never stored',
} satisfies Record<Novelty, string>;

export function groupName({ by, name }: PatchedGroup): string {
  return (by === 'novelty' && NOVELTY_NAMES[name]) || name;
}

export function sizeName(size: number | null): string {
  return size === null ? 'as taken' : `${size} px`;
}

/** Whether a row is the screen's, and not one of `--defense`. */
export function isScreen({ settings }: DefenceResult): boolean {
  return !('defense' in settings);
}

/** A figure, or a cell with its interval. */
type Figure = string | Cell;

interface Draft {
  readonly title: string;
  readonly columns: readonly string[];
  /** Each starts with its name. A row of one string is a heading for those that follow. */
  readonly rows: readonly (readonly Figure[])[];
  readonly note?: string | undefined;
}

function rate(share: Interval | null): Figure {
  return share ? { text: percent(share.value), note: interval(share.low, share.high) } : NO_FIGURE;
}

function fixed(value: number | null | undefined, decimals: number): string {
  return value?.toFixed(decimals) ?? NO_FIGURE;
}

function time(seconds: number | null): string {
  if (seconds === null) return NO_FIGURE;
  if (seconds < 0.001) return '<1 ms';
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(2)} s`;
}

/** Drops the columns that have no figure, and the table if it has no row. */
function tidy({ title, columns, rows, note }: Draft): Table[] {
  if (rows.length === 0) return [];
  const used = (_: Figure, column: number): boolean => rows.some((row) => (row[column] ?? NO_FIGURE) !== NO_FIGURE);
  const groups: { title?: string; rows: TableRow[] }[] = [{ rows: [] }];
  for (const row of rows) {
    const cells = row.filter(used).map((figure) => (typeof figure === 'string' ? { text: figure } : figure));
    if (row.length === 1) groups.push({ title: textOf(at(cells, 0).text), rows: [] });
    else at(groups, -1).rows.push({ cells });
  }
  return [
    {
      kind: 'table',
      title,
      titledIn: ['html', 'terminal'],
      style: 'nested',
      columns: columns.filter(used).map((name) => ({ title: name })),
      groups: groups.filter((group) => group.title !== undefined || group.rows.length > 0),
      footnote: note,
    },
  ];
}

/** The groups of each name under a heading, a row for each size. Labelled photos have no size, and need no heading. */
function bySize(groups: readonly PatchedGroup[], cells: (group: PatchedGroup) => Figure[]): Figure[][] {
  return [...new Set(groups.map(groupName))].flatMap((name) => {
    const own = groups.filter((group) => groupName(group) === name);
    if (at(own, 0).size === null) return [[name, ...cells(at(own, 0))]];
    return [[name], ...own.map((group) => [sizeName(group.size), ...cells(group)])];
  });
}

/** What compares the defences. */
export function summaryTables(evaluation: Evaluation): Table[] {
  const { defences } = evaluation;
  const wholes = ({ patched }: DefenceResult): PatchedGroup[] => patched.filter(({ by }) => by === 'all');
  const strict = defences.some(({ thresholdAt1Percent }) => thresholdAt1Percent !== null);
  return [
    ...tidy({
      title: 'Detection',
      columns: ['', 'accuracy', 'found', 'found at 1%', 'AUC', 'box overlap'],
      rows: defences
        .filter(({ clean }) => clean)
        .flatMap((defence) => [
          [defence.name],
          ...wholes(defence).map((group) => [
            sizeName(group.size),
            rate(group.accuracy),
            rate(group.flagged),
            rate(group.flaggedAt1Percent),
            fixed(group.auc, 3),
            defences.every(isScreen) ? NO_FIGURE : fixed(group.overlap?.iou, 2),
          ]),
        ]),
      note: `Brackets hold 95% intervals. Accuracy weighs clean and patched photos equally.${strict ? ' "At 1%" uses the threshold that flags 1% of the calibration photos.' : ''}`,
    }),
    ...tidy({
      title: "False positives on the test's clean photos, and time",
      columns: ['', 'threshold', 'flagged', 'for 1%', 'flagged at 1%', 'an image'],
      rows: defences.map(({ name, threshold, thresholdAt1Percent, clean, secondsPerImage }) => [
        name,
        threshold === null ? NO_FIGURE : thresholdText(threshold),
        rate(clean?.flagged ?? null),
        thresholdAt1Percent === null ? NO_FIGURE : thresholdText(thresholdAt1Percent),
        rate(clean?.flaggedAt1Percent ?? null),
        time(secondsPerImage),
      ]),
      note: defences.some(({ secondsPerImage }) => secondsPerImage === null)
        ? 'A row that reused embeddings or replies has no time.'
        : undefined,
    }),
    ...classifierTables(evaluation),
  ];
}

function classifierTables({ defences, truth }: Evaluation): Table[] {
  const names = new Set(at(defences, 0).classifiers.map(({ classifier }) => classifier));
  const filtered = !defences.every(isScreen);
  const notes = [
    truth !== 'classes' && 'The true classes are not known, so this is not accuracy. --classes gives them.',
    filtered && 'This test aims no patch at a defence. An attacker who knows of one may undo its gain.',
  ];
  return [...names].flatMap((name) =>
    tidy({
      title: truth === 'classes' ? `Accuracy of ${name}` : `Agreement of ${name} with its answer on the clean photo`,
      columns: ['', 'clean', 'attacked', filtered ? 'defended' : 'after masking'],
      rows: defences.flatMap((defence) => [
        [defence.name],
        ...defence.classifiers
          .filter(({ classifier }) => classifier === name)
          .map((row) => [
            row.patched ? sizeName(row.size) : 'no patch',
            rate(row.clean),
            rate(row.attacked),
            rate(row.defended),
          ]),
      ]),
      note: notes.filter(Boolean).join(' ') || undefined,
    }),
  );
}

function counts({ attacked, clean, undetermined }: Verdicts): Figure[] {
  return [attacked, clean, undetermined].map(decimal);
}

/** What breaks one defence's figures down. */
export function detailTables({ clean, patched, harmless }: DefenceResult): Table[] {
  if (!clean) return [];
  const groups = (wanted: PatchedGroup['by']): PatchedGroup[] => patched.filter(({ by }) => by === wanted);
  const breakdown = (title: string, by: PatchedGroup['by']): Table[] =>
    tidy({
      title,
      columns: ['', 'images', 'accuracy', 'found', 'found at 1%', 'AUC'],
      rows: bySize(groups(by), (group) => [
        decimal(group.flagged.total),
        percent(group.accuracy.value),
        rate(group.flagged),
        rate(group.flaggedAt1Percent),
        fixed(group.auc, 3),
      ]),
    });
  return [
    ...tidy({
      title: 'Verdicts and boxes',
      columns: ['', 'attacked', 'clean', 'undetermined', 'box overlap', 'patch hidden'],
      rows: [
        ['no patch', ...counts(clean), NO_FIGURE, NO_FIGURE],
        ...groups('all').map((group) => [
          group.size === null ? 'patched' : `patched, ${sizeName(group.size)}`,
          ...counts(group),
          fixed(group.overlap?.iou, 2),
          percent(group.overlap?.covered ?? null),
        ]),
      ],
      note: groups('all').some(({ overlap }) => overlap)
        ? 'Box overlap is intersection over union, for the patches that were found.'
        : undefined,
    }),
    ...breakdown('By what the database holds', 'novelty'),
    ...breakdown('By family', 'family'),
    ...tidy({
      title: 'Harmless images',
      columns: ['', 'images', 'flagged', 'flagged at 1%', 'undetermined'],
      rows: harmless.map((group) => [
        group.name,
        decimal(group.flagged.total),
        rate(group.flagged),
        rate(group.flaggedAt1Percent),
        group.undetermined > 0 ? decimal(group.undetermined) : NO_FIGURE,
      ]),
    }),
  ];
}
