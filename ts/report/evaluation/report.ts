/** The report on the screen's evaluation, from which the page and the terminal's summary both come. */

import { basename } from 'node:path';
import { at } from '../../base/arrays.js';
import {
  type Block,
  type Blocks,
  type Document,
  only,
  type Pair,
  paragraph,
  type RocChart,
  section,
  settingsSection,
  span,
  type Tile,
} from '../document.js';
import { counted, decimal, percent, thresholdText } from '../format.js';
import { isLoose } from '../opening.js';
import { toHtml } from '../render/html.js';
import { toTerminal } from '../render/terminal.js';
import { detailTables, groupName, isScreen, sizeName, summaryTables } from './tables.js';
import type { DefenceResult, Evaluation, PhotoCounts, Specimen } from './types.js';

/** For a terminal. */
export function evaluationText(evaluation: Evaluation): string {
  return toTerminal(evaluationDocument(evaluation, []));
}

/** As a page, in pieces to be written in order. */
export function renderEvaluation(evaluation: Evaluation, specimens: readonly Specimen[]): AsyncIterable<string> {
  return toHtml(evaluationDocument(evaluation, specimens));
}

function evaluationDocument(evaluation: Evaluation, specimens: readonly Specimen[]): Document {
  const { defences, warnings, photos, settings } = evaluation;
  const first = at(defences, 0);
  const detectors = defences.filter(({ clean }) => clean);
  const given = Object.entries(settings)
    .map(([name, value]): Pair => [name, [value ?? []].flat().join(', ')])
    .filter(([, value]) => value !== '');
  const caveat =
    'These figures hold for the patches that were tested. An attacker who knows of the screen may do better.';
  const doubts: Block = { kind: 'warnings', items: warnings };
  return {
    name: 'evaluation',
    header: [
      { kind: 'finding', text: headline(evaluation), more: fewPhotos(first) },
      only('html', paragraph(photosSentence(photos)), paragraph(caveat, 'caveat')),
    ],
    body: [
      only('html', doubts),
      section({ id: 'results', title: 'Results', link: 'Results' }, summaryTables(evaluation)),
      only(
        'terminal',
        detectors.length > 1 &&
          paragraph(`What follows is for "${first.name}". --out and --json have it for every row.`, 'aside'),
        detailTables(first),
        doubts,
      ),
      only(
        'html',
        section({ id: 'details', title: 'In detail', link: 'In detail' }, detectors.map(details)),
        examples(specimens, first),
        settingsSection(given),
      ),
    ],
  };
}

/** Detection never comes without the false-positive rate. */
function headline({ defences }: Evaluation): string {
  const { patched, clean } = at(defences, 0);
  const found = patched.filter(({ by }) => by === 'all').map(({ flagged }) => flagged.value);
  const range = [...new Set([Math.min(...found), Math.max(...found)].map(percent))];
  const who = defences.filter(isScreen).length > 1 ? 'Retrieval alone' : 'The screen';
  return `${who} found ${range.join(' to ')} of the patches${range.length > 1 ? ', by size' : ''}, and flagged ${percent(clean?.flagged.value ?? null)} of the clean photos.`;
}

function fewPhotos({ patched, clean }: DefenceResult): string | undefined {
  const rates = [...patched.filter(({ by }) => by === 'all'), ...(clean ? [clean] : [])].map(({ flagged }) => flagged);
  return rates.some(isLoose) ? 'There are too few photos for a firm figure. Raise --count.' : undefined;
}

export function photosSentence({ clean, patched, calibration, leftOut }: PhotoCounts): string {
  const { built, calibrated, duplicates, unreadable } = leftOut;
  const reasons = [
    `${decimal(built)} that built the database`,
    `${decimal(calibrated)} that set its threshold`,
    duplicates > 0 && counted(duplicates, 'duplicate'),
    unreadable > 0 && `${decimal(unreadable)} unreadable`,
  ].filter(Boolean);
  return `Photos: ${decimal(clean)} clean and ${decimal(patched)} patched to test, and ${decimal(calibration)} others to calibrate. Kept out of the test: ${reasons.join(', ')}.`;
}

function details(defence: DefenceResult, place: number, all: readonly DefenceResult[]): Blocks {
  const blocks = [rocCharts(defence), detailTables(defence)];
  return all.length === 1 ? blocks : [{ kind: 'fold', title: defence.name, open: place === 0, blocks }];
}

function rocCharts({ patched, clean }: DefenceResult): Blocks {
  const drawn = patched.filter(({ roc }) => roc.length > 0);
  if (!clean || drawn.length === 0) return [];
  const sets = new Map(drawn.map((group) => [`${group.by} ${group.name}`, group]));
  const charts = [...sets.values()].map(
    (one): RocChart => ({
      kind: 'roc',
      title: one.by === 'all' ? 'all patches' : groupName(one),
      falsePositives: clean.flagged.value,
      curves: drawn
        .filter(({ by, name }) => by === one.by && name === one.name)
        .map(({ size, auc, flagged, roc }) => ({ name: sizeName(size), auc, found: flagged.value, corners: roc })),
    }),
  );
  return [
    { kind: 'heading', text: 'ROC curves' },
    paragraph('The share of patches found, as the threshold falls. Dots mark the verdicts.', 'aside'),
    { kind: 'charts', charts },
  ];
}

const GALLERIES: readonly [title: string, holds: (specimen: Specimen) => boolean][] = [
  ['Missed', ({ patched, verdict }) => patched && verdict === 'clean'],
  ['Wrongly flagged', ({ patched, verdict }) => !patched && verdict === 'attacked'],
  ['Found', ({ patched, verdict }) => patched && verdict === 'attacked'],
  ['Rightly passed', ({ patched, verdict }) => !patched && verdict === 'clean'],
];

function examples(specimens: readonly Specimen[], { name, threshold }: DefenceResult): Block {
  const galleries = GALLERIES.map(([text, holds]): Blocks => {
    const tiles = specimens.filter(holds).map(specimenTile);
    return tiles.length > 0
      ? [
          { kind: 'heading', text },
          { kind: 'gallery', tiles },
        ]
      : [];
  });
  const key = [
    `The first few of each sort, as “${name}” saw them`,
    threshold !== null && ` at a threshold of ${thresholdText(threshold)}`,
    ". A solid red box is the screen's, and a dashed blue one is the patch's or the sticker's. ",
    [span('code', 'records.jsonl'), ' has every image.'],
  ];
  return section({ id: 'examples', title: 'Examples', link: 'Examples' }, paragraph(key, 'aside'), galleries);
}

function specimenTile({ preview, width, height, file, caption, truth, found, score }: Specimen): Tile {
  const scored = score !== null && ['Score ', span('strong', thresholdText(score))];
  return {
    preview,
    width,
    height,
    description: caption,
    boxes: found,
    truth,
    title: span('name', caption),
    paragraphs: [[scored, span('small', span('name', basename(file)))]],
  };
}
