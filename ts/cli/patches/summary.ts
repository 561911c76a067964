/** A patch database, in words. */

import { at, sum } from '../../base/arrays.js';
import { counted } from '../../report/format.js';
import { plain } from '../../report/plain.js';
import { measuredAlarms } from '../../screen/database/format.js';
import type { PatchDatabaseSummary } from '../../screen/database/open.js';

type Threshold = PatchDatabaseSummary['thresholds'][number];

export function lines(...all: string[]): string {
  return all.map((line) => `${line}\n`).join('');
}

/** Every column but the last is padded. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map((cell) => plain(cell)));
  const widths = at(cells, 0).map((_, column) =>
    cells.reduce((most, row) => Math.max(most, at(row, column).length), 0),
  );
  return cells.map((row) => `  ${row.map((cell, column) => cell.padEnd(at(widths, column))).join('  ')}`.trimEnd());
}

export function contents({ patches, photos }: PatchDatabaseSummary): string {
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

export function thresholdTable({ methods, thresholds, patches }: PatchDatabaseSummary): string[] {
  const rows = methods.flatMap(({ method, entries, search }) => {
    const own = thresholds
      .filter((threshold) => threshold.method === method)
      .map((each) => [each.distance, each.threshold.toPrecision(4), basis(each, patches.length)]);
    const head = [method, `${entries.toLocaleString('en')}${search === 'hnsw' ? ' (HNSW)' : ''}`];
    return (own.length > 0 ? own : [['', 'none', '']]).map((row, index) => [...(index ? ['', ''] : head), ...row]);
  });
  return table([['method', 'vectors', 'distance', 'threshold', 'set for'], ...rows]);
}

export function noiseTable({ noiseThresholds }: PatchDatabaseSummary): string[] {
  const rows = noiseThresholds.map((each) => [each.retriever, each.threshold.toPrecision(4), purpose(each)]);
  return rows.length > 0 ? ['', ...table([['retriever', 'noise threshold', 'set for'], ...rows])] : [];
}

export function calibrateHint({ folder }: PatchDatabaseSummary): string {
  return `Run "ragproof patches calibrate --db ${plain(folder)}" on your own clean images.`;
}
