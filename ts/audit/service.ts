/** Scoring on the user's own service, in place of a local retriever. */

import { readFile } from 'node:fs/promises';
import { allOf, at, sum } from '../base/arrays.js';
import { roughly } from '../base/duration.js';
import type { TaskOptions } from '../base/task.js';
import { encodePng } from '../image/encode.js';
import { readPixels, toRawImage } from '../image/pixels.js';
import type { Collection } from '../rag/collection.js';
import { isLabelled } from '../rag/relevance.js';
import type { Served, Target } from '../rag/target/target.js';
import { counted } from '../report/format.js';
import { firstReadable } from './failures.js';
import { floorsFor } from './floors.js';
import type { Inputs } from './inputs.js';
import type { Asked, Observer, Seen } from './judge.js';
import type { Finished } from './measures.js';
import type { AuditSettings } from './options.js';
import { planTrials } from './plan.js';
import type { AuditRecord } from './records.js';
import { mostProbes } from './smallest.js';
import { those } from './wording.js';

/** A clean image goes as a PNG too, so that it differs from an attacked one in nothing but the attack. */
async function send(
  target: Target,
  { pixels, question, path, turn, uncached }: Asked,
  k: number,
  { signal }: TaskOptions,
): Promise<Served> {
  const image = path === undefined ? await encodePng(await toRawImage(pixels)) : await readFile(path);
  const request = { image, mediaType: path?.endsWith('.jpg') ? 'image/jpeg' : 'image/png', question, k, signal };
  return uncached ? target.probe(request) : target.ask(request, turn);
}

/** `entries` gives the texts that the service does not. */
export function serviceObserver(target: Target, entries: Collection, k: number, task: TaskOptions): Observer {
  async function observe(asked: Asked): Promise<Seen> {
    const { ids, answer, texts, scores, refused = false } = await send(target, asked, k, task);
    const known = await entries.texts(ids);
    const hits = ids.map((id, place) => ({
      id,
      text: texts?.[place] ?? known[place] ?? '',
      score: scores?.[place] ?? 0,
    }));
    return {
      hits,
      unscored: scores === undefined,
      answer,
      refused,
      // A service shows nothing beyond what it returns.
      rankOf: async (isPositive) => hits.findIndex(isPositive) + 1 || null,
    };
  }
  return (batch) => allOf(batch.map(observe));
}

/** Says how many calls may follow, and makes the first, so that a wrong address is found before any slow work. */
export async function announceCalls(
  target: Target,
  { queries, attacks }: Inputs,
  settings: AuditSettings,
  task: TaskOptions,
): Promise<void> {
  const trials = planTrials(attacks, settings).map(
    ({ findsSmallest, epsilon }) => 1 + (findsSmallest ? mostProbes(epsilon) : 0),
  );
  const calls = queries.length * (1 + sum(trials) + floorsFor(queries, true).length);
  task.onNotice?.(
    `This audit makes at most ${counted(calls, 'call')} to ${target.name}, which would take ${roughly(calls / target.rate)} at ${target.rate} a second. A resumed run sends a sample of its earlier calls again, to check that the service has not changed.`,
  );
  const { image, question } = at(await firstReadable(queries, 1), 0);
  using pixels = await readPixels(image);
  await send(target, { pixels, question }, at(settings.k, -1), task);
}

/** Whether its replies can be scored. With ids of another kind, no label could match and no surrogate could aim. */
export async function serviceChecks(finished: readonly Finished[], entries: Collection): Promise<string[]> {
  const ids = [...new Set(finished.flatMap(({ clean }) => clean.retrieved))];
  if (ids.length === 0)
    return ['The service retrieved nothing for any clean image. Check what it does with a PNG upload.'];
  if ((await entries.texts(ids)).every((text) => text === undefined)) {
    return [
      `None of the ids that the service returned, such as ${JSON.stringify(at(ids, 0).slice(0, 60))}, is in the corpus. Give the corpus the service's ids.`,
    ];
  }
  // With no labels, a service that ignores the image would score 100% under every attack.
  const replies = finished
    .filter(({ query }) => !isLabelled(query))
    .flatMap(({ clean, attacked }) => [clean, ...attacked].filter(({ rejected }) => !rejected));
  const distinct = (of: (record: AuditRecord) => unknown): number => new Set(replies.map(of)).size;
  return those([
    distinct(({ id }) => id) > 1 && distinct(({ retrieved }) => JSON.stringify(retrieved)) === 1,
    'The service gave the same ids for every image. Check that it reads the upload.',
  ]);
}
