/** Our own attack, on the query as it is deployed: push every right passage below the K-th wrong one. */

import { at, range, sum } from '../base/arrays.js';
import { those } from '../base/wording.js';
import { combine, dot, unit, type Vector } from '../metrics/vectors.js';
import type { Hit } from '../rag/collection.js';
import { bestPositive, type IsPositive } from '../rag/relevance.js';
import { type Attack, defineAttack, type Sample } from './attack.js';
import type { Attacker } from './attacker.js';
import type { AttackLoss, LossValue, Objective } from './descent.js';
import { smoothCapture } from './hub.js';
import { descendInStages, type LossOf } from './pgd.js';
import type { AttackSettings } from './settings.js';

const MOMENTUM = 0.5;
/** The first step is this share of ε, and each later one this share of the last, down to one level. */
const FIRST_STEP = 0.5;
const STEP_DECAY = 0.8;
/** In cosine. The search must clear a wider margin than the float32 check, since int8 flatters what was found on it. */
const SEARCH_MARGIN = 0.005;
export const CHECK_MARGIN = 0.002;
/** Entries within about this much of the best one are pushed together. */
const SOFTNESS = 0.01;

/** The best cosine among unit vectors, and their mean, weighted toward those near that best. */
export function softBest(direction: Vector, vectors: readonly Vector[]): { score: number; vector: Vector } {
  const scores = vectors.map((vector) => dot(direction, vector));
  const score = scores.reduce((most, each) => Math.max(most, each), -1);
  const weights = scores.map((each) => Math.exp((each - score) / SOFTNESS));
  const total = sum(weights);
  return { score, vector: combine(vectors.map((vector, place) => [at(weights, place) / total, vector] as const)) };
}

/** A loss in cosine, among the entries that `search` finds. */
export type Gap = (image: Vector, search: 'search' | 'searchQuickly') => Promise<LossValue>;

/** Lowers a loss in cosine until it is below zero by a margin, and the float32 embedding and the scored search agree. */
export function untilItHolds(gap: Gap, { settings, system }: Attacker): AttackLoss {
  // A lead in cosine proves nothing of a store that ranks by length too.
  const stopsEarly = settings.earlyStop && system.store?.byCosine !== false;
  const objective: Objective = async (image) => {
    const value = await gap(image, 'searchQuickly');
    return { settled: stopsEarly && value.loss < -SEARCH_MARGIN, ...value };
  };
  return { objectives: [objective], shortfall: async (image) => (await gap(image, 'search')).loss + CHECK_MARGIN };
}

/** Enough of the top entries to hold `k` wrong ones, if that many exist. */
async function topEntries(
  search: (depth: number) => Promise<Hit[]>,
  k: number,
  isPositive: IsPositive,
): Promise<Hit[]> {
  for (let depth = k + 32; ; depth *= 4) {
    const hits = await search(depth);
    if (hits.length < depth || hits.filter((hit) => !isPositive(hit)).length >= k) return hits;
  }
}

/**
 * Which wrong entries the gradient pulls up. `cut`: the K-th. `near`: those of the top K that stand near it, which is
 * steadier for a large K. A number: the K that lie nearest to the wrong entry with that place in the clean results.
 */
export type Aim = 'cut' | 'near' | number;

