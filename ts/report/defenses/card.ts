/** What each defence did for one query: ranks, with no images or passages. */
import { chunks } from '../../base/arrays.js';
import { NO_FIGURE, rankText } from '../format.js';
import { type Content, html, type Markup } from '../markup.js';
import { answerChange, isHit } from '../outcomes.js';
import { settingOf } from '../rows.js';
import type { AttackOutcome, DefendedOutcome, Outcome, QueryExample, Summary } from '../types.js';
import { defenseTable, sideBySide } from './section.js';

/** More defences than these, with a word on each answer, are wider than a card, and go in further tables. */
const MOST_ACROSS = 4;

/** `shown` are the attacks that the card has a line for, the most harmful first. */
export function defenseGrid(
  { clean }: QueryExample,
  shown: readonly AttackOutcome[],
  k: number,
  { defenses = [], rankDepth }: Summary,
): Content {
  if (defenses.length === 0 || !clean.defended) return false;
  const hasAware = shown.some(({ defended }) => defended?.some(({ adaptive }) => adaptive));

  function cell(outcome: Omit<DefendedOutcome, 'defense' | 'adaptive'> | undefined, attacked: boolean) {
    if (!outcome) return { content: NO_FIGURE, kind: '' };
    if (outcome.failure !== undefined) return { content: 'failed', kind: 'failed' };
    if (outcome.rejected)
      return attacked ? { content: 'blocked', kind: 'good' } : { content: 'rejected', kind: 'lost' };
    const said = outcome.answer && html` <small>${answerChange(clean.answer, outcome.answer).words}</small>`;
    return { content: html`${rankText(outcome.rank, rankDepth)}${said}`, kind: isHit(outcome, k) ? '' : 'lost' };
  }

  function line(title: Content, outcome: Outcome, names: readonly string[]): Markup {
    const attacked = outcome !== clean;
    const pairs = names.map((name) =>
      (attacked && hasAware ? [false, true] : [false]).map((aware) =>
        cell(
          outcome.defended?.find(({ defense, adaptive }) => defense === name && adaptive === aware),
          attacked,
        ),
      ),
    );
    const bare = sideBySide([cell(attacked ? outcome : { rank: clean.rank }, attacked)], false);
    return html`<tr><th scope="row">${title}</th>${bare}${pairs.map((pair) => sideBySide(pair, hasAware))}</tr>`;
  }

  const across = Math.ceil(defenses.length / Math.ceil(defenses.length / MOST_ACROSS));
  const tables = chunks(
    defenses.map(({ name }) => name),
    across,
  ).map((names) =>
    defenseTable({ title: 'Ranks', defenses: names, hasBare: true, hasAware }, [
      line('clean', clean, names),
      ...shown.map((outcome) => line(html`${outcome.attack} <small>${settingOf(outcome)}</small>`, outcome, names)),
    ]),
  );
  return html`<details class="sweep"><summary class="line"><b>Behind each defence</b></summary><div class="panel">
<p class="aside">The right passage’s rank${clean.answer && ', and what became of the answer'}. Bold is out of the top ${k}.</p>
${tables}</div></details>`;
}
