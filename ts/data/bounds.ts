/** The limits on what a reader takes in, and the words for passing them. */
import { limits } from '../base/limits.js';

/** Text shrinks about 4 times, and the most repetitive records some tens of times. Deflate's utmost is 1,032. */
const MOST_EXPANSION = 200;

const counted = (count: number): string => count.toLocaleString('en-US');

export function tooLong(what: string, remedy = 'Split it'): string {
  const limit = counted(limits().maxLineBytes);
  return `${what} is over the limit of ${limit} bytes. ${remedy}, or raise the limit with --max-line-bytes.`;
}

export function tooDeep(): string {
  return `the data is nested over the limit of ${limits().maxNesting} levels. Flatten it, or raise the limit with --max-nesting.`;
}

/** How many bytes `packed` compressed ones may stand for. It leaves room for an overlong line to be named as that. */
export function mostUnpacked(packed: number): number {
  return 2 * limits().maxLineBytes + MOST_EXPANSION * packed;
}

export function tooPacked(remedy: string): string {
  const limit = `${MOST_EXPANSION} times its size plus ${counted(mostUnpacked(0))} bytes`;
  return `the file unpacks to over the limit of ${limit}. ${remedy}, or raise the limit with --max-line-bytes.`;
}

/** Whether a parsed value nests past the limit. */
export function isTooDeep(value: unknown): boolean {
  const holds = (item: unknown): item is object => typeof item === 'object' && item !== null;
  let level = [value].filter(holds);
  for (let depth = 0; level.length > 0 && depth < limits().maxNesting; depth++) {
    level = [...new Set(level.flatMap((item) => Object.values(item).filter(holds)))];
  }
  return level.length > 0;
}
