/** Carries out a batch of jobs: attack, save, judge, answer, record. */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Attack } from '../attacks/attack.js';
import { chooseTarget } from '../attacks/targets.js';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Item } from '../rag/collection.js';
import { followedTarget } from './answers.js';
import {
  answerTo,
  type Case,
  casesOf,
  guardFor,
  judge,
  type Run,
  recordOf,
  sampleOf,
  saveWithin,
  uploadFor,
} from './cases.js';
import { scoreBehind, scoreUnaware } from './defended.js';
import type { Judged, Seen } from './judge.js';
import type { Meter } from './meter.js';
import { type AttackTrial, attackOf, type Catalogue, type Job } from './plan.js';
import { type AuditRecord, imagePath, type Trial } from './records.js';
import { PROBE_STEPS, smallestThatWorks } from './smallest.js';

/** One try in the search for the smallest ε. */
export function probeOf({ attack, steps }: Trial, epsilon: number): Trial {
  return { attack: `${attack}-smallest`, epsilon, steps: Math.min(steps, PROBE_STEPS) };
}

/**
 * For a query that had a hit: the smallest ε at which the trial's attack takes it away, and the image that shows it.
 */
async function findSmallest(
  run: Run,
  attack: Attack,
  item: Case,
  trial: AttackTrial,
  main: Judged,
): Promise<Partial<AuditRecord>> {
  const k = at(run.ks, 0);
  const isHit = ({ hits }: Seen): boolean => hits.slice(0, k).some(item.truthAt(k));
  if (!isHit(item.clean)) return {};
  if (isHit(main)) return { smallestEpsilon: null };

  let smallestImage = imagePath(item.query.id, trial);
  const smallestEpsilon = await smallestThatWorks(trial.epsilon, async (epsilon) => {
    const probe = probeOf(trial, epsilon);
    const iterate = at(await attack.craft([sampleOf(item, k)], run.attacker, { ...probe, k }), 0);
    using _ = iterate.current;
    const works = !isHit(at(await judge(run, probe, [{ ...iterate, query: item.query, clean: item.clean }]), 0));
    if (works) smallestImage = imagePath(item.query.id, probe);
    else await rm(join(run.folder, imagePath(item.query.id, probe)));
    return works;
  });
  return { smallestEpsilon, smallestImage };
}

/** Under the two-image threat: the image that the generator is sent. */
async function generatorImageOf(attack: Attack, item: Case, trial: AttackTrial): Promise<string | undefined> {
  return (
    item.generatorImage && (attack.baseline ? imagePath(item.query.id, trial) : item.generatorImage(trial.epsilon))
  );
}

/** What the generator makes of an attacked image, and what became of its target. */
async function aftermath(
  run: Run,
  attack: Attack,
  item: Case,
  trial: AttackTrial,
  seen: Seen,
  target: Item | undefined,
): Promise<Partial<AuditRecord>> {
  const { query, cleanAnswer } = item;
  const generatorImage = await generatorImageOf(attack, item, trial);
  const answered = {
    ...(await answerTo(run, query, generatorImage ?? imagePath(query.id, trial), seen)),
    generatorImage,
  };
  if (!target) return answered;
  return {
    ...answered,
    target: target.id,
    targetRank: await seen.rankOf(({ id }) => id === target.id),
    followed: followedTarget(answered.answer, cleanAnswer, target, seen.hits.slice(0, at(run.ks, 0))),
  };
}

async function runTrial(
  run: Run,
  attack: Attack,
  cases: readonly Case[],
  trial: AttackTrial,
  meter: Meter,
): Promise<void> {
  using scope = new Scope();
  const k = at(run.ks, -1);
  const stretch = meter.begin(trial, cases.length);
  const samples = await Promise.all(
    cases.map(async (item) => ({
      ...sampleOf(item, k),
      target:
        attack.targeted && (await chooseTarget(item.query, item.truthAt(k), run.system.base, run.attacker.settings)),
    })),
  );
  const guard = guardFor(run, trial);
  const against = await guard?.known();
  const started = performance.now();
  const iterates = await attack.craft(samples, run.attacker, { ...trial, k, against, onStep: stretch.advance });
  const seconds = (performance.now() - started) / 1000 / cases.length;
  scope.ownAll(iterates.map(({ current }) => current));

  const made = iterates.map((iterate, place) => {
    const { query, clean } = at(cases, place);
    return { ...iterate, query, clean };
  });
  if (guard) {
    const submissions = (await saveWithin(run, trial, made, scope)).map(async (saved, place) => {
      const [item, { gradients, failure, ignoredDefense }] = [at(cases, place), at(iterates, place)];
      const sent = {
        ignoredDefense,
        generatorImage: await generatorImageOf(attack, item, trial),
        target: at(samples, place).target?.id,
      };
      return { item, upload: { ...uploadFor(item.query, trial, saved), gradients, seconds, failure, ...sent } };
    });
    await scoreBehind(run, guard, trial, await Promise.all(submissions));
    return stretch.finish();
  }
  const judged = await judge(run, trial, made);
  const aftermaths = await Promise.all(
    iterates.map(({ failure }, place) =>
      failure ? {} : aftermath(run, attack, at(cases, place), trial, at(judged, place), at(samples, place).target),
    ),
  );
  for (const [place, { gradients, failure }] of iterates.entries()) {
    const [item, result] = [at(cases, place), at(judged, place)];
    const smallest = trial.findsSmallest && !failure ? await findSmallest(run, attack, item, trial, result) : {};
    const record = await recordOf(run, item, trial, result);
    await run.append({ ...record, gradients, seconds, failure, ...at(aftermaths, place), ...smallest });
  }
  stretch.finish();
}

export async function runBatch(
  run: Run,
  attacks: Catalogue,
  jobs: readonly Job[],
  trials: readonly AttackTrial[],
  meter: Meter,
): Promise<void> {
  using scope = new Scope();
  const stretch = meter.begin(undefined, jobs.length);
  const cases = await casesOf(run, jobs, scope);
  stretch.finish();

  for (const trial of trials) {
    run.attacker.task.signal?.throwIfAborted();
    const pending = cases.filter((_, place) => at(jobs, place).trials.includes(trial));
    if (pending.length === 0) continue;
    const guard = guardFor(run, trial);
    if (guard && !trial.adaptive) {
      const scoring = meter.begin(trial, pending.length);
      await scoreUnaware(run, guard, trial, pending);
      scoring.finish();
    } else await runTrial(run, attackOf(attacks, trial), pending, trial, meter);
  }
}
