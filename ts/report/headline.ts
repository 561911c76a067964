import { at, sum } from '../base/arrays.js';
import { judgeAnswers } from './answer-verdict.js';
import { mostHarmful } from './floors.js';
import { counted, decimal, epsilonText, percent, queryCount, reachOf, sameBound } from './format.js';
import { judgeRetrieval } from './retrieval-verdict.js';
import {
  FOLLOWED,
  highest,
  isAttempt,
  isWorstCase,
  leadScore,
  type Measure,
  metricOf,
  recall,
  rowPhrase,
  TARGET_FIRST,
  undefended,
} from './rows.js';
import type { Row, Summary } from './types.js';

export interface Headline {
  /** One sentence that says what happened to retrieval. */
  readonly finding: string;
  /** One that says what happened to the answers, if there was a generator. */
  readonly answers?: string;
  /** What else was found. */
  readonly details: readonly string[];
  /** What a reader must know before quoting any of it. */
  readonly caveats: readonly string[];
}

/** Two means of the same scores may differ by this much, if they were summed in another order. */
const ROUNDING = 1e-9;

/** It rests on the undefended rows alone, and says so where there are others. */
export function headline(whole: Summary): Headline {
  const summary = undefended(whole);
  const { rows, ks } = summary;
  const retrieval = judgeRetrieval(summary);
  const answers = judgeAnswers(summary);
  return {
    finding: whole.defenses?.length ? withNoDefense(retrieval.finding) : retrieval.finding,
    ...(answers && { answers: answers.finding }),
    details: [...worstCaseDetail(summary, [recall(at(ks, 0)), leadScore(rows)]), ...targetDetail(rows)],
    caveats: [...retrieval.caveats, ...(answers?.caveats ?? []), ...failureCaveat(summary), ...labelCaveat(summary)],
  };
}

function withNoDefense(finding: string): string {
  return `With no defence, ${finding.charAt(0).toLowerCase()}${finding.slice(1)}`;
}

function worstCaseDetail(summary: Summary, measures: readonly Measure[]): string[] {
  const { rows } = summary;
  const drops = measures.flatMap((measure) => {
    // The worst of several chance results is below each of them, and shows nothing.
    if (!mostHarmful(summary, measure)) return [];
    const telling = rows.filter((row) => isWorstCase(row) && beatsEveryAttack(row, rows, measure));
    const worst = highest(telling, (row) => metricOf(row, measure).asr);
    if (!worst) return [];
    const partial = worst.failed > 0 || (measure === leadScore(rows) && (worst.undetermined ?? 0) > 0);
    const scope = partial ? ' (on the queries where every attack could be judged)' : '';
    return [
      { epsilon: reachOf(worst), text: `${measure.phrase} to ${percent(metricOf(worst, measure).value)}${scope}` },
    ];
  });
  if (drops.length === 0) return [];
  const cuts = drops.map(({ epsilon, text }, index) =>
    epsilon === drops[index + 1]?.epsilon ? text : `${text} at ${epsilonText(epsilon)}`,
  );
  return [
    `Picking the most harmful attack for each query cuts ${cuts.join(' and ')}, lower than any one attack at that ε.`,
  ];
}

function beatsEveryAttack(worst: Row, rows: readonly Row[], measure: Measure): boolean {
  const score = metricOf(worst, measure).value ?? 1;
  return rows
    .filter((row) => isAttempt(row) && sameBound(row, worst))
    .every((row) => score < (metricOf(row, measure).value ?? 1) - ROUNDING);
}

function targetDetail(rows: readonly Row[]): string[] {
  const best = highest(rows.filter(isAttempt), (row) => metricOf(row, TARGET_FIRST).value);
  if (!best) return [];
  const first = percent(metricOf(best, TARGET_FIRST).value);
  const followed = metricOf(best, FOLLOWED).value;
  const answer = followed === null ? '' : `, and ${percent(followed)} of the answers followed it`;
  return [`The attacker’s chosen passage came first for ${first} of queries under ${rowPhrase(best, rows)}${answer}.`];
}

function failureCaveat({ rows }: Summary): string[] {
  const attempts = rows.filter(isAttempt);
  const failed = sum(attempts.map((row) => row.failed));
  if (failed === 0) return [];
  const all = counted(sum(attempts.map((row) => row.queries)), 'attack attempt');
  return [`${decimal(failed)} of ${all} broke down. Failures are left out, and are no evidence of safety.`];
}

function labelCaveat({ rows, unlabelled }: Summary): string[] {
  if (unlabelled === 0) return [];
  const { queries } = at(rows, 0);
  const which =
    unlabelled === queries
      ? 'There are no labels, so'
      : `For the ${decimal(unlabelled)} of ${queryCount(queries)} with no labels,`;
  return [`${which} the clean top K stands for the truth: a drop shows that results changed, not that they are wrong.`];
}
