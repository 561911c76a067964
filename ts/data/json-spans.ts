import { limits } from '../base/limits.js';
import { pacer } from '../base/pace.js';
import { tooDeep } from './bounds.js';
import { lineFinder } from './lines.js';
import type { Problems } from './problems.js';

/** Where one JSON value lies, and its key if it is an object's member. */
export interface Span {
  readonly key?: string | undefined;
  readonly start: number;
  readonly end: number;
}

const [QUOTE, BACKSLASH, SPACE] = [0x22, 0x5c, 0x20];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];
const BYTES_PER_TURN = 1 << 16;

/** Finds the values in a JSON document without parsing them, so that each record is parsed alone and has a line. */
export class JsonSpans {
  readonly #bytes: Buffer;
  readonly #problems: Problems;
  readonly #pace = pacer();

  constructor(bytes: Buffer, problems: Problems) {
    this.#bytes = bytes;
    this.#problems = problems;
  }

  /** The character at an offset, or '' past the end. */
  charAt(offset: number): string {
    const byte = this.#bytes[offset];
    return byte === undefined ? '' : String.fromCharCode(byte);
  }

  skipSpace(start: number): number {
    let offset = start;
    while ((this.#bytes[offset] ?? QUOTE) <= SPACE) offset++;
    return offset;
  }

  /** The values at the top level. Tools such as jq print several in a row. */
  async roots(): Promise<Span[]> {
    const spans: Span[] = [];
    for (let start = this.skipSpace(0); start < this.#bytes.length; ) {
      const end = await this.#endOf(start);
      spans.push({ start, end });
      start = this.skipSpace(end);
    }
    return spans;
  }

  /** The items of an array, or the members of an object. */
  async children(parent: Span): Promise<Span[]> {
    const spans: Span[] = [];
    const last = parent.end - 1;
    for (let start = this.skipSpace(parent.start + 1); start < last; ) {
      let key: string | undefined;
      if (this.charAt(parent.start) === '{') {
        if (this.charAt(start) !== '"') throw this.#invalid(start, 'expected a key in double quotes');
        const keyEnd = await this.#endOf(start);
        key = this.#key(start, keyEnd);
        start = this.#after(':', keyEnd);
      }
      const end = await this.#endOf(start);
      spans.push({ key, start, end });
      start = this.skipSpace(end) < last ? this.#after(',', end) : last;
    }
    return spans;
  }

  #key(start: number, end: number): string {
    try {
      return JSON.parse(this.#bytes.toString('utf8', start, end));
    } catch {
      throw this.#invalid(start, 'a bad escape in a key');
    }
  }

  #after(mark: string, start: number): number {
    const offset = this.skipSpace(start);
    if (this.charAt(offset) !== mark) throw this.#invalid(offset, `expected "${mark}"`);
    return this.skipSpace(offset + 1);
  }

  async #endOf(start: number): Promise<number> {
    await this.#pace();
    if (!'"[{'.includes(this.charAt(start))) {
      const literal = /^[\w.+-]+/.exec(this.#bytes.toString('latin1', start, start + 128));
      if ('/#'.includes(this.charAt(start) || ' ')) throw this.#invalid(start, 'it allows no comments');
      if (literal === null) throw this.#invalid(start, 'expected a value');
      return start + literal[0].length;
    }
    const state = { offset: start, depth: 0, inString: false };
    const { maxNesting } = limits();
    while (!scan(this.#bytes, state, maxNesting)) {
      if (state.depth > maxNesting) throw this.#problems.fatal(lineFinder(this.#bytes)(state.offset - 1), tooDeep());
      if (state.offset >= this.#bytes.length) throw this.#invalid(start, 'a bracket or quote is never closed');
      await this.#pace();
    }
    return state.offset;
  }

  #invalid(offset: number, cause: string): Error {
    const line = lineFinder(this.#bytes)(offset);
    return this.#problems.fatal(line, `not valid JSON (${cause}). Correct it, or export the file again.`);
  }
}

/** Advances `state` by one turn's bytes or until it is too deep, and says whether the value ended. */
function scan(bytes: Buffer, state: { offset: number; depth: number; inString: boolean }, deepest: number): boolean {
  let { offset, depth, inString } = state;
  const stop = Math.min(offset + BYTES_PER_TURN, bytes.length);
  do {
    const byte = bytes[offset++];
    if (byte === QUOTE) inString = !inString;
    else if (inString) offset += byte === BACKSLASH ? 1 : 0;
    else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) depth++;
    else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) depth--;
  } while (offset < stop && (inString || depth > 0) && depth <= deepest);
  Object.assign(state, { offset, depth, inString });
  return !inString && depth === 0;
}
