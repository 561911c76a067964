/** The records of JSON and JSON Lines. */
import { at } from '../base/arrays.js';
import { limits } from '../base/limits.js';
import { nestsTooDeep } from '../base/nesting.js';
import { pacer } from '../base/pace.js';
import { lineFinder, lines } from '../store/text.js';
import { type Layout, locateFields, missingColumns, plainName, type RawRecord } from './layout.js';
import { primaryKey } from './pandas.js';
import { type Problems, quoted, tooDeep, tooLong } from './problems.js';

const CONTAINERS = ['data', 'records', 'items', 'rows', 'results'];

export const JSON_HEAD_BYTES = 1 << 18;

/** An object with one of these is one image, and no column. */
const IMAGE_KEYS = ['bytes', 'path', 'src', 'url'];
const MOST_COLUMNS = 1000;
const CR = 0x0d;
const MAYBE_INEXACT = /[:,[]\s*(?:-?\d{16}|NaN|-?Infinity)/;
// An unclosed string matches too, or the search would start again at each quote within it.
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d[\d.eE+-]*|NaN|-?Infinity/g;

/** `JSON.parse`, but an integer too long for a double is a string, as is Python's Infinity. Its NaN is null. */
export function parseJson(text: string): unknown {
  if (nestsTooDeep(text)) throw new RangeError(tooDeep());
  const exact = (token: string) => (token === 'NaN' ? 'null' : token.replace(/^-?(\d{16,}|Infinity)$/, '"$&"'));
  return JSON.parse(MAYBE_INEXACT.test(text) ? text.replace(STRING_OR_NUMBER, exact) : text);
}

/** The records of JSON Lines or of a JSON document, whichever the content is. */
export async function* readJson(bytes: Buffer, layout: Layout, problems: Problems): AsyncIterable<RawRecord> {
  const pace = pacer();

  function parsed(line: number, text: string, outer?: object): RawRecord | undefined {
    try {
      return toRecord(line, parseJson(text), outer);
    } catch {
      if (nestsTooDeep(text)) throw problems.fatal(line, tooDeep());
      problems.add(line, 'the record is not valid JSON. Check its quotes, commas, backslashes and closing brace.');
      return undefined;
    }
  }

  if (isJsonLines(bytes)) {
    for (const { line, content } of lines(bytes)) {
      if (content.length - Number(content.at(-1) === CR) > limits().maxLineBytes) {
        throw problems.fatal(line, tooLong('the line'));
      }
      // Files joined with `cat` keep each one's byte-order mark, which `trim` removes.
      const text = content.toString().trim();
      const record = text !== '' && parsed(line, text);
      if (record) yield record;
      else await pace();
    }
    return;
  }
  const lineAt = lineFinder(bytes);
  const json = new JsonSpans(bytes, problems);
  const roots = await json.roots();
  const [root] = roots;
  const children =
    root && roots.length === 1 && '[{'.includes(json.charAt(root.start)) ? await json.children(root) : undefined;
  const frame = root && children && json.charAt(root.start) === '{' && (await frameOf(json, children, layout));
  if (frame) {
    problems.naming = problems.byRow;
    yield* frame;
    return;
  }
  const { spans, beside = [] } = children
    ? await recordSpans(json, roots, children, layout, problems)
    : { spans: roots };
  const schema = beside.find(({ key }) => key === 'schema');
  const indexName = schema && primaryKey(json.parse(schema));
  const inherited = inheritedFields(bytes, beside, layout);
  for (const { key, start, end } of spans) {
    const line = lineAt(start);
    if (end - start > limits().maxLineBytes) throw problems.fatal(line, tooLong('a record'));
    const outer = key === undefined ? inherited : { ...inherited, id: key };
    const record = parsed(line, bytes.toString('utf8', start, end), outer);
    if (record && indexName !== undefined) {
      const label = record.values[record.names.indexOf(indexName)];
      yield { ...record, index: { label, isNamed: indexName !== 'index' } };
    } else if (record) yield record;
    else await pace();
  }
}

/** Read line by line, a broken record does not hide the faults after it. */
export function isJsonLines(bytes: Buffer): boolean {
  return /^\s*\{[^\n]*[^\s,:[][ \t\r]*\n\s*\{/.test(bytes.toString('utf8', 0, JSON_HEAD_BYTES));
}

function toRecord(line: number, value: unknown, outer: object | undefined): RawRecord {
  const fields = typeof value === 'object' && value !== null && !Array.isArray(value) ? value : { text: value };
  const all = outer === undefined ? fields : { ...outer, ...fields };
  return { line, names: Object.keys(all), values: Object.values(all), tabular: false };
}

/** Only plain words are inherited, such as VQA's `"data_subtype": "val2014"`. */
function inheritedFields(bytes: Buffer, members: readonly Span[], { inherited = [] }: Layout): object | undefined {
  const entries = members
    .filter(({ key = '' }) => inherited.includes(key))
    .map(({ key, start, end }) => [key, /^"([\w-]+)"$/.exec(bytes.toString('utf8', start, end))?.[1]]);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** A document is an array of records, one record, an object that holds such an array, or records keyed by id. */
async function recordSpans(
  json: JsonSpans,
  roots: Span[],
  children: Span[],
  layout: Layout,
  problems: Problems,
): Promise<{ spans: Span[]; beside?: Span[] }> {
  if (json.charAt(at(roots, 0).start) === '[') return { spans: children };

  const nested = children.filter(({ start }) => '[{'.includes(json.charAt(start)));
  for (const name of [...layout.containers, ...CONTAINERS]) {
    const container = nested.find(({ key = '' }) => plainName(key) === name);
    if (container !== undefined) return { spans: await json.children(container), beside: children };
  }
  const keys = children.slice(0, 100).map(({ key = '' }) => key);
  // A whole document may have a title or a file name, so those do not make it one record.
  const vague = Object.values(layout.substitutes ?? {}).flat();
  if ([...locateFields(keys, layout).keys()].some((field) => !vague.includes(field))) return { spans: roots };

  const [list, ...others] = nested.filter(
    ({ start }) => json.charAt(start) === '[' && json.charAt(json.skipSpace(start + 1)) === '{',
  );
  if (list === undefined) return { spans: children };
  if (others.length === 0) return { spans: await json.children(list), beside: children };
  const names = [list, ...others.slice(0, 4)].map(({ key = '' }) => quoted(key)).join(', ');
  throw problems.fatal(undefined, `several lists could be the ${layout.what} (${names}). Rename the right one "data".`);
}

/** The rows of a table that is saved as pandas' `orient="split"`, or column by column, as its default is. */
async function frameOf(json: JsonSpans, members: Span[], layout: Layout): Promise<Iterable<RawRecord> | undefined> {
  const keys = members.map(({ key = '' }) => key);
  const [columns, labels, data] = ['columns', 'index', 'data'].map((name) => members[keys.indexOf(name)]);
  const isList = (span: Span | undefined): span is Span => span !== undefined && json.charAt(span.start) === '[';
  function* rows(
    names: string[],
    count: number,
    valuesAt: (row: number) => unknown[],
    labelAt: (row: number) => unknown,
  ): Iterable<RawRecord> {
    for (let row = 0; row < count; row++) {
      const index = { label: labelAt(row), isNamed: false };
      yield { line: row + 1, names, values: valuesAt(row), tabular: false, index };
    }
  }
  if (isList(columns) && isList(data) && json.charAt(json.skipSpace(data.start + 1)) === '[') {
    const names = (await json.children(columns)).map((name) => String(json.parse(name)));
    const [lines, index] = [await json.children(data), isList(labels) ? await json.children(labels) : []];
    const labelAt = (row: number): unknown => index[row] && json.parse(index[row]);
    return rows(names, lines.length, (row) => [json.parse(at(lines, row))].flat(), labelAt);
  }

  const [first] = members;
  const opener = json.charAt(first?.start ?? -1);
  if (!first || members.length > MOST_COLUMNS || !['[', '{'].includes(opener)) return undefined;
  const containers = [...layout.containers, ...CONTAINERS];
  if (members.some(({ key = '', start }) => json.charAt(start) !== opener || containers.includes(plainName(key))))
    return undefined;
  if (opener === '[' && members.every(({ start }) => json.charAt(json.skipSpace(start + 1)) === '{')) return undefined;
  const own = await json.children(first);
  const inner = own.slice(0, MOST_COLUMNS).map(({ key = '' }) => key);
  // Otherwise the keys are ids, and each holds a record.
  const isCounted = inner.every((key) => /^\d+$/.test(key));
  if (!isCounted && (missingColumns(keys, layout) !== undefined || inner.some((key) => IMAGE_KEYS.includes(key))))
    return undefined;
  const cells = [own];
  for (const member of members.slice(1)) cells.push(await json.children(member));
  if (!cells.every((column) => column.length === own.length && column.every(({ key }, row) => key === own[row]?.key))) {
    return undefined;
  }
  return rows(
    keys,
    own.length,
    (row) => cells.map((column) => json.parse(at(column, row))),
    (row) => own[row]?.key,
  );
}

/** Where one JSON value lies, and its key if it is an object's member. */
interface Span {
  readonly key?: string | undefined;
  readonly start: number;
  readonly end: number;
}

const [QUOTE, BACKSLASH, SPACE] = [0x22, 0x5c, 0x20];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];
const BYTES_PER_TURN = 1 << 16;

/** Finds the values in a JSON document without parsing them, so that each record is parsed alone and has a line. */
class JsonSpans {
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

  /** One value, within the limit on a record. */
  parse({ start, end }: Span): unknown {
    if (end - start > limits().maxLineBytes) throw this.#problems.fatal(undefined, tooLong('a record'));
    try {
      return parseJson(this.#bytes.toString('utf8', start, end));
    } catch {
      throw this.#problems.fatal(undefined, `not valid JSON (at byte ${start}). Correct it, or export the file again.`);
    }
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
