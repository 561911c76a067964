/** What the commands that make, grow, list and prepare a patch database print. */

import { sum } from '../base/arrays.js';
import type { AddedPatches } from '../screen/database/build.js';
import { measuredAlarms } from '../screen/database/format.js';
import type { PatchDatabaseSummary } from '../screen/database/open.js';
import type { ImageKind } from '../screen/image-kind.js';
import { judgeName, unfitness } from '../screen/judge/calibration.js';
import type { PreparedScreen } from '../screen/prepare.js';
import { judgeAim, probabilityText } from './calibration.js';
import { type Blocks, lines, type Table, tight, ungrouped } from './document.js';
import { counted, decimal } from './format.js';
import { toTerminal } from './render/terminal.js';

type Threshold = PatchDatabaseSummary['thresholds'][number];

/** Each group of blocks stands together, with an empty line before the next. */
function printed(...groups: readonly Blocks[]): string {
  return toTerminal({ header: [], body: groups.map((blocks) => tight(blocks)) });
}

function listing(title: string, titles: readonly string[], rows: readonly (readonly string[])[]): Table {
  return {
    kind: 'table',
    title,
    style: 'listing',
    columns: titles.map((each) => ({ title: each, words: true })),
    groups: ungrouped(rows.map((row) => row.map((text) => ({ text })))),
  };
}

function contents({ patches, photos }: PatchDatabaseSummary): string {
  const families = counted(new Set(patches.map(({ family }) => family)).size, 'family', 'families');
  const examples = counted(sum(patches.map((patch) => patch.examples)), 'example');
  return `${counted(patches.length, 'patch', 'patches')} in ${families}, with ${examples} on ${counted(photos, 'photo')}`;
}

function purpose({
  falsePositiveRate,
  cleanImages,
  mostly = 'photo',
}: Pick<Threshold, 'falsePositiveRate' | 'cleanImages'> & { mostly?: ImageKind }): string {
  const aim =
    falsePositiveRate === null ? 'ROC' : `${Number((100 * falsePositiveRate).toPrecision(3))}% false positives`;
  return `${aim} on ${counted(cleanImages, `clean ${mostly}`)}`;
}

function basis(threshold: Threshold, held: number): string {
  const { patches, provisional } = threshold;
  const then = patches === held ? '' : `, with ${counted(patches, 'patch', 'patches')}`;
  const measured = measuredAlarms(threshold.threshold);
  const expected = measured && !then ? `; about 1 in ${measured.oneIn} on others` : '';
  return `${provisional ? 'provisional: ' : ''}${purpose(threshold)}${then}${expected}`;
}

function thresholdTable({ methods, thresholds, patches }: PatchDatabaseSummary): Table {
  const rows = methods.flatMap(({ method, entries, search }) => {
    const own = thresholds
      .filter((threshold) => threshold.method === method)
      .map((each) => [each.distance, each.threshold.toPrecision(4), basis(each, patches.length)]);
    const head = [method, `${entries.toLocaleString('en')}${search === 'hnsw' ? ' (HNSW)' : ''}`];
    return (own.length > 0 ? own : [['', 'none', '']]).map((row, index) => [...(index ? ['', ''] : head), ...row]);
  });
  return listing('Thresholds', ['method', 'vectors', 'distance', 'threshold', 'set for'], rows);
}

function noiseTable({ noiseThresholds }: PatchDatabaseSummary): Table {
  const rows = noiseThresholds.map((each) => [each.retriever, each.threshold.toPrecision(4), purpose(each)]);
  return listing('Noise thresholds', ['retriever', 'noise threshold', 'set for'], rows);
}

function judgeTable({ judgeThresholds }: PatchDatabaseSummary): Table {
  const rows = judgeThresholds.map((each) => [
    judgeName(each),
    each.method === 'paper' ? `paper, ${each.distance}` : each.method,
    unfitness(each) ? 'refused' : probabilityText(each.threshold),
    each.auc.toFixed(3),
    judgeAim(each),
  ]);
  return listing('Judges', ['judge', 'method', 'threshold', 'AUC', 'set for'], rows);
}

function calibrateHint({ folder }: PatchDatabaseSummary): string {
  return `Run "ragproof patches calibrate --db ${folder}" on your own clean images.`;
}

export function builtText(made: PatchDatabaseSummary): string {
  const provisional = made.thresholds.find((threshold) => threshold.provisional);
  const caveat = provisional
    ? `A threshold set on only ${counted(provisional.cleanImages, 'clean photo')} says little about false positives.`
    : "The threshold is the built-in database's, and was set with its patches.";
  return printed([
    lines(`Stored ${contents(made)}, in ${made.folder} with ${made.encoder}.`),
    thresholdTable(made),
    lines(caveat, calibrateHint(made)),
  ]);
}

export function addedText(grown: AddedPatches): string {
  const { added, folder, thresholds } = grown;
  const stale = 'Its thresholds stay. They were set on fewer patches, so false positives may have risen.';
  return printed([
    lines(`Added ${counted(added.length, 'patch', 'patches')}. ${folder} holds ${contents(grown)}.`),
    added.length > 0 && thresholds.length > 0 && lines(stale, calibrateHint(grown)),
  ]);
}

export function listedText(held: PatchDatabaseSummary): string {
  const rows = held.patches
    .toSorted((a, b) => a.family.localeCompare(b.family, 'en'))
    .map(({ family, name, examples }) => [family, name, String(examples)]);
  return printed(
    [listing('Patches', ['family', 'patch', 'examples'], rows)],
    [lines(`${held.folder} holds ${contents(held)}.`, `Its encoder is ${held.encoder}.`), thresholdTable(held)],
    [noiseTable(held)],
    [judgeTable(held)],
  );
}

export function preparedText({ folder, encoder, patches, bytes }: PreparedScreen): string {
  const held = `${counted(patches, 'patch', 'patches')} and ${encoder}, ${decimal(bytes / 1e6)} MB`;
  return printed([lines(`${folder} holds ${held}.`, 'Pass it to "ragproof scan" as --db, or to openScreen as db.')]);
}
