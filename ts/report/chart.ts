/**
 * One chart. Everything is placed in percent of the plot, and only the lines and bands are stretched to fit,
 * so that text and markers keep their size on any screen.
 */
import { scaleLinear, scaleLog } from 'd3-scale';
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
import { at } from '../base/arrays.js';
import { counted, decimal, interval, percent, reachOf, reachText } from './format.js';
import { type Content, html, type Markup } from './markup.js';
import { type Measure, metricOf } from './rows.js';
import type { Panel, Series, Sweep } from './sweeps.js';
import type { Metric, Row } from './types.js';

const MARKERS = [symbolCircle, symbolSquare, symbolTriangle, symbolDiamond, symbolStar, symbolWye];
const MARKER_AREA = 40;
/** The style sheet has this many colours, and patterns of dashes. */
export const HUES = MARKERS.length;
export const DASHES = 3;

// Along the horizontal axis, in percent.
const MARGIN = 6;
/** Where the log scale starts when 0 needs a place before it. */
const AFTER_ZERO = 20;
const LABEL_ROOM = 9;
/** Series are moved apart by this much, or those that agree would hide each other. */
const NUDGE = 1.2;

type Scale = (value: number) => number;

interface Point extends Metric {
  readonly x: number;
  readonly label: string;
}

function stepsLabel(row: Row): string {
  return `${counted(row.steps, 'step')}${row.reach === undefined ? '' : `, reaching ${reachText(row)}`}`;
}

/** `rows` are all the audit's, the clean one first: charts of one measure share their vertical scale. */
export function chart(sweep: Sweep, panel: Panel, measure: Measure, rows: readonly Row[]): Markup {
  const x = horizontalScale(sweep.values);
  const top = Math.max(0.1, ...rows.map((row) => metricOf(row, measure).high ?? 0));
  const y = scaleLinear([0, top], [100, 0]).nice(5);
  const clean = metricOf(at(rows, 0), measure).value;
  const curves = panel.series.map((series, index) => {
    const nudge = (index - (panel.series.length - 1) / 2) * NUDGE;
    const points = series.rows.map((row) => ({
      ...metricOf(row, measure),
      x: x(sweep.axis === 'epsilon' ? reachOf(row) : row.steps) + nudge,
      label: sweep.axis === 'epsilon' ? reachText(row) : stepsLabel(row),
    }));
    return { ...series, points };
  });
  const description = [
    `${measure.title} against ${axisName(sweep)}${panel.held && `, at ${panel.held}`}.`,
    `Clean: ${percent(clean)}.`,
    ...curves.map(({ name, points }) => `${name}: ${points.map(reading).join('; ')}.`),
  ];
  return html`<figure class="chart"><figcaption><b>${measure.title}</b> ${panel.held && `at ${panel.held}`}</figcaption>
<div class="plot"><svg role="img" aria-label="${description.join(' ')}">
${beyondBudget(sweep, x)}${verticalAxis(y.ticks(5), y)}${horizontalAxis(sweep, x)}
${clean !== null && level('clean', y(clean))}
<svg viewBox="0 0 100 100" preserveAspectRatio="none">${curves.map(({ look, points }) => curve(look, points, y))}</svg>
${curves.map(({ name, look, points }) => html`<g class="${classOf(look)}">${points.map((point) => dot(name, look, point, y))}</g>`)}
</svg></div>${key(panel.series)}</figure>`;
}

export function axisName({ axis }: Sweep): string {
  return axis === 'epsilon' ? 'ε' : 'steps';
}

function horizontalScale(values: readonly number[]): Scale {
  const positive = values.filter((value) => value > 0);
  const start = positive.length < values.length ? AFTER_ZERO : MARGIN;
  const log = scaleLog([at(positive, 0), at(positive, -1)], [start, 100 - MARGIN]);
  return (value) => (value === 0 ? MARGIN : log(value));
}

export function place(position: number): string {
  return `${Number(position.toFixed(2))}%`;
}

function level(kind: string, height: number): Markup {
  return html`<line class="${kind}" x2="100%" y1="${place(height)}" y2="${place(height)}"/>`;
}

export function verticalAxis(ticks: readonly number[], y: Scale): Content {
  return ticks.map(
    (tick) =>
      html`${level('rule', y(tick))}<text class="y" x="-6" y="${place(y(tick))}" dy="4">${decimal(tick * 100)}%</text>`,
  );
}

function horizontalAxis({ axis, values }: Sweep, x: Scale): Markup {
  const label = (position: number, text: string, drop = 17) =>
    html`<text x="${place(position)}" y="100%" dy="${drop}">${text}</text>`;
  // Labels are dropped from the right, so that the largest value keeps its own.
  const ticks: number[] = [];
  for (const value of values.toReversed()) {
    if (ticks.every((tick) => x(tick) - x(value) >= LABEL_ROOM)) ticks.push(value);
  }
  return html`${ticks.toReversed().map((tick) => label(x(tick), String(tick)))}
${values.includes(0) && label((MARGIN + AFTER_ZERO) / 2, '//', 4)}
${label(50, axis === 'epsilon' ? 'ε, in levels (log scale)' : 'steps (log scale)', 34)}`;
}

function beyondBudget({ budget }: Sweep, x: Scale): Content {
  if (budget === undefined) return false;
  // The nudged points at the budget itself must stay outside.
  const edge = Math.min(100 - MARGIN, x(budget) + 3 * NUDGE);
  return html`<rect class="for-scale" x="${place(edge)}" width="${place(100 - edge)}" height="100%"/>
<text class="y" x="100%" dy="-9">beyond the budget</text>`;
}

function curve(look: Series['look'], points: readonly Point[], y: Scale): Markup {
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
function dot(name: string, look: Series['look'], point: Point, y: Scale): Content {
  const { x, value, low, high } = point;
  if (value === null) return false;
  return html`<line class="whisker" x1="${place(x)}" x2="${place(x)}" y1="${place(y(low ?? value))}" y2="${place(y(high ?? value))}"/>
<svg x="${place(x)}" y="${place(y(value))}">${marker(look, `${name}: ${reading(point)}`)}</svg>`;
}

function reading({ value, low, high, label }: Point): string {
  return `${value === null ? 'no figure' : `${percent(value)} ${interval(low, high)}`} at ${label}`;
}

function marker(look: Series['look'], tip?: string): Markup {
  const shape = look === 'control' ? symbolTimes : at(MARKERS, look % MARKERS.length);
  return html`<path class="marker" d="${symbol(shape, MARKER_AREA)() ?? ''}">${tip && html`<title>${tip}</title>`}</path>`;
}

function classOf(look: Series['look']): string {
  return look === 'control' ? look : `hue-${look % HUES} dash-${look % DASHES}`;
}

export function keyEntry(name: string, sample: Markup): Markup {
  return html`<li><svg viewBox="-16 -7 32 14" aria-hidden="true">${sample}</svg>${name}</li>`;
}

function key(series: readonly Series[]): Markup {
  return html`<ul class="key">${[
    series.map(({ name, look }) =>
      keyEntry(name, html`<g class="${classOf(look)}"><path class="curve" d="M-16,0H16"/>${marker(look)}</g>`),
    ),
    keyEntry('clean', html`<path class="clean" d="M-16,0H16"/>`),
  ]}</ul>`;
}
