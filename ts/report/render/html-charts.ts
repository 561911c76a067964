/**
 * A page's charts. Everything is placed in percent of the plot, and only the lines and bands are stretched to fit,
 * so that text and markers keep their size on any screen.
 */

import { scaleLinear, scaleLog, scaleSqrt } from 'd3-scale';
import {
  area,
  line,
  symbol,
  symbolCircle,
  symbolDiamond,
  symbolSquare,
  symbolStar,
  symbolTimes,
  symbolTriangle,
  symbolWye,
} from 'd3-shape';
import { at } from '../../base/arrays.js';
import type { Bar, Chart, LineChart, Look, Point, RocChart } from '../document.js';
import { decimal, interval, percent } from '../format.js';
import { type Content, html, type Markup } from './markup.js';

const MARKERS = [symbolCircle, symbolSquare, symbolTriangle, symbolDiamond, symbolStar, symbolWye];
const MARKER_AREA = 40;
/** The style sheet has this many colours, and patterns of dashes. */
const HUES = MARKERS.length;
const DASHES = 3;

// Along the horizontal axis, in percent.
const MARGIN = 6;
/** Where the log scale starts when 0 needs a place before it. */
const AFTER_ZERO = 20;
const LABEL_ROOM = 9;
/** Series are moved apart by this much, or those that agree would hide each other. */
const NUDGE = 1.2;

type Scale = (value: number) => number;

export function chart(spec: Chart): Markup {
  return spec.kind === 'line' ? lineChart(spec) : rocChart(spec);
}

function lineChart({ title, held, axis, top, clean, series }: LineChart): Markup {
  const x = horizontalScale(axis.values);
  const y = scaleLinear([0, top], [100, 0]).nice(5);
  const curves = series.map((each, index) => {
    const nudge = (index - (series.length - 1) / 2) * NUDGE;
    return { ...each, points: each.points.map((point) => ({ ...point, x: x(point.x) + nudge })) };
  });
  const description = [
    `${title} against ${axis.name}${held && `, at ${held}`}.`,
    ...(clean === null ? [] : [`Clean: ${percent(clean)}.`]),
    ...curves.map(({ name, points }) => `${name}: ${points.map(reading).join('; ')}.`),
  ];
  return html`<figure class="chart"><figcaption><b>${title}</b> ${held && `at ${held}`}</figcaption>
<div class="plot"><svg role="img" aria-label="${description.join(' ')}">
${beyondBudget(axis, x)}${verticalAxis(y.ticks(5), y)}${horizontalAxis(axis, x)}
${clean !== null && level('clean', y(clean))}
<svg viewBox="0 0 100 100" preserveAspectRatio="none">${curves.map(({ look, points }) => curve(look, points, y))}</svg>
${curves.map(({ name, look, points }) => html`<g class="${classOf(look)}">${points.map((point) => dot(name, look, point, y))}</g>`)}
</svg></div>${key(series, clean !== null)}</figure>`;
}

function horizontalScale(values: readonly number[]): Scale {
  const positive = values.filter((value) => value > 0);
  const start = positive.length < values.length ? AFTER_ZERO : MARGIN;
  const log = scaleLog([at(positive, 0), at(positive, -1)], [start, 100 - MARGIN]);
  return (value) => (value === 0 ? MARGIN : log(value));
}

function place(position: number): string {
  return `${Number(position.toFixed(2))}%`;
}

function level(kind: string, height: number): Markup {
  return html`<line class="${kind}" x2="100%" y1="${place(height)}" y2="${place(height)}"/>`;
}

function verticalAxis(ticks: readonly number[], y: Scale): Content {
  return ticks.map(
    (tick) =>
      html`${level('rule', y(tick))}<text class="y" x="-6" y="${place(y(tick))}" dy="4">${decimal(tick * 100)}%</text>`,
  );
}

function horizontalAxis({ title, values }: LineChart['axis'], x: Scale): Markup {
  const label = (position: number, text: string, drop = 17) =>
    html`<text x="${place(position)}" y="100%" dy="${drop}">${text}</text>`;
  // Labels are dropped from the right, so that the largest value keeps its own.
  const ticks: number[] = [];
  for (const value of values.toReversed()) {
    if (ticks.every((tick) => x(tick) - x(value) >= LABEL_ROOM)) ticks.push(value);
  }
  return html`${ticks.toReversed().map((tick) => label(x(tick), String(tick)))}
${values.includes(0) && label((MARGIN + AFTER_ZERO) / 2, '//', 4)}
${label(50, `${title} (log scale)`, 34)}`;
}

function beyondBudget({ budget }: LineChart['axis'], x: Scale): Content {
  if (budget === undefined) return false;
  // The nudged points at the budget itself must stay outside.
  const edge = Math.min(100 - MARGIN, x(budget) + 3 * NUDGE);
  return html`<rect class="for-scale" x="${place(edge)}" width="${place(100 - edge)}" height="100%"/>
<text class="y" x="100%" dy="-9">beyond the budget</text>`;
}

