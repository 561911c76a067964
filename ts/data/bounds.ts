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

/** Whether the brackets of a JSON text nest past the limit. It is asked before parsing, which would allocate them all. */
export function nestsTooDeep(text: string): boolean {
  const { maxNesting } = limits();
  let brackets = 0;
  for (const mark of '[{') {
    for (let at = text.indexOf(mark); at >= 0 && brackets <= maxNesting; at = text.indexOf(mark, at + 1)) brackets++;
  }
  if (brackets <= maxNesting) return false;
  let [depth, inString] = [0, false];
  for (let at = 0; at < text.length && depth <= maxNesting; at++) {
    const char = text[at];
    if (char === '"') inString = !inString;
    else if (inString) at += char === '\\' ? 1 : 0;
    else if (char === '[' || char === '{') depth++;
    else if (char === ']' || char === '}') depth--;
  }
  return depth > maxNesting;
}

/** The same of a parsed value. */
export function isTooDeep(value: unknown): boolean {
  const holds = (item: unknown): item is object => typeof item === 'object' && item !== null;
  let level = [value].filter(holds);
  for (let depth = 0; level.length > 0 && depth < limits().maxNesting; depth++) {
    level = [...new Set(level.flatMap((item) => Object.values(item).filter(holds)))];
  }
  return level.length > 0;
}
