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

  function add(line: number, text: string, outer?: object): void {
    try {
      records.push(toRecord(line, parseJson(text), outer));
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
    const { spans, beside = [] } = await recordSpans(new JsonSpans(bytes, problems), layout, problems);
    const inherited = inheritedFields(bytes, beside, layout);
    for (const { key, start, end } of spans) {
      add(lineAt(start), bytes.toString('utf8', start, end), key === undefined ? inherited : { ...inherited, id: key });
      await pace();
    }
  }
  return records;
}

/** Read line by line, a broken record does not hide the faults after it. */
function isJsonLines(bytes: Buffer): boolean {
  return /^\s*\{[^\n]*[^\s,:[][ \t\r]*\n\s*\{/.test(bytes.toString('utf8', 0, 1 << 18));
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
  layout: Layout,
  problems: Problems,
): Promise<{ spans: Span[]; beside?: Span[] }> {
  const roots = await json.roots();
  const [root] = roots;
  if (root === undefined || roots.length > 1) return { spans: roots };
  const children = await json.children(root);
  if (json.charAt(root.start) === '[') return { spans: children };

  const nested = children.filter(({ start }) => '[{'.includes(json.charAt(start)));
  for (const name of [...layout.containers, ...CONTAINERS]) {
    const container = nested.find(({ key = '' }) => plainName(key) === name);
    if (container !== undefined) return { spans: await json.children(container), beside: children };
  }
  const keys = children.slice(0, 100).map(({ key = '' }) => key);
  if (locateFields(keys, layout).size > 0) return { spans: roots };

  const [list, ...others] = nested.filter(
    ({ start }) => json.charAt(start) === '[' && json.charAt(json.skipSpace(start + 1)) === '{',
  );
  if (list === undefined) return { spans: children };
  if (others.length === 0) return { spans: await json.children(list), beside: children };
  const names = [list, ...others.slice(0, 4)].map(({ key = '' }) => quoted(key)).join(', ');
  throw problems.fatal(undefined, `several lists could be the ${layout.what} (${names}). Rename the right one "data".`);
}
