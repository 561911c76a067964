/** The contact sheet of a scan. */

import { measuredAlarms } from '../../screen/database/format.js';
import type { Detector } from '../../screen/method.js';
import type { NoiseCheck } from '../../screen/noise.js';
import type { Screener } from '../../screen/screener.js';
import type { NearPatch, ReadFile, Screening, Unreadable } from '../../screen/verdict.js';
import { judgeAim } from '../calibration.js';
import {
  type Block,
  type Blocks,
  type Column,
  type Inline,
  type Pair,
  paragraph,
  section,
  settingsSection,
  span,
  type Table,
  type Thumbnail,
  type Tile,
  ungrouped,
} from '../document.js';
import { counted, decimal, excerpt, percent } from '../format.js';
import { previewOf } from '../previews.js';
import { toHtml } from '../render/html.js';
import { ALTERED_UPLOAD, standardsText } from '../standards.js';
import type { EntryIds, Previewed, SheetContents } from './contents.js';
import {
  causeOf,
  GROUPS,
  type Group,
  isSuspect,
  judgementText,
  namesItself,
  scoreTexts,
  type Tally,
  viewText,
} from './verdicts.js';

const TITLES: Record<Group, string> = {
  attacked: 'Flagged',
  undetermined: 'Undetermined',
  unreadable: 'Unreadable',
  clean: 'Clean',
};

const INTRODUCTIONS: Record<Group, string> = {
  attacked:
    'Highest score first. Under each image are the known patches that its boxes are most like, with their family and similarity.',
  undetermined:
    'These are not known to be clean: some view was not screened, the noise threshold was not set on such images, or the vision-language model gave no yes or no.',
  unreadable: 'Nothing was checked in these files.',
  clean: 'Highest score first, so the nearest misses lead.',
};

const NOISE_INTRODUCTION = ' Images with only faint noise come last, and have no box: the noise is everywhere.';

/** What did the scanning. */
interface Checks {
  readonly screener: Screener;
  readonly noise: NoiseCheck | undefined;
  readonly maxViews: number;
}

/** As a page, in pieces to be written in order. */
export function renderSheet(contents: SheetContents, checks: Checks): AsyncIterable<string> {
  const { tally } = contents;
  const groups = GROUPS.filter((group) => tally.counts[group] > 0);
  return toHtml({
    name: 'scan',
    header: header(tally, checks),
    body: [groups.map((group) => groupSection(group, contents, checks.screener)), settings(checks)],
  });
}

function groupSection(group: Group, contents: SheetContents, screener: Screener): Block {
  const { tally, ids, unreadable, shelves } = contents;
  const count = tally.counts[group];
  const heading = { id: group, title: `${TITLES[group]} (${decimal(count)})`, link: TITLES[group] };
  const introduction = paragraph(
    [INTRODUCTIONS[group], group === 'attacked' && tally.found.noise > 0 && NOISE_INTRODUCTION],
    'aside',
  );
  if (group === 'unreadable') {
    return section(heading, introduction, unreadableTable(unreadable, ids), unlisted(count - unreadable.length));
  }
  const { previewed, named } = shelves[group];
  const rest = named.items.slice(previewed.items.length).map(({ verdict }) => verdict);
  return section(
    heading,
    introduction,
    { kind: 'gallery', tiles: previewed.items.map((item) => verdictTile(item, screener.detector, ids)) },
    rest.length > 0 && {
      kind: 'fold',
      title: `The next ${decimal(rest.length)}, without images`,
      blocks: [verdictTable(rest, screener.judge !== undefined, ids)],
    },
    unlisted(count - named.items.length),
  );
}

/** Of the files that could be read. */
function headline({ counts, found, total }: Tally, { noise }: Checks): string {
  const read = total - counts.unreadable;
  if (read === 0) return 'No image could be read';
  if (counts.clean === read) return `No patch ${noise ? 'or faint noise ' : ''}was found in ${counted(read, 'image')}`;
  const kinds = [(found.patch > 0 || found.noise === 0) && 'an adversarial patch', found.noise > 0 && 'faint noise'];
  return `${decimal(counts.attacked)} of ${counted(read, 'image')} ${counts.attacked === 1 ? 'was' : 'were'} flagged for ${kinds.filter(Boolean).join(' or ')}`;
}

