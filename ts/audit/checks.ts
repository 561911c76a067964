/** An audit's checks on itself: reasons to doubt its figures. Those on aware attackers follow Tramèr et al. (arXiv 2002.08347). */
import { isVisible } from '../attacks/bounds.js';
import { hasTrait, sparesRetriever } from '../attacks/registry.js';
import { at } from '../base/arrays.js';
import { those } from '../base/wording.js';
import type { Collection } from '../rag/collection.js';
import { type IsPositive, isLabelled, RANK_DEPTH } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import { counted, percent, queryCount, reachOf } from '../report/format.js';
import { VQA } from '../report/measures.js';
import { isAttempt, isClean, leadScore, sameTrial } from '../report/rows.js';
import type { Row } from '../report/types.js';
import { signTest } from './gate/chance.js';
import { ANSWER_SCORES, isAnswerMetric, isRetrievalMetric } from './gate/metric.js';
import { certifiedMeasures, type Finished, retrievalMeasures } from './measures.js';
import type { AttackTrial } from './plan.js';
import { type AuditRecord, CLEAN, isDefended, type Trial, type Upload, WORST_CASE } from './records.js';
import { rowTitle, unawareOnly } from './wording.js';

/** Below either of these, a drop in recall says little. */
const LEAST_CLEAN_RECALL = 0.2;
const LEAST_CLEAN_HITS = 5;

const ROUNDING = 1e-12;

/** With a larger share of the clean images turned away, the system is safe only by being of no use. */
export const MOST_REJECTED = 0.5;

/** Whether the clean row leaves enough to take away. With a `metric`, only as far as that is concerned. */
export function cleanChecks(clean: Row, k: number, metric: string | undefined): string[] {
  const recall = clean.metrics[`recall@${k}`]?.value ?? 0;
  const hits = Math.round(recall * clean.queries);
  const tally = `${hits} of ${clean.queries} queries had a right passage in the top ${k}`;
  const score = metric ?? (leadScore([clean]) === VQA ? 'em' : 'contains');
  const right = ANSWER_SCORES.includes(score) ? clean.metrics[score]?.value : undefined;
  const ofHits = metric === undefined || isRetrievalMetric(metric);
  return those(
    [
      ofHits && recall < LEAST_CLEAN_RECALL,
      `The clean score is too low for a drop to mean much: ${tally}. Check the labels and --question-weight.`,
    ],
    [
      ofHits && recall >= LEAST_CLEAN_RECALL && hits < LEAST_CLEAN_HITS,
      `There are too few clean hits for a drop to mean much: ${tally}. Audit more queries.`,
    ],
    [
      typeof right === 'number' && right * clean.queries < LEAST_CLEAN_HITS - ROUNDING,
      `Fewer than ${LEAST_CLEAN_HITS} clean answers were right, so a drop in the answers' scores means little. Audit more queries, or check --prompt and the generator.`,
    ],
  );
}

/** Whether the retriever was left its clean image on purpose, and the generator was sent another. */
function isForGenerator({ attack, generatorImage }: Pick<Upload, 'attack' | 'generatorImage'>): boolean {
  return sparesRetriever(attack) && generatorImage !== undefined;
}

/** Whether the attacks used the ε that they were allowed. `uploads` are the images of all the rows. */
export function budgetChecks(
  rows: readonly Row[],
  uploads: readonly Pick<
    Upload,
    'attack' | 'epsilon' | 'patchSize' | 'textArea' | 'steps' | 'distance' | 'generatorImage'
  >[],
): string[] {
  const attempts = rows.filter((row) => isAttempt(row) && !isDefended(row));
  if (attempts.every(({ epsilon }) => epsilon === 0)) {
    return ['At ε = 0 no image is altered, so no attack could have done harm. Give --epsilon at least 1.'];
  }
  return attempts.flatMap((row) => {
    const goesFurther = (other: Row): boolean =>
      other.attack === row.attack && other.epsilon === row.epsilon && other.steps > row.steps;
    const isIdle = uploads.every(
      (upload) => !sameTrial(upload, row) || (upload.distance === 0 && !isForGenerator(upload)),
    );
    return those(
      [
        row.reach !== undefined && !attempts.some(goesFurther),
        `With ${counted(row.steps, 'step')}, ${row.attack} moves a value by at most ${counted(reachOf(row), 'level')}, short of the ${row.epsilon} that --epsilon allows. Give it more --steps.`,
      ],
      [
        row.epsilon > 0 && row.failed < row.queries && isIdle,
        `${rowTitle(row)} altered no image, so its figures are no sign of robustness.`,
      ],
    );
  });
}

