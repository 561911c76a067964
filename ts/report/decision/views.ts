/** The decision, laid out for the page, a comment and the terminal. */
import { type Grid, gridTable, gridText } from '../grid.js';
import { type Block, paragraph, table } from '../markdown/blocks.js';
import { inert } from '../markdown/text.js';
import { html, type Markup } from '../markup.js';
import { wrap } from '../text-table.js';
import type { Summary } from '../types.js';
import { decide } from './decide.js';
import { rankingGrid } from './ranking.js';

type Fact = readonly [label: string, text: string];

const RANKING = 'Defences, the best first';
const FIRST = 'Do first';

function partsOf(summary: Summary): { facts: Fact[]; ranking: { grid: Grid; key: string } | false; first: string } {
  const { attacker, reach, hurt, smallestEpsilon, defenses, first } = decide(summary);
  return {
    facts: [
      ['Attacker', attacker],
      ['Reach', reach],
      ['Who is hurt', hurt],
      ['Smallest ε', smallestEpsilon.text],
    ],
    ranking: defenses.length > 0 && rankingGrid(summary, defenses),
    first,
  };
}

export function decisionPanel(summary: Summary): Markup {
  const { facts, ranking, first } = partsOf(summary);
  return html`<div id="decision"><dl class="pairs">${facts.map(([label, text]) => html`<dt>${label}</dt><dd>${text}</dd>`)}</dl>
${ranking && html`${gridTable(RANKING, ranking.grid)}<p class="footnote">${RANKING}. ${ranking.key}</p>`}
<p class="first-step"><b>${FIRST}</b> ${first}</p></div>`;
}

export function decisionBlocks(summary: Summary): Block[] {
  const { facts, ranking, first } = partsOf(summary);
  return [
    { lines: facts.map(([label, text]) => `- **${label}:** ${inert(text)}`) },
    ...(ranking ? [paragraph(`${RANKING}. ${ranking.key}`), table(ranking.grid)] : []),
    { lines: [`**${FIRST}:** ${inert(first)}`] },
  ];
}

/** Blocks of lines. The last is what to do first. */
export function decisionText(summary: Summary): string[][] {
  const { facts, ranking, first } = partsOf(summary);
  return [
    facts.flatMap(([label, text]) => wrap(`${label}: ${text}`, '  ')),
    ...(ranking ? [wrap(`${RANKING}. ${ranking.key}`, '  '), ...gridText(ranking.grid)] : []),
    wrap(`${FIRST}: ${first}`, '  '),
  ];
}
