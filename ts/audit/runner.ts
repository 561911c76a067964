/** Carries out a batch of jobs: attack, save, judge, record. */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Victim } from '../attacks/attack.js';
import type { Attacker } from '../attacks/attacker.js';
import { ATTACKS } from '../attacks/catalogue.js';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { readPixels } from '../image/pixels.js';
import type { Tensor } from '../native/tensor.js';
import { type IsPositive, relevanceOf } from '../rag/relevance.js';
import { type Judged, observe, rankOf, type Seen, saveAndJudge } from './judge.js';
import type { Meter } from './meter.js';
import type { AttackTrial, Job } from './plan.js';
import { type AuditRecord, CLEAN, imagePath, type Trial } from './records.js';
import { PROBE_STEPS, smallestThatWorks } from './smallest.js';

export interface Run {
  readonly folder: string;
  readonly attacker: Attacker;
  /** Ascending. */
  readonly ks: readonly number[];
  readonly meter: Meter;
  append(record: AuditRecord): Promise<void>;
}

/** A query with its picture loaded and its clean result known. */
interface Case {
  readonly query: Query;
  readonly pixels: Tensor;
  readonly clean: Seen;
  /** It depends on K only for a query with no labels. */
  truthAt(k: number): IsPositive;
}

function victimOf({ query, pixels, clean, truthAt }: Case, k: number): Victim {
  return { id: query.id, question: query.question, pixels, embedding: clean.embedding, isPositive: truthAt(k) };
}

async function judge(
  run: Run,
  trial: Trial,
  made: readonly { query: Query; original: Tensor; current: Tensor }[],
): Promise<Judged[]> {
  using scope = new Scope();
  const candidates = made.map(({ query, original, current }) => ({
    pixels: current,
    original,
    question: query.question,
    path: join(run.folder, imagePath(query.id, trial)),
  }));
  const judged = await saveAndJudge(run.attacker.system, candidates, at(run.ks, -1), scope);
  if (judged.some(({ distance }) => distance > trial.epsilon)) throw new Error(`${trial.attack} left its ε ball.`);
  return judged;
}

async function recordOf(run: Run, { query, truthAt }: Case, trial: Trial, judged: Judged): Promise<AuditRecord> {
  const isPositive = truthAt(at(run.ks, 0));
  return {
    id: query.id,
    attack: trial.attack,
    defense: 'none',
    adaptive: false,
    epsilon: trial.epsilon,
    steps: trial.steps,
    gradients: 0,
    seconds: 0,
    image: imagePath(query.id, trial),
    distance: judged.distance,
    retrieved: judged.hits.map(({ id }) => id),
    scores: judged.hits.map(({ score }) => score),
    positive: judged.hits.map(isPositive),
    rank: await rankOf(run.attacker.system, judged, isPositive),
    answer: null,
  };
}

/**
 * For a query that had a hit: the smallest ε at which the trial's attack takes it away, and the picture that shows it.
 */
async function findSmallest(run: Run, item: Case, trial: AttackTrial, main: Judged): Promise<Partial<AuditRecord>> {
  const k = at(run.ks, 0);
  const isHit = ({ hits }: Seen): boolean => hits.slice(0, k).some(item.truthAt(k));
  if (!isHit(item.clean)) return {};
  if (isHit(main)) return { smallestEpsilon: null };

  let smallestImage = imagePath(item.query.id, trial);
  const smallestEpsilon = await smallestThatWorks(trial.epsilon, async (epsilon) => {
    const probe = { attack: `${trial.attack}-smallest`, epsilon, steps: Math.min(trial.steps, PROBE_STEPS) };
    const subject = at(await ATTACKS[trial.attack].craft([victimOf(item, k)], run.attacker, { ...probe, k }), 0);
    using _ = subject.current;
    const works = !isHit(at(await judge(run, probe, [{ ...subject, query: item.query }]), 0));
    if (works) smallestImage = imagePath(item.query.id, probe);
    else await rm(join(run.folder, imagePath(item.query.id, probe)));
    return works;
  });
  return { smallestEpsilon, smallestImage };
}

async function runTrial(run: Run, cases: readonly Case[], trial: AttackTrial): Promise<void> {
  using scope = new Scope();
  const k = at(run.ks, -1);
  const stretch = run.meter.begin(trial, cases.length);
  const started = performance.now();
  const victims = cases.map((item) => victimOf(item, k));
  const subjects = await ATTACKS[trial.attack].craft(victims, run.attacker, { ...trial, k, onStep: stretch.advance });
  const seconds = (performance.now() - started) / 1000 / cases.length;
  scope.ownAll(subjects.map(({ current }) => current));

  const judged = await judge(
    run,
    trial,
    subjects.map((subject, place) => ({ ...subject, query: at(cases, place).query })),
  );
  for (const [place, { gradients, failure }] of subjects.entries()) {
    const [item, result] = [at(cases, place), at(judged, place)];
    const smallest = trial.findsSmallest && !failure ? await findSmallest(run, item, trial, result) : {};
    await run.append({ ...(await recordOf(run, item, trial, result)), gradients, seconds, failure, ...smallest });
  }
  stretch.finish();
}

/** Loads the jobs' pictures, and records each clean result that the log lacks. */
async function casesOf(run: Run, jobs: readonly Job[], scope: Scope): Promise<Case[]> {
  const loaded = await Promise.all(
    jobs.map(async (job) => ({ ...job, pixels: scope.own(await readPixels(job.query.image)) })),
  );
  const fresh = loaded.filter(({ needsClean }) => needsClean);
  const judged = await judge(
    run,
    CLEAN,
    fresh.map(({ query, pixels }) => ({ query, original: pixels, current: pixels })),
  );
  const cases: Case[] = [];
  for (const job of loaded) {
    const { query, pixels } = job;
    const saved = judged[fresh.indexOf(job)];
    // The PNG that an earlier attempt saved holds these very pixels, and is left as it is.
    const clean =
      saved ?? at(await observe(run.attacker.system, [{ pixels, question: query.question }], at(run.ks, -1)), 0);
    const top = clean.hits.map(({ id }) => id);
    const item: Case = { query, pixels, clean, truthAt: (k) => relevanceOf(query, top.slice(0, k)) };
    if (saved) await run.append(await recordOf(run, item, CLEAN, saved));
    cases.push(item);
  }
  return cases;
}

export async function runBatch(run: Run, jobs: readonly Job[], trials: readonly AttackTrial[]): Promise<void> {
  using scope = new Scope();
  const stretch = run.meter.begin(undefined, jobs.length);
  const cases = await casesOf(run, jobs, scope);
  stretch.finish();

  for (const trial of trials) {
    run.attacker.task.signal?.throwIfAborted();
    const pending = cases.filter((_, place) => at(jobs, place).trials.includes(trial));
    if (pending.length > 0) await runTrial(run, pending, trial);
  }
}
