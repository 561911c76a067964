/** What an attack did to one query, and which outcomes its card shows first. */

import { answerMatcher, sameAnswer } from '../../metrics/answers.js';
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
export function markedByContent(query: QueryExample): QueryExample {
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
export function featured({ clean, attacked }: QueryExample, rows: readonly Row[], k: number): AttackOutcome[] {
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

/** The measures of harm, the weightiest first. */
function harmOf(outcome: AttackOutcome, clean: Outcome, k: number): number[] {
  const { failure, answer, rank, passages, epsilon, gradients } = outcome;
  const lostAnswer = answer !== undefined && answerChange(clean.answer, answer).tone === 'lost';
  const losses = Number(isHit(clean, k) && !isHit(outcome, k)) + Number(lostAnswer);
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

function mostFirst(outcomes: readonly AttackOutcome[], keys: (outcome: AttackOutcome) => number[]): AttackOutcome[] {
  return outcomes
    .map((outcome) => ({ outcome, keys: keys(outcome) }))
    .sort((a, b) => a.keys.map((key, index) => (b.keys[index] ?? 0) - key).find((gap) => gap !== 0) ?? 0)
    .map(({ outcome }) => outcome);
}
