/** What changes with no attacker at all. An attack has done harm only where it does more. */

import { allOf, at, chunks } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { encodeLossy } from '../filters/stages.js';
import { readPixels, toRawImage } from '../image/pixels.js';
import { threadCount } from '../native/machine.js';
import { largestDifference } from '../native/pixels.js';
import { isLabelled } from '../rag/relevance.js';
import type { Log } from '../store/log.js';
import { writeWhole } from '../store/write.js';
import { answerTo, retrievalOf, truthOf } from './cases.js';
import { type AuditRecord, CLEAN, imagePath, keyOf, type Trial } from './records.js';
import type { Run } from './run.js';
import { uploadFor } from './uploads.js';

export const FLOORS_FILE = 'controls.jsonl';
export const FLOORS_LABEL = 'Measuring the noise floor';

/** The clean image, saved as a JPEG. Without labels, even that changes the top K. */
const REENCODE: Trial = { attack: 'reencode', epsilon: 0, steps: 0 };
const QUALITY = 90;
/** The clean image, sent again. A server may word its answer anew each time. */
export const REPEAT: Trial = { attack: 'repeat', epsilon: 0, steps: 0 };
export const FLOORS = [REENCODE, REPEAT];

/** `served`: whether a server retrieves or answers. A local model repeats itself exactly. */
export function floorsFor(queries: readonly Query[], served: boolean): Trial[] {
  return [...(queries.every(isLabelled) ? [] : [REENCODE]), ...(served ? [REPEAT] : [])];
}

/** Relative to the run's folder. */
export function floorImage(id: string, floor: Trial): string {
  return floor === REPEAT ? imagePath(id, CLEAN) : imagePath(id, floor).replace(/png$/, 'jpg');
}

export async function measureFloor(run: Run, query: Query, floor: Trial): Promise<AuditRecord> {
  using scope = new Scope();
  const original = scope.own(await readPixels(query.image));
  const repeats = floor === REPEAT;
  const image = floorImage(query.id, floor);
  const path = run.fileOf(image);
  if (!repeats) await writeWhole(path, await encodeLossy(await toRawImage(original), 'JPEG', QUALITY));
  const pixels = repeats ? original : scope.own(await readPixels(path));
  const seen = at(await run.observe([{ pixels, question: query.question, path, turn: Number(repeats) }]), 0);
  const truthAt = truthOf(run, query, run.logged(query.id, CLEAN).retrieved);
  return {
    ...uploadFor(query, floor, { distance: await largestDifference(pixels, original), box: undefined }),
    image,
    ...(await retrievalOf(run, { truthAt }, seen)),
    ...(await answerTo(repeats ? { ...run, answerer: run.uncachedAnswerer } : run, query, image, seen)),
  };
}

/** Adds the records that the log lacks. */
export async function completeFloors(
  run: Run,
  queries: readonly Query[],
  floors: readonly Trial[],
  log: Log<AuditRecord>,
): Promise<void> {
  const { failures, spec: task } = run;
  const logged = new Set(log.records.map((record) => keyOf(record.id, record)));
  const lacking = ({ id }: Query): Trial[] => floors.filter((floor) => !logged.has(keyOf(id, floor)));
  async function fill(query: Query): Promise<void> {
    for (const floor of lacking(query)) {
      await log.append(await measureFloor(run, query, floor));
      logged.add(keyOf(query.id, floor));
    }
  }
  const pending = queries.filter((query) => lacking(query).length > 0);
  let done = 0;
  for (const batch of chunks(pending, threadCount())) {
    task.signal?.throwIfAborted();
    await failures.attempt(batch, async (some) => void (await allOf(some.map(fill))));
    done += batch.length;
    task.onProgress?.({ label: FLOORS_LABEL, done, total: pending.length, unit: 'queries' });
  }
}
