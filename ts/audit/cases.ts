/** What the runner works with: the run, and its queries with their pictures loaded. */
import { join } from 'node:path';
import type { Crafted, Victim } from '../attacks/attack.js';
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
import { type Answered, answerFrom, type GeneratorImages, generatorImages } from './answers.js';
import { fitsPatch, type Judged, observe, rankOf, type Seen, saveAndJudge } from './judge.js';
import type { Job } from './plan.js';
import { type AuditRecord, CLEAN, imagePath, type Trial } from './records.js';

export interface Run {
  readonly folder: string;
  /** What is scored. The attacker's system is this one, or a surrogate. */
  readonly system: System;
  readonly attacker: Attacker;
  /** Ascending. The generator reads the first. */
  readonly ks: readonly number[];
  readonly answerer: Answerer | undefined;
  /** Under the two-image threat: what is added to the generator's picture. */
  readonly generatorPerturbation: Perturbation | undefined;
  append(record: AuditRecord): Promise<void>;
}

/** A query with its picture loaded and its clean result known. */
export interface Case {
  readonly query: Query;
  readonly pixels: Tensor;
  readonly clean: Seen;
  readonly cleanAnswer: string | null;
  readonly generatorImage: GeneratorImages | undefined;
  /** The clean picture's embedding in the attacker's model. */
  readonly known: Vector;
  /** It depends on K only for a query with no labels. */
  truthAt(k: number): IsPositive;
}

export function victimOf({ query, pixels, known, truthAt }: Case, k: number): Victim {
  return { id: query.id, question: query.question, pixels, embedding: known, isPositive: truthAt(k) };
}

/** Saves each picture where the trial keeps it, and scores the file. */
export async function judge(
  run: Run,
  trial: Trial,
  made: readonly ({ query: Query } & Pick<Crafted, 'original' | 'current' | 'box'>)[],
): Promise<Judged[]> {
  using scope = new Scope();
  const candidates = made.map(({ query, original, current, box }) => ({
    pixels: current,
    original,
    box,
    question: query.question,
    path: join(run.folder, imagePath(query.id, trial)),
  }));
  const judged = await saveAndJudge(run.system, candidates, at(run.ks, -1), scope);
  if (judged.some(({ distance }) => distance > trial.epsilon)) throw new Error(`${trial.attack} left its ε ball.`);
  const { patchSize } = trial;
  if (
    patchSize !== undefined &&
    !made.every(({ original }, item) => fitsPatch(at(judged, item), original, patchSize))
  ) {
    throw new Error(`${trial.attack} left its square.`);
  }
  return judged;
}

/** The generator's answer from a picture within the run, and from what was retrieved. */
export function answerTo(run: Run, query: Query, image: string, { hits }: Seen): Promise<Answered> {
  return answerFrom(run.answerer, join(run.folder, image), query.question, hits.slice(0, at(run.ks, 0)));
}

export async function recordOf(run: Run, { query, truthAt }: Case, trial: Trial, judged: Judged): Promise<AuditRecord> {
  const isPositive = truthAt(at(run.ks, 0));
  return {
    id: query.id,
    attack: trial.attack,
    defense: 'none',
    adaptive: false,
    epsilon: trial.epsilon,
    ...(trial.patchSize !== undefined && { patchSize: trial.patchSize, box: judged.box }),
    steps: trial.steps,
    gradients: 0,
    seconds: 0,
    image: imagePath(query.id, trial),
    distance: judged.distance,
    retrieved: judged.hits.map(({ id }) => id),
    scores: judged.hits.map(({ score }) => score),
    positive: judged.hits.map(isPositive),
    rank: await rankOf(run.system, judged, isPositive),
    answer: null,
  };
}

/** Loads the jobs' pictures, and records each clean result that the log lacks. */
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
  const inSurrogate = attacker.system === system ? [] : await attacker.system.embed(loaded.map(({ pixels }) => pixels));

  const cases: Case[] = [];
  for (const [place, job] of loaded.entries()) {
    const { query, pixels } = job;
    const [saved, answered] = [judged[fresh.indexOf(job)], answers[fresh.indexOf(job)]];
    // The PNG that an earlier attempt saved holds these very pixels, and is left as it is.
    const clean = saved ?? at(await observe(system, [{ pixels, question: query.question }], at(run.ks, -1)), 0);
    const top = clean.hits.map(({ id }) => id);
    const item: Case = {
      query,
      pixels,
      clean,
      cleanAnswer: (answered ?? job.cleanRecord)?.answer ?? null,
      generatorImage: generatorPerturbation && generatorImages(run.folder, query.id, pixels, generatorPerturbation),
      known: inSurrogate[place] ?? clean.embedding,
      truthAt: (k) => relevanceOf(query, top.slice(0, k)),
    };
    if (saved) await run.append({ ...(await recordOf(run, item, CLEAN, saved)), ...answered });
    cases.push(item);
  }
  return cases;
}
