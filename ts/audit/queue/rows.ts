/** What a worker may send for one row of one query. Both sides derive the paths, and neither takes the other's word. */

import { range } from '../../base/arrays.js';
import { FLOORS, floorImage, REPEAT } from '../floors.js';
import { crafts } from '../plan.js';
import { type AuditRecord, CLEAN, generatorImagePath, imagePath, RECORD, type Trial, UNDEFENDED } from '../records.js';
import { probeOf } from '../smallest.js';

/** The clean image, a trial or a floor. */
export type JobTrial = Trial & { readonly findsSmallest?: boolean };

const STRICT_RECORD = RECORD.strict();

function imageOf(id: string, row: JobTrial): string {
  return FLOORS.includes(row) ? floorImage(id, row) : imagePath(id, row);
}

/** The images that work on the row may leave, relative to the run's folder. */
export function picturesOf(id: string, row: JobTrial): string[] {
  const probes = range(row.findsSmallest ? row.epsilon : 0).map((epsilon) => imagePath(id, probeOf(row, epsilon)));
  return [
    ...(crafts(row) && row !== REPEAT ? [imageOf(id, row)] : []),
    ...(row.attack === CLEAN.attack || FLOORS.includes(row) ? [] : [generatorImagePath(id, row.epsilon)]),
    ...probes,
  ];
}

export function isOfRow(record: AuditRecord, row: JobTrial): boolean {
  const { attack, epsilon, patchSize, steps, defense = UNDEFENDED, adaptive = false } = row;
  const wanted = { attack, epsilon, patchSize, steps, defense, adaptive };
  return Object.entries(wanted).every(([name, value]) => record[name as keyof typeof wanted] === value);
}

export function isRecord(given: unknown): given is AuditRecord {
  return STRICT_RECORD.safeParse(given).success;
}

/** Why a record cannot be that of its row, if it cannot. `sent`: the images that have come for its query. */
export function flawOf(record: AuditRecord, row: JobTrial, k: number, sent: ReadonlySet<string>): string | undefined {
  const { id, image, generatorImage, smallestImage, retrieved, scores, positive, distance } = record;
  const own = picturesOf(id, row);
  const named = [image, generatorImage, smallestImage].filter((path) => path !== undefined);
  const allowed = [imageOf(id, row), imagePath(id, CLEAN), ...own];
  if (image !== imageOf(id, row) || named.some((path) => !allowed.includes(path))) return "names another's image";
  if (crafts(row) && named.some((path) => own.includes(path) && !sent.has(path))) return 'came without its image';
  if (distance > row.epsilon && !FLOORS.includes(row)) return 'lies outside its ε';
  const sound = retrieved.length <= k && [scores, positive].every(({ length }) => length === retrieved.length);
  return sound ? undefined : 'has lists of the wrong length';
}