function curve(look: Look, points: readonly Point[], y: Scale): Markup {
  const height = (value: number | null) => y(value ?? 0);
  const measured = ({ value }: Point) => value !== null;
  const band = area<Point>(
    ({ x }) => x,
    ({ low }) => height(low),
    ({ high }) => height(high),
  );
  const path = line<Point>(
    ({ x }) => x,
    ({ value }) => height(value),
  );
  return html`<g class="${classOf(look)}"><path class="band" d="${band.defined(measured)(points) ?? ''}"/><path class="curve" d="${path.defined(measured)(points) ?? ''}"/></g>`;
}

/** A marker, with its interval as a whisker: a lone point has no band, and bands alone need colour. */
function dot(name: string, look: Look, point: Point, y: Scale): Content {
  const { x, value, low, high } = point;
  if (value === null) return false;
  return html`<line class="whisker" x1="${place(x)}" x2="${place(x)}" y1="${place(y(low ?? value))}" y2="${place(y(high ?? value))}"/>
<svg x="${place(x)}" y="${place(y(value))}">${marker(look, `${name}: ${reading(point)}`)}</svg>`;
}

function reading({ value, low, high, label }: Point): string {
  return `${value === null ? 'no figure' : `${percent(value)} ${interval(low, high)}`} at ${label}`;
}

function marker(look: Look, tip?: string): Markup {
  const shape = look === 'control' ? symbolTimes : at(MARKERS, look % MARKERS.length);
  return html`<path class="marker" d="${symbol(shape, MARKER_AREA)() ?? ''}">${tip && html`<title>${tip}</title>`}</path>`;
}

function classOf(look: Look): string {
  return look === 'control' ? look : `hue-${look % HUES} dash-${look % DASHES}`;
}

function keyEntry(name: string, sample: Markup): Markup {
  return html`<li><svg viewBox="-16 -7 32 14" aria-hidden="true">${sample}</svg>${name}</li>`;
}

function key(series: LineChart['series'], hasClean: boolean): Markup {
  return html`<ul class="key">${[
    series.map(({ name, look }) =>
      keyEntry(name, html`<g class="${classOf(look)}"><path class="curve" d="M-16,0H16"/>${marker(look)}</g>`),
    ),
    hasClean && keyEntry('clean', html`<path class="clean" d="M-16,0H16"/>`),
  ]}</ul>`;
}

/** What matters in a ROC curve lies below a few percent, which a square root spreads out. */
const across = scaleSqrt([0, 1], [0, 100]);
const down = (rate: number): number => 100 - 100 * rate;

const ACROSS_TICKS = [0, 0.01, 0.1, 0.25, 0.5, 1];
const DOWN_TICKS = [0, 0.25, 0.5, 0.75, 1];
/** A slanting segment, from tied scores, bends under the square root. It is drawn in this many pieces. */
const PIECES = 16;

function rocPath(points: RocChart['curves'][number]['corners']): string {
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

function rocChart({ title, curves: given, falsePositives }: RocChart): Markup {
  const curves = given.map((curve, index) => ({
    ...curve,
    look: `hue-${index % HUES} dash-${(index + DASHES - 1) % DASHES}`,
    label: `${curve.name}, AUC ${curve.auc?.toFixed(3)}`,
  }));
  const chance = rocPath([
    [0, 0],
    [1, 1],
  ]);
  return html`<figure class="chart"><figcaption><b>${title}</b></figcaption>
<div class="plot"><svg role="img" aria-label="ROC curves for ${title}: ${curves.map(({ label }) => label).join('; ')}.">
${verticalAxis(DOWN_TICKS, down)}
${ACROSS_TICKS.map((tick) => html`<line class="rule" y2="100%" x1="${place(across(tick))}" x2="${place(across(tick))}"/><text x="${place(across(tick))}" y="100%" dy="17">${decimal(tick * 100)}</text>`)}
<text x="50%" y="100%" dy="34">false positives, % (square-root scale)</text>
<svg viewBox="0 0 100 100" preserveAspectRatio="none"><g class="control"><path class="curve" d="${chance}"/></g>${curves.map(({ look, corners }) => html`<g class="${look}"><path class="curve" d="${rocPath(corners)}"/></g>`)}</svg>
${curves.map(({ look, name, found }) => html`<g class="${look}"><circle class="marker" r="3.5" cx="${place(across(falsePositives))}" cy="${place(down(found))}"><title>${name}: ${percent(found)} found at ${percent(falsePositives)} false positives</title></circle></g>`)}
</svg></div><ul class="key">${[...curves, { look: 'control', label: 'chance' }].map(({ look, label }) => keyEntry(label, html`<g class="${look}"><path class="curve" d="M-16,0H16"/></g>`))}</ul></figure>`;
}

/** Each bar is SVG because the page's policy forbids style attributes. */
export function bars(all: readonly Bar[]): Markup {
  const items = all.map(
    ({ label, count, total, muted }) => html`<li${muted && html` class="kept"`}>
<span>${label}</span>
<svg aria-hidden="true"><rect width="${percent(count / total)}" height="100%" rx="3"/></svg>
<span>${decimal(count)} of ${decimal(total)}</span></li>`,
  );
  return html`<ul class="bars">${items}</ul>`;
}
