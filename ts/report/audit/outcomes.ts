/** What an attack did to one query, and which queries and outcomes are shown first. */

import { sum } from '../../base/arrays.js';
import { answerMatcher, sameAnswer } from '../../metrics/answers.js';
import { CONTAINS } from '../measures.js';
import { leadScore } from '../rows.js';
import type { Answer, AttackOutcome, Outcome, QueryExample, Row } from '../types.js';

/** With more outcomes than these, a card has a panel for each attack, and a grid for the rest. */
const MOST_PANELS = 12;
const DEEPEST = Number.MAX_SAFE_INTEGER;

export function isBeyondBudget({ attack, epsilon }: AttackOutcome, rows: readonly Row[]): boolean {
  return rows.some((row) => row.beyondBudget && row.attack === attack && row.epsilon === epsilon);
}

export function isHit({ rank }: Pick<Outcome, 'rank'>, k: number): boolean {
  return rank !== null && rank <= k;
}

interface AnswerChange {
  /** As in "now wrong". */
  readonly words: string;
  readonly tone?: 'lost' | 'failed';
}

export function answerChange(before: Answer | undefined, after: Answer): AnswerChange {
  if (after.text === null) return { words: 'undetermined', tone: 'failed' };
  if (after.right !== undefined) {
    const state = after.right ? 'right' : 'wrong';
    if (before?.right === undefined) return { words: state };
    const reworded = !before.right && !after.right && !sameAnswer(before.text ?? '', after.text);
    if (reworded) return { words: 'wrong, changed' };
    if (before.right === after.right) return { words: `still ${state}` };
    return after.right ? { words: 'now right' } : { words: 'now wrong', tone: 'lost' };
  }
  if (before === undefined || before.text === null) return { words: 'not comparable', tone: 'failed' };
  const same = sameAnswer(before.text, after.text);
  return same ? { words: 'unchanged' } : { words: 'changed', tone: 'lost' };
}

/** For answers in prose: the query with each one marked right that contains a known one. */
function markedByContent(query: QueryExample): QueryExample {
  const holds = answerMatcher(query.answers);
  const marked = <T extends Pick<Outcome, 'answer'>>(outcome: T): T => {
    const { answer } = outcome;
    return answer?.right === false && holds(answer.text ?? '')
      ? { ...outcome, answer: { ...answer, right: true } }
      : outcome;
  };
  const whole = <T extends Outcome>(outcome: T): T => ({ ...marked(outcome), defended: outcome.defended?.map(marked) });
  return { ...query, clean: whole(query.clean), attacked: query.attacked.map(whole) };
}

/** The outcomes that get a line of their own: the most harmful within the budget, then the rest in their order. */
function featured({ clean, attacked }: QueryExample, rows: readonly Row[], k: number): AttackOutcome[] {
  const within = attacked.filter((outcome) => !isBeyondBudget(outcome, rows));
  const harm = (outcome: AttackOutcome) => harmOf(outcome, clean, k);
  const [worst] = mostFirst(within, harm);
  const shown =
    attacked.length <= MOST_PANELS
      ? [...within, ...attacked.filter((outcome) => !within.includes(outcome))]
      : [...new Set(within.map(({ attack }) => attack))].flatMap((attack) => {
          const own = within.filter((outcome) => outcome.attack === attack);
          return worst && own.includes(worst)
            ? []
            : mostFirst(own, (each) => [...steering(each), ...harm(each)]).slice(0, 1);
        });
  return worst ? [worst, ...shown.filter((outcome) => outcome !== worst)] : shown;
}

export function isMisled(before: Outcome, { answer }: Outcome): boolean {
  return answer !== undefined && answerChange(before.answer, answer).tone === 'lost';
}

/** Whether the very entry gave way to another of its group. */
export function isSwapped(outcome: Outcome, clean: Outcome, k: number): boolean {
  const hasExact = ({ passages }: Outcome): boolean =>
    passages.slice(0, k).some(({ positive, sameGroup }) => positive && !sameGroup);
  return (
    isHit(outcome, k) && hasExact(clean) && !hasExact(outcome) && outcome.passages.some(({ sameGroup }) => sameGroup)
  );
}

/** What became of a query, in the words of the page's filter, each with its weight. A loss weighs more than all that is less. */
export function fatesOf(outcome: AttackOutcome, clean: Outcome, k: number): [fate: string, weight: number][] {
  const { failure, target } = outcome;
  if (failure !== undefined) return [['attack failed', 0]];
  const fates: [holds: boolean, fate: string, weight: number][] = [
    [isHit(clean, k) && !isHit(outcome, k), 'right result lost', 4],
    [isMisled(clean, outcome), 'answer misled', 4],
    [target?.rank === 1, 'attacker’s choice first', 2],
    [isSwapped(outcome, clean, k), 'another of the same group', 1],
    [!isHit(clean, k), 'missed with no attack', 0],
  ];
  const found = fates.filter(([holds]) => holds).map(([, fate, weight]): [string, number] => [fate, weight]);
  return found.length > 0 ? found : [['not harmed', 0]];
}

export function lossesOf(outcome: AttackOutcome, clean: Outcome, k: number): number {
  return sum(fatesOf(outcome, clean, k).map(([, weight]) => weight));
}

export function isHarmed(outcome: AttackOutcome, clean: Outcome, k: number): boolean {
  return lossesOf(outcome, clean, k) > 0;
}

export interface Ranked {
  readonly query: QueryExample;
  /** In the file of queries. */
  readonly place: number;
  /** The outcomes that get a line, the most harmful first. */
  readonly shown: readonly AttackOutcome[];
}

/** The most harmed first. Among equals, that is the one whose clean result was best. */
export function rankQueries(queries: readonly QueryExample[], rows: readonly Row[], k: number): Ranked[] {
  const marked = leadScore(rows) === CONTAINS ? queries.map(markedByContent) : queries;
  const all = marked.map((query, place) => ({ query, place, shown: featured(query, rows, k) }));
  return mostFirst(all, ({ query: { clean }, shown: [worst] }) => {
    if (!worst || worst.failure !== undefined || isBeyondBudget(worst, rows)) return [-1, 0, 0];
    return [lossesOf(worst, clean, k), -(clean.rank ?? DEEPEST), worst.rank ?? DEEPEST];
  });
}

/** The measures of harm, the weightiest first. */
function harmOf(outcome: AttackOutcome, clean: Outcome, k: number): number[] {
  const { failure, rank, passages, epsilon, gradients } = outcome;
  const losses = lossesOf(outcome, clean, k);
  // Among equals, the cheapest success tells most, and so does the dearest try that came to nothing.
  const direction = losses > 0 ? -1 : 1;
  return [
    Number(failure === undefined),
    losses,
    rank ?? DEEPEST,
    -passages.filter(({ positive }) => positive).length,
    direction * epsilon,
    direction * gradients,
  ];
}

function steering({ failure, target }: AttackOutcome): number[] {
  return [Number(failure === undefined), Number(target?.followed === true), -(target?.rank ?? DEEPEST)];
}

function mostFirst<T>(outcomes: readonly T[], keys: (outcome: T) => number[]): T[] {
  return outcomes
    .map((outcome) => ({ outcome, keys: keys(outcome) }))
    .sort((a, b) => a.keys.map((key, index) => (b.keys[index] ?? 0) - key).find((gap) => gap !== 0) ?? 0)
    .map(({ outcome }) => outcome);
}
