/** A score for each token of a view, and the places where it is high. */
import { range } from '../../base/arrays.js';
import type { Area, Grid } from './views.js';

export interface Heat extends Grid {
  /** Row by row. */
  readonly values: Float32Array;
}

export interface Spot {
  /** The highest mean of 2×2 tokens in it. */
  readonly peak: number;
  /** The square around the peak that holds the most heat above half of it, in tokens. */
  readonly square: Area;
}

/** A lone token is noisy, and four are about the smallest patch that works. */
const WINDOW = 2;
const LARGEST = 6;

function meanOf({ values, columns }: Heat, [x, y, width, height]: Area): number {
  let total = 0;
  for (let row = y; row < y + height; row++) {
    for (let column = x; column < x + width; column++) total += values[row * columns + column] ?? 0;
  }
  return total / (width * height);
}

function squareAround(heat: Heat, [left, top]: Area, peak: number): Area {
  let best: { square: Area; gain: number } = { square: [left, top, WINDOW, WINDOW], gain: -Infinity };
  for (let side = WINDOW; side <= LARGEST; side++) {
    for (let y = Math.max(0, top + WINDOW - side); y <= Math.min(top, heat.rows - side); y++) {
      for (let x = Math.max(0, left + WINDOW - side); x <= Math.min(left, heat.columns - side); x++) {
        const gain = (meanOf(heat, [x, y, side, side]) - peak / 2) * side * side;
        if (gain > best.gain) best = { square: [x, y, side, side], gain };
      }
    }
  }
  return best.square;
}

export function overlaps(a: Area, b: Area): boolean {
  return a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
}

/** The hottest spot, and up to `most` in all whose peaks reach `least`. No spot's peak touches an earlier spot. */
export function spotsOf(heat: Heat, most: number, least = -Infinity): Spot[] {
  const across = heat.columns - WINDOW + 1;
  const windows = range((heat.rows - WINDOW + 1) * across).map((index) => {
    const area: Area = [index % across, Math.floor(index / across), WINDOW, WINDOW];
    return { area, peak: meanOf(heat, area) };
  });
  const spots: Spot[] = [];
  for (const { area, peak } of windows.sort((a, b) => b.peak - a.peak)) {
    if (spots.length === most || (spots.length > 0 && peak < least)) break;
    if (!spots.some(({ square }) => overlaps(square, area)))
      spots.push({ peak, square: squareAround(heat, area, peak) });
  }
  return spots;
}

/** The highest mean of 2×2 tokens within a square. */
export function peakWithin(heat: Heat, [x, y, side]: Area): number {
  const across = side - WINDOW + 1;
  return Math.max(
    ...range(across * across).map((i) => meanOf(heat, [x + (i % across), y + Math.floor(i / across), WINDOW, WINDOW])),
  );
}

/** A line of tokens belongs to a patch if it is this hot beside the patch's square. */
const EDGE = 0.5;
/** A mask should err on the large side. In tokens. */
const MARGIN = 0.25;

/**
 * A spot's extent. Its square grows by each neighbouring line of tokens that is nearly as hot. The next line is hot in
 * proportion to how much of it the patch hides, which places the edge within a token.
 */
export function outlineOf(heat: Heat, { square }: Spot): Area {
  const inside = meanOf(heat, square);
  let [left, top, right, bottom] = [square[0], square[1], square[0] + square[2], square[1] + square[3]];
  const share = (line: Area): number => {
    const [x, y] = line;
    if (x < 0 || y < 0 || x >= heat.columns || y >= heat.rows || !(inside > 0)) return 0;
    return Math.max(0, meanOf(heat, line) / inside);
  };
  const beyond = (): [number, number, number, number] => [
    share([left - 1, top, 1, bottom - top]),
    share([left, top - 1, right - left, 1]),
    share([right, top, 1, bottom - top]),
    share([left, bottom, right - left, 1]),
  ];
  let shares = beyond();
  for (; Math.max(...shares) >= EDGE; shares = beyond()) {
    const side = shares.indexOf(Math.max(...shares));
    [left, top] = [left - Number(side === 0), top - Number(side === 1)];
    [right, bottom] = [right + Number(side === 2), bottom + Number(side === 3)];
  }
  const [x, y] = [left - shares[0] - MARGIN, top - shares[1] - MARGIN];
  return [x, y, right + shares[2] + MARGIN - x, bottom + shares[3] + MARGIN - y];
}