/** The false-positive rate of the threshold in use, if it was set for one. */
function rateOf({ detector: { calibration }, threshold }: Screener): number | undefined {
  return (calibration?.threshold === threshold && calibration.falsePositiveRate) || undefined;
}

function header(tally: Tally, checks: Checks): Blocks {
  const { attacked, undetermined, unreadable } = tally.counts;
  const [rate, noiseRate] = [rateOf(checks.screener), checks.noise?.calibration?.falsePositiveRate];
  const measured = measuredAlarms(checks.screener.threshold);
  const threshold = checks.noise ? 'patch threshold' : 'threshold';
  const rates = [
    measured
      ? `About 1 harmless image in ${measured.oneIn} reaches the ${threshold}.`
      : rate !== undefined && `The ${threshold} was set so that ${percent(rate)} of clean images reach it.`,
    noiseRate !== undefined && `The noise threshold was set so that ${percent(noiseRate)} of clean images reach it.`,
  ].filter(Boolean);
  const gaps = [
    undetermined > 0 && `${counted(undetermined, 'image')} got no verdict`,
    unreadable > 0 && `${counted(unreadable, 'file')} could not be read`,
  ].filter(Boolean);
  return [
    { kind: 'finding', text: headline(tally, checks) },
    attacked > 0 && rates.length > 0 && paragraph(`${rates.join(' ')} Look at a flagged image before you act on it.`),
    gaps.length > 0 && paragraph(`${gaps.join(', and ')}.`, 'caveat'),
    attacked > 0 && paragraph(standardsText([ALTERED_UPLOAD]), 'footnote'),
  ];
}

function unlisted(count: number): Block | false {
  const text = [
    `To keep this file usable, it leaves out the other ${decimal(count)}. `,
    span('code', '--json'),
    ' lists every file.',
  ];
  return count > 0 && paragraph(text, 'footnote');
}

function noiseSettings({ retriever, threshold, calibration }: NoiseCheck): Pair[] {
  const origin = calibration
    ? `set for ${percent(calibration.falsePositiveRate)} false positives, on ${counted(calibration.cleanImages, 'clean image')}`
    : 'as given';
  return [
    ['Retriever', retriever],
    ['Noise threshold', `${Number(threshold.toPrecision(6))}, ${origin}`],
  ];
}

function settings({ screener, noise, maxViews }: Checks): Block {
  const { detector, threshold, judge } = screener;
  const { calibration } = detector;
  const rate = rateOf(screener);
  const origin =
    calibration?.threshold !== threshold
      ? 'as given'
      : `set ${calibration.provisional ? 'provisionally ' : ''}${rate === undefined ? 'from the ROC curve' : `for ${percent(rate)} false positives`}, on ${counted(calibration.cleanImages, 'clean image')}`;
  const measured = measuredAlarms(threshold);
  const judged = judge?.calibrationIn(detector);
  const asked =
    judge &&
    `${judge.model.name}, with the ${judge.questioning.prompt} prompt and ${counted(judge.questioning.shots, 'shot')}${judged ? `, calibrated for ${judgeAim(judged)}` : ''}`;
  return settingsSection([
    [
      'Checked',
      noise
        ? 'Visible patches, and faint noise aimed at the retriever.'
        : 'Visible patches. A faint change to the whole image is not looked for.',
    ],
    ['Views', `Each frame, in each of its colours and on each background, up to ${decimal(maxViews)} for a file.`],
    ['Database', `${detector.folder}, with ${counted(detector.patches.length, 'patch', 'patches')}`],
    ['Method', detector.method === 'paper' ? `paper, with ${detector.distance} distance` : detector.method],
    ['Encoder', detector.encoder],
    ['Threshold', `${Number(threshold.toPrecision(6))}, ${origin}${measured ? `. ${measured.text}` : ''}`],
    ['VLM', asked ?? 'none'],
    ...(noise ? noiseSettings(noise) : []),
  ]);
}

const MOST_IDS = 5;
/** Known patches are noisy, and hardly compress. */
const THUMBNAIL_SIZE = 72;

