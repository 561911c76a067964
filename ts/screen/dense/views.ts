/** The parts of an image that the encoder is shown. */
import { range } from '../../base/arrays.js';
import { sidesOf } from '../../native/filters.js';
import type { Box } from '../../native/patches.js';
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
