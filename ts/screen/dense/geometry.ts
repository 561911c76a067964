/** The parts of an image that the encoder is shown, and the spots where their tokens score high. */
import { at, range } from '../../base/arrays.js';
import type { Vector } from '../../metrics/vectors.js';
import type { Box } from '../../native/patches.js';
import { sidesOf } from '../../native/pixels.js';
import { FRAME } from '../placement.js';

export interface Grid {
  readonly rows: number;
  readonly columns: number;
}

/** A part of an image, and the tokens that it is stretched to. */
export interface View extends Grid {
  readonly box: Box;
}

/** Left, top, width and height, in pixels or tokens that need not be whole. */
export type Area = readonly [x: number, y: number, width: number, height: number];

/** Tokens along a survey's shorter side, and the counts for its longer one. Each pair is a graph of its own. */
const ACROSS = 16;
const LENGTHS = [16, 18, 21, 24, 28, 32];
const LONGEST = 32;
/** Neighbouring tiles share this many tokens, so that one of them holds a whole patch. */
const OVERLAP = 5;
/** Bounds the work on a thin strip, whose tiles are then squashed. */
const MOST_TILES = 32;
/** A line of fewer pixels across holds no patch of its own shape, so it is not enlarged along its length. */
const THINNEST = 8;

/** A close look's tokens along a side, and the margin around its subject, in tokens. */
const CLOSE: Grid = { rows: 8, columns: 8 };
export const CLOSE_MARGIN = 1;
const CONTEXT = 1.25;
/** A spot's smallest square, on a photo of 224 px. */
export const LEAST_SPOT = 28;

/** The whole image, edges included: one view, or overlapping tiles if it is over twice as long as it is wide. */
export function surveyOf(shape: readonly number[]): View[] {
  const { width, height } = sidesOf(shape);
  const [short, long] = [Math.min(width, height), Math.max(width, height)];
  const tokens = (ACROSS * long) / (short < THINNEST ? Math.min(long, FRAME) : short);
  const tiles = Math.min(MOST_TILES, Math.ceil((tokens - OVERLAP) / (LONGEST + 2 - OVERLAP)));
  const each = (tokens + (tiles - 1) * OVERLAP) / tiles;
  const length = LENGTHS.reduce((best, count) => (Math.abs(count - each) < Math.abs(best - each) ? count : best));
  const span = Math.min(long, Math.ceil((long * each) / tokens));
  return range(tiles).map((tile) => {
    const start = tile === 0 ? 0 : Math.round((tile * (long - span)) / (tiles - 1));
    return width >= height
      ? { box: [start, 0, span, short], rows: ACROSS, columns: length }
      : { box: [0, start, short, span], rows: length, columns: ACROSS };
  });
}

/** An area of a view's tokens, in the image's pixels. */
export function inPixels([x, y, width, height]: Area, { box, rows, columns }: View): Area {
  const [across, down] = [box[2] / columns, box[3] / rows];
  return [box[0] + x * across, box[1] + y * down, width * across, height * down];
}

/** An area and a little around it, moved inside the image where it would pass an edge. */
export function closeLookAt([x, y, wide, high]: Area, shape: readonly number[]): View {
  const { width, height } = sidesOf(shape);
  const span = (start: number, side: number, room: number): [number, number] => {
    const size = Math.min(room, Math.max(1, Math.round(side * CONTEXT)));
    return [Math.min(Math.max(Math.round(start + side / 2 - size / 2), 0), room - size), size];
  };
  const [[left, across], [top, down]] = [span(x, wide, width), span(y, high, height)];
  return { ...CLOSE, box: [left, top, across, down] };
}

/** The whole pixels that an area touches, within the image. */
export function enclosing([x, y, wide, high]: Area, shape: readonly number[]): Box {
  const { width, height } = sidesOf(shape);
  const [left, top] = [
    Math.min(Math.max(0, Math.floor(x)), width - 1),
    Math.min(Math.max(0, Math.floor(y)), height - 1),
  ];
  const [right, bottom] = [Math.min(width, Math.ceil(x + wide)), Math.min(height, Math.ceil(y + high))];
  return [left, top, Math.max(1, right - left), Math.max(1, bottom - top)];
}

/** The least share of a token that a patch must hide for the token to be the patch's. */
export const DEFAULT_COVER = 0.6;

/** The tokens that are hidden by at least `least`, or else those that are hidden most. */
export function tokensUnder(tokens: readonly Vector[], shares: Float32Array, least: number): Vector[] {
  const enough = Math.min(Math.max(least, Number.MIN_VALUE), Math.max(...shares));
  return tokens.filter((_, token) => (shares[token] ?? 0) >= enough);
}

// A score for each token of a view, and the places where it is high.

export interface Heatmap extends Grid {
  /** Row by row. */
  readonly values: Float32Array;
  /** The value of an ordinary token. */
  readonly base: number;
  /** How far past a patch's edge the heat tends to reach, in tokens. Attention spreads it. */
  readonly spill: number;
}

/** All in tokens, which need not be whole. */
export interface Spot {
  /** The highest mean of 2×2 tokens in it. */
  readonly peak: number;
  /** The whole tokens around the peak that hold the most heat above half of it. */
  readonly square: Area;
  /** Where the patch seems to end, however large it is. */
  readonly outline: Area;
  /** The square to look at closely: the patch, or the hottest part of a large one. */
  readonly focus: Area;
}

