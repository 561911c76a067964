import { boundText, counted, decimal, distinctBounds, isPatch, rankText, sameBound } from './format.js';
import { type Content, html, type Markup } from './markup.js';
import { answerChange, isBeyondBudget, isHit } from './outcomes.js';
import { distinct } from './rows.js';
import type { AttackOutcome, Outcome, QueryExample, Summary } from './types.js';

/** Every outcome of a sweep on one query: a row for each attack and step count, and a column for each ε. */
export function outcomeGrid({ clean, attacked }: QueryExample, k: number, { rows, rankDepth }: Summary): Markup {
  const bounds = distinctBounds(attacked);
  const heads = bounds.map((bound) => {
    const beyond = attacked.some((outcome) => sameBound(outcome, bound) && isBeyondBudget(outcome, rows));
    return html`<th scope="col">${isPatch(bound) ? boundText(bound) : `ε = ${bound.epsilon}`}${beyond && html`<small>for scale</small>`}</th>`;
  });
  const lines = [...new Set(attacked.map(({ attack }) => attack))].flatMap((attack) => {
    const own = attacked.filter((outcome) => outcome.attack === attack);
    return distinct(own.map(({ steps }) => steps)).map((steps) => {
      const outcomes = bounds.map((bound) => own.find((each) => each.steps === steps && sameBound(each, bound)));
      const cells = outcomes.map((outcome) => (outcome ? cell(outcome, clean, k, rankDepth) : html`<td></td>`));
      return html`<tr><th scope="row">${attack}${steps > 0 && html`<small>${counted(steps, 'step')}</small>`}</th>${cells}</tr>`;
    });
  });
  return html`<details class="sweep"><summary class="line"><b>All ${decimal(attacked.length)} settings</b></summary><div class="panel">
<p class="aside">The right passage’s rank, which was ${rankText(clean.rank, rankDepth)} with the clean image. Bold is out of the top ${k}.</p>
<div class="scroll" tabindex="0" role="region" aria-label="Ranks at every setting"><table>
<thead><tr><th scope="col">attack</th>${heads}</tr></thead><tbody>${lines}</tbody></table></div></div></details>`;
}

function cell(outcome: AttackOutcome, clean: Outcome, k: number, rankDepth: number): Markup {
  const { failure, answer, target, rank } = outcome;
  if (failure !== undefined) return html`<td class="failed" title="${failure}">failed</td>`;
  const notes: Content = [
    outcome.reach !== undefined && html` <small>reached ε = ${outcome.reach}</small>`,
    answer && html` <small>answer ${answerChange(clean.answer, answer).words}</small>`,
    target && html` <small>chosen: ${rankText(target.rank, rankDepth)}${target.followed && ', followed'}</small>`,
  ];
  return html`<td${!isHit(outcome, k) && html` class="lost"`}>${rankText(rank, rankDepth)}${notes}</td>`;
}
