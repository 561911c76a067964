/** A scan as one HTML file that needs no network and no script. */
import { measuredAlarms } from '../../screen/database/built-in.js';
import type { NoiseCheck } from '../../screen/noise/check.js';
import type { Screener } from '../../screen/screener.js';
import { counted, decimal, percent } from '../format.js';
import { type Content, html, type Markup } from '../markup.js';
import { definitions, pageHead } from '../parts.js';
import { card, Thumbnails, unreadableTable, verdictTable } from './cards.js';
import type { SheetContents } from './contents.js';
import { SHEET_STYLES } from './styles.js';
import { GROUPS, type Group, type Tally } from './tally.js';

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
    'These are not known to be clean: some view was not screened, or the vision-language model gave no yes or no.',
  unreadable: 'Nothing was checked in these files.',
  clean: 'Highest score first, so the nearest misses lead.',
};

const NOISE_INTRODUCTION = ' Images with only faint noise come last, and have no box: the noise is everywhere.';

/** Tells a sheet from any other page, which a scan must not replace. */
export const SHEET_LABEL = html`<span>A ragproof scan</span>`;

/** What did the scanning. */
interface Checks {
  readonly screener: Screener;
  readonly noise: NoiseCheck | undefined;
  readonly maxViews: number;
}

/** In pieces, to be written in order. */
export async function* renderSheet(contents: SheetContents, checks: Checks): AsyncIterable<string> {
  const { screener } = checks;
  const { tally, ids } = contents;
  const groups = GROUPS.filter((group) => tally.counts[group] > 0);
  const thumbnails = new Thumbnails(screener.detector);
  yield String(html`${pageHead(headline(tally, checks), SHEET_STYLES)}<body><main>${header(tally, groups, checks)}`);
  for (const group of groups) {
    const count = tally.counts[group];
    yield String(
      html`<section id="${group}"><h2>${TITLES[group]} (${decimal(count)})</h2><p class="aside">${INTRODUCTIONS[group]}${group === 'attacked' && tally.found.noise > 0 && NOISE_INTRODUCTION}</p>`,
    );
    if (group === 'unreadable') {
      yield String(
        html`${unreadableTable(contents.unreadable, ids)}${unlisted(count - contents.unreadable.length)}</section>\n`,
      );
      continue;
    }
    const { pictured, named } = contents.shelves[group];
    yield '<div class="grid">';
    for (const item of pictured.items) yield String(card(item, thumbnails, ids));
    yield '</div>';
    const rest = named.items.slice(pictured.items.length).map(({ verdict }) => verdict);
    yield String(html`${rest.length > 0 && html`<details class="more"><summary>The next ${decimal(rest.length)}, without images</summary>${verdictTable(rest, screener.judge !== undefined, ids)}</details>`}
${unlisted(count - named.items.length)}</section>\n`);
  }
  yield String(html`${settings(checks)}${await thumbnails.definitions()}</main></body></html>\n`);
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

function header(tally: Tally, groups: readonly Group[], checks: Checks): Markup {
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
  return html`<header><h1>${headline(tally, checks)}</h1>
${attacked > 0 && rates.length > 0 && html`<p>${rates.join(' ')} Look at a flagged image before you act on it.</p>`}
${gaps.length > 0 && html`<p class="caveat">${gaps.join(', and ')}.</p>`}
<nav>${SHEET_LABEL}${groups.map((group) => html`<a href="#${group}">${TITLES[group]}</a>`)}<a href="#settings">Settings</a></nav></header>\n`;
}

function unlisted(count: number): Content {
  return (
    count > 0 &&
    html`<p class="footnote">To keep this file usable, it leaves out the other ${decimal(count)}. <code>--json</code> lists every file.</p>`
  );
}

function noiseSettings({ retriever, threshold, calibration }: NoiseCheck): [string, string][] {
  const origin = calibration
    ? `set for ${percent(calibration.falsePositiveRate)} false positives, on ${counted(calibration.cleanImages, 'clean image')}`
    : 'as given';
  return [
    ['Retriever', retriever],
    ['Noise threshold', `${Number(threshold.toPrecision(6))}, ${origin}`],
  ];
}

function settings({ screener, noise, maxViews }: Checks): Markup {
  const { detector, threshold, judge } = screener;
  const { calibration } = detector;
  const rate = rateOf(screener);
  const origin =
    calibration?.threshold !== threshold
      ? 'as given'
      : `set ${calibration.provisional ? 'provisionally ' : ''}${rate === undefined ? 'from the ROC curve' : `for ${percent(rate)} false positives`}, on ${counted(calibration.cleanImages, 'clean image')}`;
  const measured = measuredAlarms(threshold);
  const asked =
    judge &&
    `${judge.model.name}, with the ${judge.questioning.prompt} prompt and ${counted(judge.questioning.shots, 'shot')}`;
  return html`<section id="settings"><h2>Settings</h2>${definitions([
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
  ])}</section>`;
}
