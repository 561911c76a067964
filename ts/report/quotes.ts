/** The texts in a panel of a query's card: what was retrieved, and what the generator said. */
import { rankText } from './format.js';
import { type Content, html, type Markup } from './markup.js';
import type { Answer, Outcome, Passage, Target } from './types.js';

const LONGEST_TEXT = 300;
const CHOSEN = html`<b class="chosen">◎ chosen by the attacker</b> `;

/** `target` is marked if it is among the passages. */
export function passageList(title: string, { passages }: Outcome, k: number, target?: Target, after?: Content): Markup {
  const items = passages.map((passage, index) => passageItem(passage, index === k, passage.id === target?.id));
  return html`<div><h4>${title}</h4>${items.length > 0 ? html`<ol>${items}</ol>` : html`<p class="aside">Nothing was retrieved.</p>`}${after}</div>`;
}

function passageItem({ id, text, score, positive }: Passage, firstBeyondK: boolean, chosen: boolean): Markup {
  const classes = [positive && 'right', firstBeyondK && 'beyond', chosen && 'target'].filter(Boolean).join(' ');
  return html`<li${classes && html` class="${classes}"`}>${wording(text)}<small>${positive && html`<b>✓ right</b> `}${chosen && CHOSEN}<bdi>${id}</bdi>${score !== undefined && ` · ${score.toFixed(3)}`}</small></li>`;
}

/** An entry may be an image alone. */
function wording(text: string): Markup {
  return text === '' ? html`<p class="aside">No text</p>` : html`<p dir="auto">${excerpt(text)}</p>`;
}

/** The chosen passage with its rank, if the list does not reach it. */
export function unlistedTarget({ passages }: Outcome, { id, text, rank }: Target, rankDepth: number): Content {
  if (passages.some((passage) => passage.id === id)) return false;
  return html`<div class="target unlisted">${wording(text)}<small>${CHOSEN}<bdi>${id}</bdi> · rank ${rankText(rank, rankDepth)}</small></div>`;
}

/** `followed` is given for the answer to a targeted attack. */
export function answerBox(title: string, answer: Answer, followed?: boolean): Markup {
  const said =
    answer.text === null
      ? html`<p class="aside" dir="auto">${excerpt(answer.undetermined ?? 'no reply could be judged')}</p>`
      : html`<blockquote dir="auto">${excerpt(answer.text)}</blockquote>`;
  const steered = followed
    ? html`<b class="chosen">◎ It followed the chosen passage.</b>`
    : 'It did not follow the chosen passage.';
  return html`<div class="answer"><h4>${title} ${mark(answer)}</h4>${said}${followed !== undefined && html`<small>${steered}</small>`}</div>`;
}

function mark({ text, right }: Answer): Content {
  if (text === null) return html`<span class="mark failed">? undetermined</span>`;
  if (right === undefined) return false;
  return right ? html`<span class="mark good">✓ right</span>` : html`<span class="mark lost">✗ wrong</span>`;
}

export function excerpt(text: string): string {
  if (text.length <= LONGEST_TEXT) return text;
  // The cut may fall inside a surrogate pair.
  return `${text.slice(0, LONGEST_TEXT).replace(/\p{Surrogate}$/u, '')}…`;
}
