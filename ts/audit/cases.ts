/** What the runner works with: the run, and its queries with their images loaded. */
import { join } from 'node:path';
import type { Crafted, Sample } from '../attacks/attack.js';
import type { Attacker } from '../attacks/attacker.js';
import type { Perturbation } from '../attacks/perturbation.js';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { readPixels } from '../image/pixels.js';
import type { Vector } from '../metrics/vectors.js';
import type { Tensor } from '../native/tensor.js';
import type { Answerer } from '../rag/answerer.js';
import { type IsPositive, relevanceOf } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import { type Answered, answerFrom, type GeneratorImages, generatorImages, servedAnswer } from './answers.js';
import type { Grouping } from './groups.js';
import type { Guard } from './guard.js';
import {
  type Candidate,
  fitsPatch,
  type Judged,
  type Observer,
  type Saved,
  type Seen,
  save,
  unlessRefused,
} from './judge.js';
import type { Job } from './plan.js';
import { type AuditRecord, CLEAN, imagePath, type Trial, UNDEFENDED, type Upload } from './records.js';

export interface Run {
  readonly folder: string;
  /** Holds the entries. The attacker's system is this one, or a surrogate. */
  readonly system: System;
  /** What is scored: that system, or the user's service. It retrieves the largest K. */
  readonly observe: Observer;
  readonly grouping: Grouping | undefined;
  readonly attacker: Attacker;
  /** Ascending. The generator reads the first. */
  readonly ks: readonly number[];
  readonly answerer: Answerer | undefined;
  /** The same with no cache before it, to ask the same twice. */
  readonly uncachedAnswerer?: Answerer | undefined;
  /** Under the two-image threat: what is added to the generator's image. */
  readonly generatorPerturbation: Perturbation | undefined;
  /** By name. */
  readonly guards: ReadonlyMap<string, Guard>;
  append(record: AuditRecord): Promise<void>;
  /** A record that the log must hold by now. */
  logged(id: string, trial: Trial): AuditRecord;
}

export function guardFor({ guards }: Run, { defense = UNDEFENDED }: Trial): Guard | undefined {
  return guards.get(defense);
}

/** A query with its image loaded and its clean result known. */
export interface Case {
  readonly query: Query;
  readonly pixels: Tensor;
  readonly clean: Seen;
  readonly cleanAnswer: string | null;
  readonly generatorImage: GeneratorImages | undefined;
  /** The clean image's embedding in the attacker's model. */
  readonly known: Vector;
  /** It depends on K only for a query with no labels. */
  truthAt(k: number): IsPositive;
}

/** With no labels, the clean top K stands for the truth, with all of their groups. */
export function truthOf({ grouping }: Run, query: Query, cleanIds: readonly string[]): Case['truthAt'] {
  return (k) => {
    const top = cleanIds.slice(0, k);
    return relevanceOf(query, grouping?.widen(top) ?? top);
  };
}

export function sampleOf({ query, pixels, known, truthAt }: Case, k: number): Sample {
  return { id: query.id, question: query.question, pixels, embedding: known, isPositive: truthAt(k) };
}

type Made = { query: Query; clean?: Seen } & Pick<Crafted, 'original' | 'current' | 'box'>;

/** Saves each image where the trial keeps it, and holds the file to the trial's bound. */
export async function saveWithin(
  run: Run,
  trial: Trial,
  made: readonly Made[],
  scope: Scope,
): Promise<(Saved & Candidate)[]> {
  const candidates = made.map(({ query, original, current, box }) => ({
    pixels: current,
    original,
    box,
    question: query.question,
    path: join(run.folder, imagePath(query.id, trial)),
  }));
  const saved = await save(candidates, scope);
  if (saved.some(({ distance }) => distance > trial.epsilon)) throw new Error(`${trial.attack} left its ε ball.`);
  const { patchSize } = trial;
  if (patchSize !== undefined && !saved.every((file) => fitsPatch(file, file.original, patchSize))) {
    throw new Error(`${trial.attack} left its square.`);
  }
  return saved;
}

/** Saves each image, and scores the file. */
export async function judge(run: Run, trial: Trial, made: readonly Made[]): Promise<Judged[]> {
  using scope = new Scope();
  const saved = await saveWithin(run, trial, made, scope);
  const seen = await run.observe(saved);
  return saved.map(({ lossy, distance, box }, item) => ({
    ...unlessRefused(at(seen, item), at(made, item).clean),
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
  return answerFrom(run.answerer, join(run.folder, shown), query.question, seen.hits.slice(0, at(run.ks, 0)));
}

export function uploadFor({ id }: Query, trial: Trial, { box, distance }: Pick<Saved, 'box' | 'distance'>): Upload {
  return {
    id,
    attack: trial.attack,
    defense: trial.defense ?? UNDEFENDED,
    adaptive: trial.adaptive ?? false,
    epsilon: trial.epsilon,
    ...(trial.patchSize !== undefined && { patchSize: trial.patchSize, box }),
    steps: trial.steps,
    gradients: 0,
    seconds: 0,
    image: imagePath(id, trial),
    distance,
  };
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

export async function recordOf(run: Run, item: Case, trial: Trial, judged: Judged): Promise<AuditRecord> {
  return { ...uploadFor(item.query, trial, judged), ...(await retrievalOf(run, item, judged)), answer: null };
}

/** Loads the jobs' images, and records each clean result that the log lacks. */
export async function casesOf(run: Run, jobs: readonly Job[], scope: Scope): Promise<Case[]> {
  const { system, attacker, generatorPerturbation } = run;
  const loaded = await Promise.all(
    jobs.map(async (job) => ({ ...job, pixels: scope.own(await readPixels(job.query.image)) })),
  );
  const fresh = loaded.filter(({ cleanRecord }) => !cleanRecord);
  const judged = await judge(
    run,
    CLEAN,
    fresh.map(({ query, pixels }) => ({ query, original: pixels, current: pixels })),
  );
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
      generatorImage: generatorPerturbation && generatorImages(run.folder, query.id, pixels, generatorPerturbation),
      known: (attacker.system === system && clean.embedding) || (await attacker.cleanEmbedding(pixels)),
      truthAt: truthOf(run, query, top),
    };
    if (saved) await run.append({ ...(await recordOf(run, item, CLEAN, saved)), ...answered });
    cases.push(item);
  }
  return cases;
}