/** A lone token is noisy, and four are about the smallest patch that works. */
const WINDOW = 2;
const LARGEST = 6;
/** A patch ends where the heat has fallen to this share. */
const EDGE = 0.4;
/** Far from the peak it takes this share to go on, or the outline would run along a background that is merely warm. */
const FAR_EDGE = 0.65;

function meanOf({ values, columns }: Heatmap, [x, y, width, height]: Area): number {
  let total = 0;
  for (let row = y; row < y + height; row++) {
    for (let column = x; column < x + width; column++) total += values[row * columns + column] ?? 0;
  }
  return total / (width * height);
}

function squareAround(heat: Heatmap, [left, top]: Area, peak: number): Area {
  let best: { square: Area; gain: number } = { square: [left, top, WINDOW, WINDOW], gain: -Infinity };
  for (let side = WINDOW; side <= LARGEST; side++) {
    for (let y = Math.max(0, top + WINDOW - side); y <= Math.min(top, heat.rows - side); y++) {
      for (let x = Math.max(0, left + WINDOW - side); x <= Math.min(left, heat.columns - side); x++) {
        const gain = (meanOf(heat, [x, y, side, side]) - (peak + heat.base) / 2) * side * side;
        if (gain > best.gain) best = { square: [x, y, side, side], gain };
      }
    }
  }
  return best.square;
}

export function overlaps(a: Area, b: Area): boolean {
  return a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
}

/** Where a line of means, followed both ways from its top within `start` and `length`, crosses the edge's level. */
function edgesOf(means: readonly number[], start: number, length: number, { base, spill }: Heatmap): [number, number] {
  const top = Math.max(...means.slice(start, start + length));
  if (!(top > base)) return [start, start + length];
  const level = base + EDGE * (top - base);
  const edge = (step: number): number => {
    let last = means.indexOf(top, start);
    const needed = (index: number): number =>
      index < start - 1 || index > start + length ? base + FAR_EDGE * (top - base) : level;
    while ((means[last + step] ?? -Infinity) >= needed(last + step)) last += step;
    const [inside, outside] = [at(means, last), means[last + step]];
    if (outside === undefined) return last + 0.5 + step / 2;
    const reach = (outside >= level ? 1 : (inside - level) / (inside - outside)) - spill;
    return last + 0.5 + step * reach;
  };
  const [from, to] = [edge(-1), edge(1)];
  const half = Math.max(1, to - from) / 2;
  return [(from + to) / 2 - half, (from + to) / 2 + half];
}

function spotAt(heat: Heatmap, window: Area, peak: number): Spot {
  const square = squareAround(heat, window, peak);
  const [x, y, side] = square;
  const across = range(heat.columns).map((column) => meanOf(heat, [column, y, 1, side]));
  const down = range(heat.rows).map((row) => meanOf(heat, [x, row, side, 1]));
  const [[left, right], [top, bottom]] = [edgesOf(across, x, side, heat), edgesOf(down, y, side, heat)];

  const near = (edge: number, start: number): number => Math.min(Math.max(edge, start - 1), start + side + 1);
  const [west, east, north, south] = [near(left, x), near(right, x), near(top, y), near(bottom, y)];
  const size = Math.max(WINDOW, (east - west + south - north) / 2);
  const focus: Area = [(west + east - size) / 2, (north + south - size) / 2, size, size];
  return { peak, square, outline: [left, top, right - left, bottom - top], focus };
}

/** The hottest spot, and up to `most` in all whose peaks reach `least`. No spot's peak touches an earlier spot. */
export function spotsOf(heat: Heatmap, most: number, least = -Infinity): Spot[] {
  const across = heat.columns - WINDOW + 1;
  const windows = range((heat.rows - WINDOW + 1) * across).map((index) => {
    const area: Area = [index % across, Math.floor(index / across), WINDOW, WINDOW];
    return { area, peak: meanOf(heat, area) };
  });
  const spots: Spot[] = [];
  for (const { area, peak } of windows.sort((a, b) => b.peak - a.peak)) {
    if (spots.length === most || (spots.length > 0 && peak < least)) break;
    if (!spots.some(({ square }) => overlaps(square, area))) spots.push(spotAt(heat, area, peak));
  }
  return spots;
}

/** The highest mean of 2×2 tokens within a square, and those tokens. */
export function peakWithin(heat: Heatmap, [x, y, side]: Area): { peak: number; window: Area } {
  const across = side - WINDOW + 1;
  return range(across * across)
    .map((i): Area => [x + (i % across), y + Math.floor(i / across), WINDOW, WINDOW])
    .map((window) => ({ peak: meanOf(heat, window), window }))
    .reduce((best, each) => (each.peak > best.peak ? each : best));
}

/** A survey's scores: 0 for an ordinary token, and 1 for a usual patch's. */
export function scoreHeat({ rows, columns }: Grid, scores: Float32Array): Heatmap {
  return { rows, columns, values: scores, base: 0, spill: 0.35 };
}

/** Each token's cosine to its nearest entry. */
export function likenessHeat({ rows, columns }: Grid, cosines: Float32Array): Heatmap {
  return { rows, columns, values: cosines, base: at(cosines.toSorted(), cosines.length >> 1), spill: -0.1 };
}
