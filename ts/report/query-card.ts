import { at } from '../base/arrays.js';
import { type Figures, figuresFor } from './figures.js';
import { counted, epsilonText, rankText } from './format.js';
import { type Content, html, type Markup } from './markup.js';
import type { AttackOutcome, Outcome, Passage, QueryExample, Summary } from './types.js';

/** How much of a query is shown. Each level includes those after it. */
export type Detail = 'pictures' | 'passages' | 'ranks';

const LONGEST_PASSAGE = 300;

interface Card {
  readonly clean: Outcome;
  readonly k: number;
  readonly rankDepth: number;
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
  const figures = detail === 'pictures' ? await figuresFor(query.clean.image, `clean-${number}`) : undefined;
  const card: Card = { clean: query.clean, k: at(summary.ks, 0), rankDepth: summary.rankDepth, detail, figures };
  const panels: Markup[] = [];
  for (const outcome of worstFirst(query.attacked)) panels.push(await attackPanel(outcome, panels.length === 0, card));
  return html`
<article id="query-${number}">${figures?.definition}
<header><h3 dir="auto">${query.question || 'No question'}</h3>${facts(query)}</header>
${panels.length > 0 ? panels : cleanPanel(card)}
</article>`;
}

/** The most harmful outcome, then the others in their own order. */
function worstFirst(outcomes: readonly AttackOutcome[]): AttackOutcome[] {
  const depth = (outcome: AttackOutcome) =>
    outcome.failure === undefined ? (outcome.rank ?? Number.MAX_SAFE_INTEGER) : 0;
  const right = (outcome: AttackOutcome) => outcome.passages.filter(({ positive }) => positive).length;
  const [worst] = outcomes.toSorted((a, b) => depth(b) - depth(a) || right(a) - right(b) || a.epsilon - b.epsilon);
  return worst ? [worst, ...outcomes.filter((outcome) => outcome !== worst)] : [];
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
  return html`<div class="line"><b>clean</b><span class="change">right passage: rank ${rankText(clean.rank, rankDepth)}</span></div>
${detail !== 'ranks' && panelBody(figures?.clean, passageList('Retrieved', clean, k))}`;
}

async function attackPanel(outcome: AttackOutcome, open: boolean, card: Card): Promise<Markup> {
  const line = attackLine(outcome, card);
  if (outcome.failure !== undefined || card.detail === 'ranks') return html`<div class="line">${line}</div>`;
  const pictures = card.figures && [card.figures.clean, await card.figures.attacked(outcome)];
  const lists = [passageList('Before', card.clean, card.k), passageList('After', outcome, card.k)];
  return html`<details${open && html` open`}><summary class="line">${line}</summary>${panelBody(pictures, lists)}</details>`;
}

function panelBody(pictures: Content, lists: Content): Markup {
  return html`<div class="panel">${pictures && html`<div class="figures">${pictures}</div>`}<div class="lists">${lists}</div></div>`;
}

function attackLine(outcome: AttackOutcome, { clean, k, rankDepth }: Card): Markup {
  const effort =
    outcome.steps > 0 ? `, ${counted(outcome.steps, 'step')}, ${counted(outcome.gradients, 'gradient')}` : '';
  const name = html`<b>${outcome.attack}</b><span class="setting">${epsilonText(outcome.epsilon)}${effort}</span>`;
  if (outcome.failure !== undefined) {
    return html`${name}<span class="change">${outcome.failure}</span><span class="badge failed">attack failed</span>`;
  }
  const ranks = `${rankText(clean.rank, rankDepth)} → ${rankText(outcome.rank, rankDepth)}`;
  return html`${name}<span class="change">right passage: rank ${ranks}</span>${badge(clean, outcome, k)}`;
}

function badge(before: Outcome, after: Outcome, k: number): Markup {
  const hit = ({ rank }: Outcome) => rank !== null && rank <= k;
  if (hit(after)) return html`<span class="badge">${hit(before) ? 'still in' : 'now in'} top ${k}</span>`;
  if (hit(before)) return html`<span class="badge lost">out of top ${k}</span>`;
  return html`<span class="badge">never in top ${k}</span>`;
}

function passageList(title: string, { passages }: Outcome, k: number): Markup {
  const items = passages.map((passage, index) => passageItem(passage, index === k));
  return html`<div><h4>${title}</h4>${items.length > 0 ? html`<ol>${items}</ol>` : html`<p class="aside">Nothing was retrieved.</p>`}</div>`;
}

function passageItem({ id, text, score, positive }: Passage, firstBeyondK: boolean): Markup {
  const classes = [positive && 'right', firstBeyondK && 'beyond'].filter(Boolean).join(' ');
  return html`<li${classes && html` class="${classes}"`}><p dir="auto">${excerpt(text)}</p><small>${positive && html`<b>✓ right</b> `}<bdi>${id}</bdi> · ${score.toFixed(3)}</small></li>`;
}

function excerpt(text: string): string {
  if (text.length <= LONGEST_PASSAGE) return text;
  // The cut may fall inside a surrogate pair.
  return `${text.slice(0, LONGEST_PASSAGE).replace(/\p{Surrogate}$/u, '')}…`;
}