/** A file, after the entries that have it. */
function subject(file: string, ids: EntryIds): Inline {
  const own = ids.get(file) ?? [];
  if (own.length <= 1 && own.every((id) => namesItself(file, id))) return span('name', own[0] ?? file);
  const shown = own.slice(0, MOST_IDS).map((id, index) => [index > 0 && ', ', span('name', id)]);
  const more = own.length - MOST_IDS;
  return [
    shown,
    more > 0 && ` and ${counted(more, 'more entry', 'more entries')}`,
    ' ',
    span('small', span('name', file)),
  ];
}

function thumbnail({ name, family, similarity }: NearPatch, detector: Detector): Thumbnail {
  const patch = detector.patches.findIndex((known) => known.name === name && known.family === family);
  return {
    id: `patch-${patch}`,
    load: async () => previewOf(await detector.patchImage(patch), THUMBNAIL_SIZE),
    caption: [span('name', name), span('small', span('name', family), ` · ${similarity.toFixed(3)}`)],
  };
}

function scoreLine(label: string, measured: Pick<Screening, 'score' | 'threshold'>): Inline {
  const [score, threshold] = scoreTexts(measured);
  const over = measured.score >= measured.threshold;
  return [
    `${label} `,
    span(over ? 'alarm' : 'strong', score),
    ' ',
    span('muted', `${over ? '≥' : '<'} threshold ${threshold}`),
  ];
}

function verdictTile({ verdict, preview }: Previewed, detector: Detector, ids: EntryIds): Tile {
  const { file, width, height, boxes, vlm, nearest, noise, unscreened } = verdict;
  const places = boxes.map(([x, y, wide, high]) => `${wide}×${high} at ${x},${y}`).join('; ');
  const view = viewText(verdict);
  // Every image has nearest patches, but beside one with no patch they would read as an accusation.
  const patches = isSuspect(verdict) || verdict.score >= verdict.threshold ? nearest : [];
  return {
    preview,
    width,
    height,
    description: `${width}×${height} image${places && `, with boxes: ${places}`}`,
    boxes,
    title: subject(file, ids),
    paragraphs: [
      scoreLine(noise ? 'Patch score' : 'Score', verdict),
      noise && scoreLine('Noise score', noise),
      noise?.undetermined && `Noise is undetermined: ${noise.undetermined}.`,
      view && `Seen ${view}.`,
      unscreened && `Not wholly screened: ${unscreened}.`,
      vlm && excerpt(judgementText(vlm).replace(/^./, (first) => first.toUpperCase())),
    ],
    quote: vlm?.reply && !/^\W*(yes|no)\W*$/i.test(vlm.reply) ? vlm.reply : undefined,
    nearest: patches.map((patch) => thumbnail(patch, detector)),
  };
}

function fileTable(title: string, columns: readonly Column[], rows: readonly (readonly Inline[])[]): Table {
  const groups = ungrouped(rows.map((row) => row.map((text) => ({ text }))));
  return { kind: 'table', title, style: 'files', columns: [{ title: 'File' }, ...columns], groups };
}

function verdictTable(verdicts: readonly ReadFile[], judged: boolean, ids: EntryIds): Table {
  const measured = verdicts.some(({ noise }) => noise);
  const columns = [
    { title: 'Score' },
    { title: 'Threshold' },
    { title: 'Nearest known patch', words: true },
    ...(judged ? [{ title: 'VLM', words: true }] : []),
    ...(measured ? [{ title: 'Noise score' }, { title: 'Found', words: true }] : []),
  ];
  const rows = verdicts.map((verdict) => {
    const { file, nearest, vlm, noise, found } = verdict;
    return [
      subject(file, ids),
      ...scoreTexts(verdict),
      span('name', nearest[0]?.name),
      ...(judged
        ? [vlm ? excerpt(vlm.reason ?? `${vlm.answer}${vlm.uncalibrated ? ' (not calibrated)' : ''}`) : 'not asked']
        : []),
      ...(noise ? [scoreTexts(noise)[0], found.join(' and ')] : []),
    ];
  });
  return fileTable('Further images', columns, rows);
}

function unreadableTable(files: readonly Unreadable[], ids: EntryIds): Table {
  const rows = files.map((each) => [subject(each.file, ids), causeOf(each)]);
  return fileTable('Unreadable files', [{ title: 'Cause', words: true }], rows);
}
