import { limits } from './limits.js';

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
