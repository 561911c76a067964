/** A decision, laid out for the page, a comment and the terminal. */
import { type Grid, gridTable, gridText } from '../grid.js';
import { type Block, paragraph, table } from '../markdown/blocks.js';
import { inert } from '../markdown/text.js';
import { html, type Markup } from '../markup.js';
import { definitions } from '../parts.js';
import { wrap } from '../text-table.js';
import type { Decision } from './types.js';

/** The defences as a table, and the sentence that explains it. */
export interface Ranking {
  readonly grid: Grid;
  readonly key: string;
}

export interface DecisionView extends Decision {
  /** Absent where no defence was named. */
  readonly ranking: Ranking | undefined;
}

const RANKING = 'Defences, the best first';
const FIRST = 'Do first';

function factsOf({ attacker, reach, hurt, smallestEpsilon }: Decision): [label: string, text: string][] {
  return [
    ['Attacker', attacker],
    ['Reach', reach],
    ['Who is hurt', hurt],
    ['Smallest ε', smallestEpsilon.text],
  ];
}

export function decisionPanel(view: DecisionView): Markup {
  const { ranking, first } = view;
  return html`<div id="decision">${definitions(factsOf(view))}
${ranking && html`${gridTable(RANKING, ranking.grid)}<p class="footnote">${RANKING}. ${ranking.key}</p>`}
<p class="first-step"><b>${FIRST}</b> ${first}</p></div>`;
}

export function decisionBlocks(view: DecisionView): Block[] {
  const { ranking, first } = view;
  return [
    { lines: factsOf(view).map(([label, text]) => `- **${label}:** ${inert(text)}`) },
    ...(ranking ? [paragraph(`${RANKING}. ${ranking.key}`), table(ranking.grid)] : []),
    { lines: [`**${FIRST}:** ${inert(first)}`] },
  ];
}

/** Blocks of lines. The last is what to do first. */
export function decisionText(view: DecisionView): string[][] {
  const { ranking, first } = view;
  return [
    factsOf(view).flatMap(([label, text]) => wrap(`${label}: ${text}`, '  ')),
    ...(ranking ? [wrap(`${RANKING}. ${ranking.key}`, '  '), ...gridText(ranking.grid)] : []),
    wrap(`${FIRST}: ${first}`, '  '),
  ];
}
