import type { Box } from '../../native/patches.js';
import type { Region } from '../method.js';
import { overlaps } from './heat.js';

function union(a: Box, b: Box): Box {
  const [left, top] = [Math.min(a[0], b[0]), Math.min(a[1], b[1])];
  return [left, top, Math.max(a[0] + a[2], b[0] + b[2]) - left, Math.max(a[1] + a[3], b[1] + b[3]) - top];
}

/** Takes regions best first. Those that overlap become one, with the better one's score and neighbours. */
export function mergedRegions(regions: readonly Region[]): Region[] {
  for (const [first, kept] of regions.entries()) {
    const second = regions.findIndex(({ box }, index) => index > first && overlaps(kept.box, box));
    const other = regions[second];
    if (other)
      return mergedRegions(regions.with(first, { ...kept, box: union(kept.box, other.box) }).toSpliced(second, 1));
  }
  return [...regions];
}