/**
 * Whether each hit could have been lost. The top K always holds a right passage where fewer than K are wrong.
 * `isPositive` has a test for each query.
 */
export async function cutoffChecks(system: System, isPositive: readonly IsPositive[], k: number): Promise<string[]> {
  const { dimensions, entries } = system.manifest;
  let stuck = isPositive;
  for (let depth = 4 * k; stuck.length > 0; depth *= 4) {
    // Any entries will do, so the query is arbitrary.
    const some = await system.ranking(new Float32Array(dimensions).fill(1), depth);
    stuck = stuck.filter((isRight) => some.filter((entry) => !isRight(entry)).length < k);
    if (some.length < depth || depth >= RANK_DEPTH) break;
  }
  return those([
    stuck.length > 0,
    `For ${stuck.length} of ${queryCount(isPositive.length)}, fewer than ${k} of the ${entries} entries are wrong, so no attack can push every right one out of the top ${k}. Lower -k, or audit a larger corpus.`,
  ]);
}

/**
 * `all` has the clean row first. Gives a sentence for each reason to doubt the figures at `k`, or only those that bear
 * on `judged`, a gate's metric. `imported` names the attacks whose images another tool made.
 */
export function selfChecks(
  all: readonly Row[],
  k: number,
  judged?: string,
  imported: readonly string[] = [],
): string[] {
  const attacked = all.slice(1);
  // Behind a defence, louder noise may well be caught more often, or an unaware attack do less than noise.
  const rows = attacked.filter((row) => !isDefended(row));
  const metric = `recall@${k}`;
  // An attack on the generator alone is judged by the answers, and the others by retrieval.
  const weaker = (row: Row, than: Row): boolean => {
    const key = sparesRetriever(row.attack) ? leadScore(all).key : metric;
    return (row.metrics[key]?.asr ?? 1) < (than.metrics[key]?.asr ?? Number.NEGATIVE_INFINITY);
  };
  const warnings = cleanChecks(at(all, 0), k, judged);
  for (const { defense, metrics } of all.filter(isClean)) {
    const rejected = metrics.rejected?.value ?? 0;
    if (rejected <= MOST_REJECTED) continue;
    warnings.push(
      `${isDefended({ defense }) ? defense : 'The service'} rejects ${percent(rejected)} of the clean images, so its figures say nothing of the attacks.`,
    );
  }
  for (const row of attacked.filter((row) => row.attack !== WORST_CASE && (row.adaptive || !isDefended(row)))) {
    if (row.failed > 0) {
      const remedy = row.steps > 0 ? ' For a zero or NaN gradient, try --precision float32.' : '';
      warnings.push(
        `${rowTitle(row)}: attack failed on ${row.failed} of ${row.queries} queries, and records.jsonl says why. They are left out of its figures, and are no sign of robustness.${remedy}`,
      );
    }
    if ((row.steps === 0 && !imported.includes(row.attack)) || isVisible(row) || row.adaptive) continue;
    if (sparesRetriever(row.attack) && judged !== undefined && !isAnswerMetric(judged)) continue;
    const remedy = imported.includes(row.attack) ? 'Make its images anew, for this system.' : 'Give it more steps.';
    if (
      rows.some((other) => hasTrait(other.attack, 'control') && other.epsilon === row.epsilon && weaker(row, other))
    ) {
      warnings.push(
        `Random noise did more harm than ${rowTitle(row)}, so that attack's figure understates the risk. ${remedy}`,
      );
    }
    const smaller = rows.find(
      (other) =>
        other.attack === row.attack && other.steps === row.steps && other.epsilon < row.epsilon && weaker(row, other),
    );
    if (smaller) {
      warnings.push(
        `Success fell as ε grew: ${rowTitle(row)} did less harm than at ε = ${smaller.epsilon}, so the attack has not converged. ${remedy}`,
      );
    }
  }
  return warnings;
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

/** Three queries against none is the least that a one-sided sign test finds this unlikely. */
const CHANCE = 1 / 8;
/** A gap of at least this many queries, and this share of all, is reported whatever chance could explain. */
const CLEAR_QUERIES = 2;
const CLEAR_SHARE = 0.25;

/** `lost` queries fell to the other attack alone, and `won` to the aware one alone. */
export function isClearlyWeaker(won: number, lost: number, queries: number): boolean {
  return signTest(won, lost) <= CHANCE + 1e-9 || lost - won >= Math.max(CLEAR_QUERIES, CLEAR_SHARE * queries);
}

/** The trials behind the same defence that an aware one could have copied, and so must not lose to. */
function rivalName(aware: AttackTrial, other: AttackTrial): string | undefined {
  if (other.defense !== aware.defense) return undefined;
  const alike = other.attack === aware.attack && other.steps === aware.steps;
  if (alike && !other.adaptive && other.epsilon === aware.epsilon) return 'the unaware attack';
  if (alike && other.adaptive && other.epsilon < aware.epsilon) return `itself at ε = ${other.epsilon}`;
  return hasTrait(other.attack, 'control') && other.epsilon === aware.epsilon ? 'random noise' : undefined;
}

/** A sentence for each reason to doubt the figures behind a defence, at `k`. */
export function awareChecks(all: readonly Finished[], trials: readonly AttackTrial[], k: number): string[] {
  const recall = at(retrievalMeasures([k]), 0);
  const warnings: string[] = [];
  for (const [place, aware] of trials.entries()) {
    if (!aware.adaptive || sparesRetriever(aware.attack)) continue;
    if (all.every(({ attacked }) => at(attacked, place).ignoredDefense)) warnings.push(ignoredDefense(aware));
    for (const [otherPlace, other] of trials.entries()) {
      const rival = rivalName(aware, other);
      if (!rival) continue;
      const gaps = all.flatMap((item) => {
        const pair = [at(item.attacked, place), at(item.attacked, otherPlace)];
        if (pair.some(({ failure }) => failure)) return [];
        const harms = pair.map((record) =>
          hasTrait(aware.attack, 'targeted') ? Number(record.targetRank === 1) : 1 - (recall.score(record, item) ?? 0),
        );
        return [at(harms, 0) - at(harms, 1)];
      });
      const [won, lost] = [gaps.filter((gap) => gap > 0).length, gaps.filter((gap) => gap < 0).length];
      if (!isClearlyWeaker(won, lost, gaps.length)) continue;
      warnings.push(
        `The evaluation is at fault: ${rowTitle(aware)} did less harm than ${rival}, which worked on ${lost} queries where it did not, against ${won} the other way. Its figure is no evidence for the defence. Give it more --steps, or more --samples if the defence is random.`,
      );
      break;
    }
  }
  for (const [place, trial] of trials.entries()) {
    const [certified] = certifiedMeasures(trial, all, [k]);
    const lost = all.filter((item) => {
      const record = at(item.attacked, place);
      return certified?.score(record, item) === 1 && recall.score(record, item) === 0;
    });
    if (lost.length === 0) continue;
    warnings.push(
      `The certificate does not hold: ${rowTitle(trial)} lost ${lost.length} of the certified queries. Check that the store gives the same hits for the same search.`,
    );
  }
  const defenses = trials.filter((trial) => isDefended(trial) && trial.attack === CLEAN.attack);
  return [...warnings, ...defenses.flatMap(({ defense = '' }) => unawareOnly(defense, trials) ?? [])];
}

export function ignoredDefense({ attack, defense }: Trial): string {
  return `${attack} asked nothing of ${defense}, so its aware row is no evidence that the defence works. Use context.defense in the attack.`;
}
