import { JsonSpans, type Span } from './json-spans.js';
import { type Layout, locateFields, plainName, type RawRecord } from './layout.js';
import { lineFinder, lines } from './lines.js';
import { pacer } from './pace.js';
import { type Problems, quoted } from './problems.js';

const CONTAINERS = ['data', 'records', 'items', 'rows', 'results'];

const MAYBE_INEXACT = /[:,[]\s*(?:-?\d{16}|NaN)/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*|NaN/g;

/** `JSON.parse`, but an integer too long for a double keeps its digits as a string, and Python's NaN is null. */
export function parseJson(text: string): unknown {
  const exact = (token: string) => (token === 'NaN' ? 'null' : token.replace(/^-?\d{16,}$/, '"$&"'));
  return JSON.parse(MAYBE_INEXACT.test(text) ? text.replace(STRING_OR_NUMBER, exact) : text);
}

/** The records of JSON Lines or of a JSON document, whichever the content is. */
export async function readJson(bytes: Buffer, layout: Layout, problems: Problems): Promise<RawRecord[]> {
  const records: RawRecord[] = [];
  const pace = pacer();

  function add(line: number, text: string, key?: string): void {
    try {
      records.push(toRecord(line, parseJson(text), key));
    } catch {
      problems.add(line, 'the record is not valid JSON. Check its quotes, commas, backslashes and closing brace.');
    }
  }

  if (isJsonLines(bytes)) {
    for (const { line, content } of lines(bytes)) {
      // Files joined with `cat` keep each one's byte-order mark, which `trim` removes.
      const text = content.toString().trim();
      if (text !== '') add(line, text);
      await pace();
    }
  } else {
    const lineAt = lineFinder(bytes);
    for (const { key, start, end } of await recordSpans(new JsonSpans(bytes, problems), layout, problems)) {
      add(lineAt(start), bytes.toString('utf8', start, end), key);
      await pace();
    }
  }
  return records;
}

/** Read line by line, a broken record does not hide the faults after it. */
function isJsonLines(bytes: Buffer): boolean {
  return /^\s*\{[^\n]*[^\s,:[][ \t\r]*\n\s*\{/.test(bytes.toString('utf8', 0, 1 << 18));
}

function toRecord(line: number, value: unknown, key: string | undefined): RawRecord {
  const fields = typeof value === 'object' && value !== null && !Array.isArray(value) ? value : { text: value };
  const all = key === undefined ? fields : { id: key, ...fields };
  return { line, names: Object.keys(all), values: Object.values(all), tabular: false };
}

/** A document is an array of records, one record, an object that holds such an array, or records keyed by id. */
async function recordSpans(json: JsonSpans, layout: Layout, problems: Problems): Promise<Span[]> {
  const roots = await json.roots();
  const [root] = roots;
  if (root === undefined || roots.length > 1) return roots;
  const children = await json.children(root);
  if (json.charAt(root.start) === '[') return children;

  const nested = children.filter(({ start }) => '[{'.includes(json.charAt(start)));
  for (const name of [...layout.containers, ...CONTAINERS]) {
    const container = nested.find(({ key = '' }) => plainName(key) === name);
    if (container !== undefined) return json.children(container);
  }
  const keys = children.slice(0, 100).map(({ key = '' }) => key);
  if (locateFields(keys, layout).size > 0) return roots;

  const [list, ...others] = nested.filter(
    ({ start }) => json.charAt(start) === '[' && json.charAt(json.skipSpace(start + 1)) === '{',
  );
  if (list === undefined) return children;
  if (others.length === 0) return json.children(list);
  const names = [list, ...others.slice(0, 4)].map(({ key = '' }) => quoted(key)).join(', ');
  throw problems.fatal(undefined, `several lists could be the ${layout.what} (${names}). Rename the right one "data".`);
}
