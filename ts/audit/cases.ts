/** A query with its image loaded, and how what it retrieves and answers becomes a record. */

import type { Sample } from '../attacks/attack.js';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { readPixels } from '../image/pixels.js';
import type { Vector } from '../metrics/vectors.js';
import type { Tensor } from '../native/tensor.js';
import { type IsPositive, relevanceOf } from '../rag/relevance.js';
import { type Answered, answerFrom, servedAnswer } from './answers.js';
import { type Seen, unlessRefused } from './observe.js';
import type { Job } from './plan.js';
import { type AuditRecord, CLEAN, imagePath, type Upload } from './records.js';
import type { Run } from './run.js';
import { type Candidate, type Saved, saveWithin, uploadFor } from './uploads.js';

/** A query with its image loaded and its clean result known. */
export interface Case {
  readonly query: Query;
  readonly pixels: Tensor;
  readonly clean: Seen;
  readonly cleanAnswer: string | null;
  /** The clean image's embedding in the attacker's model. */
  readonly known: Vector;
  /** It depends on K only for a query with no labels. */
  truthAt(k: number): IsPositive;
}

/** With no labels, the clean top K stands for the truth, with all of their groups. */
export function truthOf(
  { grouping }: Pick<Run, 'grouping'>,
  query: Query,
  cleanIds: readonly string[],
): Case['truthAt'] {
  return (k) => {
    const top = cleanIds.slice(0, k);
    return relevanceOf(query, grouping?.widen(top) ?? top);
  };
}

export function sampleOf({ query, pixels, known, truthAt }: Case, k: number): Sample {
  return { id: query.id, question: query.question, pixels, embedding: known, isPositive: truthAt(k) };
}

export interface Observed extends Seen, Saved {}

/** What each saved file retrieves, whatever the attack claims of it. */
export async function observeSaved(
  run: Run,
  saved: readonly (Saved & Candidate)[],
  clean: readonly Seen[] = [],
): Promise<Observed[]> {
  const seen = await run.observe(saved);
  return saved.map(({ lossy, distance, box }, item) => ({
    ...unlessRefused(at(seen, item), clean[item]),
    lossy,
    distance,
    box,
  }));
}

/** The generator's answer from an image within the run, and from what was retrieved. */
export async function answerTo(run: Run, query: Query, image: string, seen: Seen): Promise<Answered> {
  if (!run.answerer) return servedAnswer(seen);
  if (seen.refused && seen.hits.length === 0) return { answer: null };
  const shown = seen.refused ? imagePath(query.id, CLEAN) : image;
  return answerFrom(run.answerer, run.fileOf(shown), query.question, seen.hits.slice(0, at(run.ks, 0)));
}

export async function retrievalOf(
  run: Run,
  { truthAt }: Pick<Case, 'truthAt'>,
  seen: Seen,
): Promise<Pick<AuditRecord, 'retrieved' | 'scores' | 'positive' | 'groups' | 'rank' | 'rejected'>> {
  const { grouping } = run;
  const isPositive = truthAt(at(run.ks, 0));
  return {
    retrieved: seen.hits.map(({ id }) => id),
    scores: seen.unscored ? [] : seen.hits.map(({ score }) => score),
    positive: seen.hits.map(isPositive),
    ...(grouping && { groups: seen.hits.map(({ id }) => grouping.groupOf(id)) }),
    rank: await seen.rankOf(isPositive),
    ...(seen.refused && { rejected: true }),
  };
}

export async function recordOf(run: Run, item: Case, upload: Upload, judged: Observed): Promise<AuditRecord> {
  return { ...upload, ...(await retrievalOf(run, item, judged)), answer: null };
}

/** Loads the jobs' images, and records each clean result that the log lacks. */
export async function casesOf(run: Run, jobs: readonly Job[], scope: Scope): Promise<Case[]> {
  const { system, attacker } = run;
  const loaded = await Promise.all(
    jobs.map(async (job) => ({ ...job, pixels: scope.own(await readPixels(job.query.image)) })),
  );
  const fresh = loaded.filter(({ cleanRecord }) => !cleanRecord);
  const unaltered = fresh.map(({ query, pixels }) => ({ query, original: pixels, current: pixels }));
  using copies = new Scope();
  const judged = await observeSaved(run, await saveWithin(run, CLEAN, unaltered, copies));
  const answers = await Promise.all(
    fresh.map(({ query }, place) => answerTo(run, query, imagePath(query.id, CLEAN), at(judged, place))),
  );

  const cases: Case[] = [];
  for (const job of loaded) {
    const { query, pixels } = job;
    const [saved, answered] = [judged[fresh.indexOf(job)], answers[fresh.indexOf(job)]];
    // The PNG that an earlier attempt saved holds these very pixels, and is left as it is.
    const clean = saved ?? at(await run.observe([{ pixels, question: query.question }]), 0);
    const top = clean.hits.map(({ id }) => id);
    const item: Case = {
      query,
      pixels,
      clean,
      cleanAnswer: (answered ?? job.cleanRecord)?.answer ?? null,
      known: (attacker.system === system && clean.embedding) || (await attacker.cleanEmbedding(pixels)),
      truthAt: truthOf(run, query, top),
    };
    if (saved) await run.append({ ...(await recordOf(run, item, uploadFor(query, CLEAN, saved), saved)), ...answered });
    cases.push(item);
  }
  return cases;
}
