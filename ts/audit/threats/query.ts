/** The attacker alters a query's own image, and that query scores it. */

import type { Attack } from '../../attacks/attack.js';
import { at } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import type { Query } from '../../data/queries.js';
import { readPixels } from '../../image/pixels.js';
import { rankingDistance } from '../../metrics/repeatability.js';
import type { Item } from '../../rag/collection.js';
import { followedTarget } from '../answers.js';
import { answerTo, type Case, casesOf, observeSaved, recordOf, sampleOf } from '../cases.js';
import { scoreBehind, scoreUnaware } from '../defended.js';
import { floorsFor } from '../floors.js';
import { type GeneratorUpload, generatorImages, pendingImages } from '../generator-images.js';
import type { Labelled } from '../inputs.js';
import type { Seen } from '../observe.js';
import type { Meter } from '../pace.js';
import { prepareQueries } from '../pace.js';
import { type AttackTrial, attackOf, type Job } from '../plan.js';
import { type AuditRecord, UNDEFENDED, type Upload } from '../records.js';
import { type Run, servedParts } from '../run.js';
import { findSmallest, refuseWithoutMargins } from '../smallest.js';
import type { RunSpec } from '../spec.js';
import { craftUploads } from '../uploads.js';
import { writeResults } from '../write-results.js';
import type { Replay, Threat, ThreatComponent } from './threat.js';

/** What the generator makes of an attacked image, and what became of its target. */
async function aftermath(
  run: Run,
  { query, cleanAnswer }: Case,
  { image, generatorImage }: Upload,
  seen: Seen,
  target: Item | undefined,
): Promise<Partial<AuditRecord>> {
  const answered = await answerTo(run, query, generatorImage ?? image, seen);
  if (!target) return answered;
  return {
    ...answered,
    target: target.id,
    targetRank: await seen.rankOf(({ id }) => id === target.id),
    followed: followedTarget(answered.answer, cleanAnswer, target, seen.hits.slice(0, at(run.ks, 0))),
  };
}

/** `second` has an entry for each case under the two-image threat. */
async function runTrial(
  run: Run,
  cases: readonly Case[],
  trial: AttackTrial,
  second: readonly GeneratorUpload[] | undefined,
  onStep: (gradients: number) => void,
): Promise<void> {
  using scope = new Scope();
  const [attack, k] = [attackOf(run.attacks, trial), at(run.ks, -1)];
  const samples = await Promise.all(
    cases.map(async (item) => ({
      ...sampleOf(item, k),
      cutoffs: run.ks.map((each) => ({ k: each, isPositive: item.truthAt(each) })),
      target: await attack.targetOf?.(item.query, item.truthAt(k), run.system.base),
    })),
  );
  const crafted = (await craftUploads(run, trial, samples, { k, onStep }, scope)).map(({ saved, upload }, place) => ({
    saved,
    upload: upload.failure ? upload : { ...upload, ...second?.[place] },
  }));
  const defense = run.defenses.get(trial.defense ?? UNDEFENDED);
  if (defense) {
    const submissions = crafted.map(({ upload }, place) => ({
      item: at(cases, place),
      upload: { ...upload, target: at(samples, place).target?.id },
    }));
    return await scoreBehind(run, defense, trial, submissions);
  }
  const judged = await observeSaved(
    run,
    crafted.map(({ saved }) => saved),
    cases.map(({ clean }) => clean),
  );
  const aftermaths = await Promise.all(
    crafted.map(({ upload }, place) =>
      upload.failure ? {} : aftermath(run, at(cases, place), upload, at(judged, place), at(samples, place).target),
    ),
  );
  const tried = crafted.map((made, place) => ({ ...made, item: at(cases, place), seen: at(judged, place) }));
  const smallest = await findSmallest(run, trial, tried, onStep);
  for (const [place, { upload }] of crafted.entries()) {
    const [item, result] = [at(cases, place), at(judged, place)];
    await run.append({
      ...(await recordOf(run, item, upload, result)),
      ...at(aftermaths, place),
      ...at(smallest, place),
    });
  }
}

/** Logs every record that the jobs lack. `maker` makes the generator's own image, if it has one. */
export async function scoreQueries(
  run: Run,
  jobs: readonly Job[],
  trials: readonly AttackTrial[],
  meter: Meter,
  maker?: Attack,
): Promise<void> {
  using scope = new Scope();
  const loading = meter.begin(undefined, jobs.length);
  const cases = await casesOf(run, jobs, scope);
  loading.finish();
  const secondImages = maker && generatorImages(run, maker, meter);

  for (const trial of trials) {
    run.spec.signal?.throwIfAborted();
    const pending = cases.filter((_, place) => at(jobs, place).trials.includes(trial));
    if (pending.length === 0) continue;
    const defense = run.defenses.get(trial.defense ?? UNDEFENDED);
    const second = await secondImages?.(trial, pending);
    const stretch = meter.begin(trial, pending.length);
    if (defense && !trial.adaptive) await scoreUnaware(run, defense, trial, pending);
    else await runTrial(run, pending, trial, second, stretch.advance);
    stretch.finish();
  }
}

/** A run whose vectors are not pinned may have been scored through the index's graph, and not by exact search. */
async function idsOf({ system, ks }: Run, { question }: Query, record: AuditRecord, seen: Seen): Promise<string[]> {
  const ids = seen.hits.map(({ id }) => id);
  if (!system.walksGraph || !seen.embedding || rankingDistance(ids, record.retrieved) === 0) return ids;
  const { vector } = await system.query(seen.embedding, question);
  return (await system.searchQuickly(vector, at(ks, -1))).map(({ id }) => id);
}

async function replay(run: Run, query: Query, record: AuditRecord): Promise<Replay> {
  const path = run.fileOf(record.image);
  using pixels = await readPixels(path);
  const seen = at(await run.observe([{ pixels, question: query.question, path, uncached: true }]), 0);
  if (seen.refused) return { ids: undefined, answer: null };
  const ids = await idsOf(run, query, record, seen);
  if (run.answerer && servedParts(run).generator === undefined) return { ids, answer: record.answer };
  const uncached = { ...run, answerer: run.uncachedAnswerer };
  return { ids, answer: (await answerTo(uncached, query, record.generatorImage ?? record.image, seen)).answer };
}

/** `maker` makes the generator's own image, if it has one. */
export function queryThreat(spec: RunSpec, { queries: allQueries }: Labelled, maker?: Attack): Threat {
  const queries = allQueries.slice(0, spec.limit);
  return {
    queries,
    altered: { queries, allQueries },
    start: async (run, all) => {
      refuseWithoutMargins(run, queries, all);
      return {
        queries,
        floors: floorsFor(queries, Object.values(servedParts(run)).some(Boolean)),
        async prepare(jobs, trials) {
          const { batch, meter } = await prepareQueries(run, jobs, trials, pendingImages(run, maker, jobs));
          return { batch, score: (some) => scoreQueries(run, some, trials, meter, maker) };
        },
        imagesOf: ({ image, generatorImage = image }) => [image, generatorImage],
        replay: (query, record) => replay(run, query, record),
        write: (logged) => writeResults(run, logged),
      };
    },
  };
}

export const query: ThreatComponent<'query', Record<never, never>> = {
  name: 'query',
  summary: "a query's image is altered",
  options: {},
  defaults: { attack: ['hv', 'direct', 'random'] },
  open: async (spec, inputs) => queryThreat(spec, inputs),
};