/** The loss is how far the best right passage stands above the K-th wrong one. */
async function leadOverTheCut(sample: Sample, { system, transfer }: Attacker, k: number, aim: Aim): Promise<Gap> {
  const { question, embedding } = sample;
  const { entries } = system.base;
  // Those that have been near the top. They are still watched after they sink, or a later step could raise them again.
  const positives = new Map<string, Vector>();
  const watch = async (hits: readonly Hit[]): Promise<void> => {
    const ids = hits.map(({ id }) => id).filter((id) => !positives.has(id));
    for (const [place, vector] of (await entries.vectors(ids)).entries()) positives.set(at(ids, place), unit(vector));
  };
  const clean = (await system.query(embedding, question)).vector;
  const first = await bestPositive(system, clean, sample.isPositive);
  // The real system may find a right passage that a surrogate does not, whose own best one then stands for it.
  const standIns = !first && transfer ? await system.search(clean, 1) : [];
  const isPositive: IsPositive = (item) => sample.isPositive(item) || standIns.some(({ id }) => id === item.id);
  await watch(first ? [first.hit] : standIns);
  const vectorsOf = async (hits: readonly Hit[]): Promise<Vector[]> =>
    (await entries.vectors(hits.map(({ id }) => id))).map(unit);
  const wrongAround = async (vector: Vector, count: number): Promise<Vector[]> => {
    const hits = await topEntries((depth) => system.searchQuickly(vector, depth), count, isPositive);
    return vectorsOf(hits.filter((hit) => !isPositive(hit)).slice(0, count));
  };
  const target = typeof aim === 'number' ? (await wrongAround(clean, aim + 1)).at(-1) : undefined;
  const targets =
    target &&
    (await wrongAround(
      combine([
        [1, target],
        [1, unit(clean)],
      ]),
      k,
    ));

  return async (image, search): Promise<LossValue> => {
    const query = await system.query(image, question);
    const hits = await topEntries((depth) => system[search](query.vector, depth), k, isPositive);
    await watch(hits.filter(isPositive));
    if (positives.size === 0) return { loss: Number.NEGATIVE_INFINITY, gradient: image, settled: true };

    const direction = unit(query.vector);
    const best = softBest(direction, [...positives.values()]);
    const wrong = hits.filter((hit) => !isPositive(hit)).slice(0, k);
    const lowest = await vectorsOf(aim === 'near' ? wrong : wrong.slice(-1));
    const pulled = targets ?? lowest;
    // The best for the opposite direction is the worst of them.
    const cut = pulled.length > 1 ? [softBest(combine([[-1, direction]]), pulled).vector] : pulled;
    const gradient = combine([[1, best.vector], ...cut.map((vector) => [-1, vector] as const)]);
    // Not the store's own score: each rounds in its own way, and a descent magnifies that into another margin.
    const loss = best.score - (wrong.length < k ? -1 : dot(direction, at(lowest, -1)));
    return { loss, gradient: query.pullBack(gradient) };
  };
}

/** The harm that the threat is after: a query loses its right passages, or an entry enters other queries' results. */
export async function harmOf(sample: Sample, attacker: Attacker, k: number, aim: Aim = 'cut'): Promise<AttackLoss> {
  if (!sample.trainingSet) return untilItHolds(await leadOverTheCut(sample, attacker, k, aim), attacker);
  // It never stops early, since there is always another query to reach.
  return { objectives: [smoothCapture(await sample.trainingSet(attacker.system), sample.embedding)] };
}

function stepAt(epsilon: number, step: number): number {
  return Math.max(1, Math.round(epsilon * FIRST_STEP * STEP_DECAY ** step));
}

/** Descends with momentum and a falling step. `usual` is how many gradients it tends to take before it stops. */
export function deployedAttack(lossOf: LossOf, usual: number): Attack {
  return {
    gradients: (steps, { earlyStop }) => (earlyStop ? Math.min(steps, usual) : steps),
    reach: ({ epsilon, steps }) => sum(range(Math.min(steps, epsilon)).map((step) => stepAt(epsilon, step))),
    prepare: (attacker) => attacker.model(),
    craft: (samples, attacker, budget) =>
      descendInStages([lossOf], samples, attacker, budget, {
        momentum: MOMENTUM,
        stepSize: (step) => stepAt(budget.epsilon, step),
      }),
  };
}

/** For a report, since that is why the right passage ends near the top. */
export function earlyStopNotes({ earlyStop }: AttackSettings): string[] {
  return those([earlyStop, 'direct stops as soon as it has worked, so its ranks are not the deepest it could reach.']);
}

const DIRECT = deployedAttack((sample, attacker, _, { k }) => harmOf(sample, attacker, k), 4);
export const craftDirect = DIRECT.craft;

export const direct = defineAttack({
  name: 'direct',
  summary: 'Attacks the deployed query itself, pushing the right passages out of the top K. It knows which they are.',
  options: {},
  minimizes: true,
  usesLabels: true,
  open: () => DIRECT,
  describe: (settings) => ({ notes: earlyStopNotes(settings) }),
});
