import { limits } from '../base/limits.js';
import { nestsTooDeep } from '../base/nesting.js';
import { pacer } from '../base/pace.js';
import { tooDeep, tooLong } from './bounds.js';
import { JsonSpans, type Span } from './json-spans.js';
import { type Layout, locateFields, plainName, type RawRecord } from './layout.js';
import { lineFinder, lines } from './lines.js';
import { type Problems, quoted } from './problems.js';

const CONTAINERS = ['data', 'records', 'items', 'rows', 'results'];

export const JSON_HEAD_BYTES = 1 << 18;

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
  const { spans, beside = [] } = await recordSpans(new JsonSpans(bytes, problems), layout, problems);
  const inherited = inheritedFields(bytes, beside, layout);
  for (const { key, start, end } of spans) {
    const line = lineAt(start);
    if (end - start > limits().maxLineBytes) throw problems.fatal(line, tooLong('a record'));
    const outer = key === undefined ? inherited : { ...inherited, id: key };
    const record = parsed(line, bytes.toString('utf8', start, end), outer);
    if (record) yield record;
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
