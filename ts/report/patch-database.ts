/** What the commands that make, grow, list and prepare a patch database print. */

import { at, sum } from '../base/arrays.js';
import type { AddedPatches } from '../screen/database/build.js';
import { measuredAlarms } from '../screen/database/format.js';
import type { PatchDatabaseSummary } from '../screen/database/open.js';
import type { PreparedScreen } from '../screen/prepare.js';
import { counted, decimal } from './format.js';
import { plain } from './plain.js';

type Threshold = PatchDatabaseSummary['thresholds'][number];

function lines(...all: string[]): string {
  return all.map((line) => `${line}\n`).join('');
}

/** Every column but the last is padded. */
function table(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map((cell) => plain(cell)));
  const widths = at(cells, 0).map((_, column) =>
    cells.reduce((most, row) => Math.max(most, at(row, column).length), 0),
  );
  return cells.map((row) => `  ${row.map((cell, column) => cell.padEnd(at(widths, column))).join('  ')}`.trimEnd());
}

function contents({ patches, photos }: PatchDatabaseSummary): string {
  const families = counted(new Set(patches.map(({ family }) => family)).size, 'family', 'families');
  const examples = counted(sum(patches.map((patch) => patch.examples)), 'example');
  return `${counted(patches.length, 'patch', 'patches')} in ${families}, with ${examples} on ${counted(photos, 'photo')}`;
}

function purpose({ falsePositiveRate, cleanImages }: Pick<Threshold, 'falsePositiveRate' | 'cleanImages'>): string {
  const aim =
    falsePositiveRate === null ? 'ROC' : `${Number((100 * falsePositiveRate).toPrecision(3))}% false positives`;
  return `${aim} on ${counted(cleanImages, 'clean photo')}`;
}

function basis(threshold: Threshold, held: number): string {
  const { patches, provisional } = threshold;
  const then = patches === held ? '' : `, with ${counted(patches, 'patch', 'patches')}`;
  const measured = measuredAlarms(threshold.threshold);
  const expected = measured && !then ? `; about 1 in ${measured.oneIn} on others` : '';
  return `${provisional ? 'provisional: ' : ''}${purpose(threshold)}${then}${expected}`;
}

function thresholdTable({ methods, thresholds, patches }: PatchDatabaseSummary): string[] {
  const rows = methods.flatMap(({ method, entries, search }) => {
    const own = thresholds
      .filter((threshold) => threshold.method === method)
      .map((each) => [each.distance, each.threshold.toPrecision(4), basis(each, patches.length)]);
    const head = [method, `${entries.toLocaleString('en')}${search === 'hnsw' ? ' (HNSW)' : ''}`];
    return (own.length > 0 ? own : [['', 'none', '']]).map((row, index) => [...(index ? ['', ''] : head), ...row]);
  });
  return table([['method', 'vectors', 'distance', 'threshold', 'set for'], ...rows]);
}

function noiseTable({ noiseThresholds }: PatchDatabaseSummary): string[] {
  const rows = noiseThresholds.map((each) => [each.retriever, each.threshold.toPrecision(4), purpose(each)]);
  return rows.length > 0 ? ['', ...table([['retriever', 'noise threshold', 'set for'], ...rows])] : [];
}

function calibrateHint({ folder }: PatchDatabaseSummary): string {
  return `Run "ragproof patches calibrate --db ${plain(folder)}" on your own clean images.`;
}

export function builtText(made: PatchDatabaseSummary): string {
  const provisional = made.thresholds.find((threshold) => threshold.provisional);
  return lines(
    plain(`Stored ${contents(made)}, in ${made.folder} with ${made.encoder}.`),
    ...thresholdTable(made),
    provisional
      ? `A threshold set on only ${counted(provisional.cleanImages, 'clean photo')} says little about false positives.`
      : "The threshold is the built-in database's, and was set with its patches.",
    calibrateHint(made),
  );
}

export function addedText(grown: AddedPatches): string {
  const { added, folder, thresholds } = grown;
  const head = plain(`Added ${counted(added.length, 'patch', 'patches')}. ${folder} holds ${contents(grown)}.`);
  if (added.length === 0 || thresholds.length === 0) return lines(head);
  return lines(
    head,
    'Its thresholds stay. They were set on fewer patches, so false positives may have risen.',
    calibrateHint(grown),
  );
}

export function listedText(held: PatchDatabaseSummary): string {
  const rows = held.patches
    .toSorted((a, b) => a.family.localeCompare(b.family, 'en'))
    .map(({ family, name, examples }) => [family, name, String(examples)]);
  return lines(
    ...table([['family', 'patch', 'examples'], ...rows]),
    '',
    plain(`${held.folder} holds ${contents(held)}.`),
    plain(`Its encoder is ${held.encoder}.`),
    ...thresholdTable(held),
    ...noiseTable(held),
  );
}

export function preparedText({ folder, encoder, patches, bytes }: PreparedScreen): string {
  const held = `${counted(patches, 'patch', 'patches')} and ${plain(encoder)}, ${decimal(bytes / 1e6)} MB`;
  return lines(`${plain(folder)} holds ${held}.`, 'Pass it to "ragproof scan" as --db, or to openScreen as db.');
}
