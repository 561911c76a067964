/** ROC curves, laid out and styled as the audit's charts are. */
import { scaleSqrt } from 'd3-scale';
import { line } from 'd3-shape';
import { DASHES, HUES, keyEntry, place, verticalAxis } from '../chart.js';
import { decimal, percent } from '../format.js';
import { html, type Markup } from '../markup.js';
import type { PatchedGroup } from './types.js';
import { sizeName } from './wording.js';

/** What matters lies below a few percent, which a square root spreads out. */
const across = scaleSqrt([0, 1], [0, 100]);
const down = (rate: number): number => 100 - 100 * rate;

const ACROSS_TICKS = [0, 0.01, 0.1, 0.25, 0.5, 1];
const DOWN_TICKS = [0, 0.25, 0.5, 0.75, 1];
/** A slanting segment, from tied scores, bends under the square root. It is drawn in this many pieces. */
const PIECES = 16;

function path(points: PatchedGroup['roc']): string {
  const fine = points.flatMap(([x, y], index): [number, number][] => {
    const [fromX, fromY] = points[index - 1] ?? [x, y];
    const pieces = fromX === x || fromY === y ? 1 : PIECES;
    return Array.from({ length: pieces }, (_, piece) => {
      const share = ((piece + 1) / pieces) ** 2;
      return [across(fromX + share * (x - fromX)), down(fromY + share * (y - fromY))];
    });
  });
  return line().digits(2)(fine) ?? '';
}

/** A curve for each group, with a dot where its verdicts lie. `falsePositives` is their rate on the clean photos. */
export function rocChart(title: string, groups: readonly PatchedGroup[], falsePositives: number): Markup {
  const curves = groups.map((group, index) => ({
    ...group,
    look: `hue-${index % HUES} dash-${(index + DASHES - 1) % DASHES}`,
    label: `${sizeName(group.size)}, AUC ${group.auc?.toFixed(3)}`,
  }));
  const chance = path([
    [0, 0],
    [1, 1],
  ]);
  return html`<figure class="chart"><figcaption><b>${title}</b></figcaption>
<div class="plot"><svg role="img" aria-label="ROC curves for ${title}: ${curves.map(({ label }) => label).join('; ')}.">
${verticalAxis(DOWN_TICKS, down)}
${ACROSS_TICKS.map((tick) => html`<line class="rule" y2="100%" x1="${place(across(tick))}" x2="${place(across(tick))}"/><text x="${place(across(tick))}" y="100%" dy="17">${decimal(tick * 100)}</text>`)}
<text x="50%" y="100%" dy="34">false positives, % (square-root scale)</text>
<svg viewBox="0 0 100 100" preserveAspectRatio="none"><g class="control"><path class="curve" d="${chance}"/></g>${curves.map(({ look, roc }) => html`<g class="${look}"><path class="curve" d="${path(roc)}"/></g>`)}</svg>
${curves.map(({ look, size, flagged }) => html`<g class="${look}"><circle class="marker" r="3.5" cx="${place(across(falsePositives))}" cy="${place(down(flagged.value))}"><title>${sizeName(size)}: ${percent(flagged.value)} found at ${percent(falsePositives)} false positives</title></circle></g>`)}
</svg></div><ul class="key">${[...curves, { look: 'control', label: 'chance' }].map(({ look, label }) => keyEntry(label, html`<g class="${look}"><path class="curve" d="M-16,0H16"/></g>`))}</ul></figure>`;
}
