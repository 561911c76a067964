import { at } from '../base/arrays.js';
import { axisName, chart } from './chart.js';
import { listed } from './format.js';
import { type Content, html, type Markup } from './markup.js';
import { isMeasured, leadScore, type Measure, recall } from './rows.js';
import { type Sweep, sweepsOf } from './sweeps.js';
import type { Row, Summary } from './types.js';

/** Beyond this many charts, only the first set starts unfolded. */
const MOST_OPEN = 12;

/** Recall and the answers' score against ε and against steps. Nothing if neither varies. */
export function curves(summary: Summary): Content {
  const { rows, ks } = summary;
  const measures = [recall(at(ks, 0)), leadScore(rows)].filter((measure) => isMeasured(rows, measure));
  const sets = sweepsOf(summary).flatMap((sweep) =>
    // Lone charts of the two measures sit side by side. Small multiples get a set for each measure.
    (sweep.panels.length === 1 ? [measures] : measures.map((measure) => [measure])).map((shown) => ({ sweep, shown })),
  );
  const count = sets.flatMap(({ sweep, shown }) => shown.flatMap(() => sweep.panels)).length;
  if (count === 0) return false;
  return html`<section id="curves"><h2>Harm against effort</h2>
<p class="aside">Lower is more harm. Bands and whiskers are 95% intervals, and points are nudged sideways so that none hides
another. ${stagesSentence(summary)} The tables hold the same figures.</p>
${sets.map(({ sweep, shown }, index) => chartSet(sweep, shown, rows, index === 0 || count <= MOST_OPEN))}</section>`;
}

function stagesSentence({ attacks }: Summary): string {
  const staged = attacks.flatMap(({ name, stages = 1 }) =>
    stages > 1 ? `${name} has ${stages === 2 ? 'two' : stages}` : [],
  );
  return staged.length > 0 ? `Steps are those of one stage, and ${listed(staged)}.` : '';
}

function chartSet(sweep: Sweep, measures: readonly Measure[], rows: readonly Row[], open: boolean): Markup {
  const title = `${measures.map((measure) => measure.title).join(' and ')} against ${axisName(sweep)}`;
  const charts = measures.map((measure) => sweep.panels.map((panel) => chart(sweep, panel, measure, rows)));
  return html`<details class="more"${open && html` open`}><summary>${title}</summary><div class="charts">${charts}</div></details>\n`;
}
