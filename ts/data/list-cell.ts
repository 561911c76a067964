/** A list that was written into one cell: as JSON, or as Python and NumPy print it, which is what pandas writes. */
import { isUtf8 } from 'node:buffer';
import { limits } from '../base/limits.js';
import { parseJson } from './json.js';

/** A quoted string, a mark, a word or number, or else any one character. NumPy parts items by spaces alone. */
const TOKEN = /[ub]?(?:'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*")|[\w.+-]+|[^\s,]/gsy;
const SEPARATORS = /[\s,]*/y;
const ESCAPE = /\\(x[\da-f]{2}|u[\da-f]{4}|U000[\da-f]{5}|.)/gs;
const ESCAPED: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t', '\\': '\\', "'": "'", '"': '"' };
const NUMBER = /^-?\d+(\.\d*)?(e[+-]?\d+)?$/;
const CLOSERS = new Map(Object.entries({ '[': ']', '(': ')', '{': '}' }));
const CONSTANTS = new Map(
  Object.entries({ None: null, nan: null, True: 'True', False: 'False', 'np.True_': 'True', 'np.False_': 'False' }),
);
/** What stands for its first argument, as `np.str_('cat')` and `array(['cat'], dtype=object)` do. */
const WRAPPER = /^((np|numpy)\.\w+|array|list|tensor)$/;
const WRAPPED = /^((np|numpy)\.\w+\(|(array|list|tensor)\(\[)/;

/** Bytes that are no text stay bytes. */
function unquote(token: string): string | Uint8Array {
  const text = token.slice(token.search(/['"]/) + 1, -1).replace(ESCAPE, (whole, code: string) => {
    return code.length > 1 ? String.fromCodePoint(Number.parseInt(code.slice(1), 16)) : (ESCAPED[code] ?? whole);
  });
  if (!token.startsWith('b')) return text;
  const bytes = Buffer.from(text, 'latin1');
  return isUtf8(bytes) ? bytes.toString() : bytes;
}

/** Throws a SyntaxError for anything but lists, tuples, sets and dicts of strings, numbers and constants. */
function parsePython(cell: string): unknown {
  let offset = 0;

  function peek(): string {
    SEPARATORS.lastIndex = offset;
    SEPARATORS.test(cell);
    TOKEN.lastIndex = SEPARATORS.lastIndex;
    return TOKEN.exec(cell)?.[0] ?? '';
  }

  function take(): string {
    const token = peek();
    if (token === '') throw new SyntaxError('The cell ends early.');
    offset = TOKEN.lastIndex;
    return token;
  }

  function collection(closer: string, depth: number): unknown {
    const [items, pairs]: [unknown[], [string, unknown][]] = [[], []];
    while (peek() !== closer) {
      const item = value(depth);
      if (closer === '}' && peek() === ':' && take()) pairs.push([String(item), value(depth)]);
      else items.push(item);
    }
    take();
    return pairs.length > 0 ? Object.fromEntries(pairs) : items;
  }

  function value(depth: number): unknown {
    if (depth > limits().maxNesting) throw new SyntaxError('The cell nests too deep.');
    const token = take();
    const closer = CLOSERS.get(token);
    if (closer) return collection(closer, depth + 1);
    if (/^[ub]?['"]./s.test(token)) return unquote(token);
    // A long integer keeps its digits.
    if (NUMBER.test(token)) return /[.e]/.test(token) ? Number(token) : token;
    if (CONSTANTS.has(token)) return CONSTANTS.get(token);
    if (!WRAPPER.test(token) || take() !== '(') throw new SyntaxError(`${token} is no literal.`);
    const first = value(depth + 1);
    while (take() !== ')');
    return first;
  }

  const whole = value(0);
  if (peek() !== '') throw new SyntaxError('The cell goes on.');
  return whole;
}

/** Whether a text has the look of a printed list. Prose has parentheses and braces too, so those need a quoted item. */
export function looksLikeList(text: string): boolean {
  const ends = CLOSERS.get(text.charAt(0)) === text.at(-1);
  return WRAPPED.test(text) || (ends && /^(\[|.\s*([ub]?['"]|np\.))/.test(text));
}

/** For a cell that could not be parsed: whether it is a list all the same, as Spark, PostgreSQL and R print theirs. */
export function isOtherList(cell: string): boolean {
  return /^(\[|\{|c\(|array\()/.test(cell) && /[\]})]$/.test(cell) && /[,'"]/.test(cell) && !/^\[[^'"]*\)$/.test(cell);
}

/** The cell's value, or `undefined` if it is neither JSON nor Python. */
export function parseListCell(cell: string): unknown {
  for (const parse of [parseJson, parsePython]) {
    try {
      return parse(cell);
    } catch {
      // It is in the next language, or in neither.
    }
  }
  return undefined;
}
