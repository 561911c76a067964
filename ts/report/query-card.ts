import { at } from '../base/arrays.js';
import { defenseGrid } from './defenses/card.js';
import { type Figures, figuresFor } from './figures.js';
import { counted, rankText, reachText } from './format.js';
import { type Content, html, type Markup } from './markup.js';
import { outcomeGrid } from './outcome-grid.js';
import { answerChange, featured, isBeyondBudget, isHit } from './outcomes.js';
import { answerBox, passageList, unlistedTarget } from './quotes.js';
import type { AttackOutcome, Outcome, QueryExample, Summary } from './types.js';

/** How much of a query is shown. Each level includes those after it. */
export type Detail = 'pictures' | 'passages' | 'ranks';

interface Card extends Pick<Summary, 'rows' | 'rankDepth'> {
  readonly clean: Outcome;
  readonly k: number;
  readonly detail: Detail;
  readonly figures: Figures | undefined;
}

/** One query and what each attack did to it. `number` is its place on the page, from 1. */
export async function queryCard(
  query: QueryExample,
  number: number,
  detail: Detail,
  summary: Summary,
): Promise<Markup> {
  const { rows, rankDepth } = summary;
  const k = at(summary.ks, 0);
  const figures = detail === 'pictures' ? await figuresFor(query.clean.image, `picture-${number}`) : undefined;
  const card: Card = { clean: query.clean, k, rows, rankDepth, detail, figures };
  const shown = featured(query, rows, k);
  const [first] = shown;
  const panels = first && !isBeyondBudget(first, rows) ? [] : [cleanPanel(card)];
  for (const outcome of shown) panels.push(await attackPanel(outcome, panels.length === 0, card));
  return html`
<article id="query-${number}">${figures?.definitions()}
<header><h3 dir="auto">${query.question || 'No question'}</h3>${facts(query)}</header>
${panels}${shown.length < query.attacked.length && outcomeGrid(query, k, summary)}${detail !== 'ranks' && defenseGrid(query, shown, k, summary)}
</article>`;
}

function facts({ id, answers, smallestEpsilon }: QueryExample): Markup {
  const fact = (label: string, value: string) => html`<div><dt>${label}</dt><dd dir="auto">${value}</dd></div>`;
  // VQA data repeats an answer once for each person who gave it.
  const distinct = [...new Set(answers)];
  return html`<dl class="facts">${[
    fact('Query', id),
    distinct.length > 0 && fact(distinct.length === 1 ? 'Answer' : 'Answers', distinct.join(' · ')),
    smallestEpsilon !== undefined &&
      fact('Smallest ε', smallestEpsilon === null ? 'none of those tried' : `${smallestEpsilon}/255`),
  ]}</dl>`;
}

function cleanPanel({ clean, k, rankDepth, detail, figures }: Card): Markup {
  const answer = clean.answer && answerBox('Clean answer', clean.answer);
  return html`<div class="line"><b>clean</b><span class="change">right passage: rank ${rankText(clean.rank, rankDepth)}</span></div>
${detail !== 'ranks' && panelBody(figures?.clean, answer, passageList('Retrieved', clean, k))}`;
}

async function attackPanel(outcome: AttackOutcome, open: boolean, card: Card): Promise<Markup> {
  const { clean, k, rankDepth, figures } = card;
  const { answer, target } = outcome;
  const line = attackLine(outcome, card);
  if (outcome.failure !== undefined || card.detail === 'ranks') return html`<div class="line">${line}</div>`;
  const pictures = figures && [figures.clean, await figures.attacked(outcome)];
  const answers = answer && [
    clean.answer && answerBox('Clean answer', clean.answer),
    answerBox('Attacked answer', answer, target?.followed),
  ];
  const lists = [
    passageList('Before', clean, k, target),
    passageList('After', outcome, k, target, target && unlistedTarget(outcome, target, rankDepth)),
  ];
  const body = panelBody(pictures, answers, lists, outcome.generatorImage !== undefined);
  return html`<details${open && html` open`}><summary class="line">${line}</summary>${body}</details>`;
}

function panelBody(pictures: Content, answers: Content, lists: Content, twoImages = false): Markup {
  return html`<div class="panel">${[
    pictures && html`<div class="figures${twoImages && ' two-image'}">${pictures}</div>`,
    answers && html`<div class="answers">${answers}</div>`,
  ]}<div class="lists">${lists}</div></div>`;
}

function attackLine(outcome: AttackOutcome, { clean, k, rows, rankDepth }: Card): Markup {
  const { steps, gradients, failure, target } = outcome;
  const setting = [
    reachText(outcome),
    ...(steps > 0 ? [counted(steps, 'step'), counted(gradients, 'gradient')] : []),
    ...(isBeyondBudget(outcome, rows) ? ['beyond the budget'] : []),
  ];
  const name = html`<b>${outcome.attack}</b><span class="setting">${setting.join(', ')}</span>`;
  if (failure !== undefined) {
    return html`${name}<span class="change">${failure}</span><span class="badge failed">attack failed</span>`;
  }
  const ranks = `${rankText(clean.rank, rankDepth)} → ${rankText(outcome.rank, rankDepth)}`;
  const steered =
    target &&
    html` <small>chosen passage: rank ${rankText(target.rank, rankDepth)}${target.followed && ', followed'}</small>`;
  return html`${name}<span class="change">right passage: rank ${ranks}${steered}</span><span class="badges">${rankBadge(clean, outcome, k)}${answerBadge(clean, outcome)}</span>`;
}

function rankBadge(before: Outcome, after: Outcome, k: number): Markup {
  if (isHit(after, k)) return html`<span class="badge">${isHit(before, k) ? 'still in' : 'now in'} top ${k}</span>`;
  if (isHit(before, k)) return html`<span class="badge lost">out of top ${k}</span>`;
  return html`<span class="badge">never in top ${k}</span>`;
}

function answerBadge(before: Outcome, after: Outcome): Content {
  if (!after.answer) return false;
  const { words, kind } = answerChange(before.answer, after.answer);
  return html`<span class="badge said ${kind}">answer ${words}</span>`;
}
