/** The records of CSV and TSV. */
import { pipeline } from 'node:stream/promises';
import { type Options, parse } from 'csv-parse';
import { parse as parseSync } from 'csv-parse/sync';
import { at } from '../base/arrays.js';
import { codeOf } from '../base/errors.js';
import { limits } from '../base/limits.js';
import { nestsTooDeep } from '../base/nesting.js';
import { pacer, slices } from '../base/pace.js';
import type { TaskOptions } from '../base/task.js';
import { lineFinder } from '../store/text.js';
import { type Layout, locateFields, missingColumns, type RawRecord } from './layout.js';
import { MissingColumnError, type Problems, quoted, tooDeep, tooLong } from './problems.js';

interface Header {
  readonly delimiter: string;
  readonly line: number;
  readonly offset: number;
  readonly names: readonly string[];
  readonly known: number;
  /** The file has no header, and its columns go by their numbers. */
  readonly isNumbered?: boolean;
}

const HEADER_SEARCH_LINES = 50;
/** Hugging Face's image as Python prints it. The brackets among its bytes nest nothing. */
const PRINTED_IMAGE = /^\[?\{'(bytes|path)': /;
const DELIMITERS = [',', ';', '\t', '|'];

/** Whether a text is a table, and not a list of sentences: a line names a known column, and the next are parted alike. */
export function hasHeader(head: readonly string[], layout: Layout): boolean {
  return head.slice(0, HEADER_SEARCH_LINES).some((text, index) =>
    DELIMITERS.some((delimiter) => {
      const names = splitLine(text, delimiter);
      const rows = head.slice(index + 1, index + 4);
      if (names.length < 2 || locateFields(names, layout).size < (index === 0 ? 1 : 2)) return false;
      return rows.length > 0 && rows.every((row) => row.includes(delimiter));
    }),
  );
}

/** The records of a CSV or TSV file. `usual` is the delimiter to assume when the header has only one column. */
export async function readTable(
  bytes: Buffer,
  usual: string,
  layout: Layout,
  problems: Problems,
  onNotice: TaskOptions['onNotice'],
): Promise<RawRecord[]> {
  const header = findHeader(bytes, usual, layout, problems);
  const parsed = await readRows(bytes.subarray(header.offset), header, problems);
  const names = header.isNumbered ? header.names : (parsed.shift()?.cells ?? []);
  const rows = withoutStrayQuotes(parsed, header.delimiter, names.length, problems, onNotice);
  const records: RawRecord[] = [];
  const pace = pacer();
  for (const { line, cells } of rows) {
    await pace();
    if (cells.some((cell) => /^\s*[[{]/.test(cell) && !PRINTED_IMAGE.test(cell) && nestsTooDeep(cell)))
      throw problems.fatal(line, tooDeep());
    // Joined exports repeat the header.
    if (
      (cells.length === 1 && cells.every(isBlank)) ||
      (!header.isNumbered && names.every((name, column) => cells[column]?.trim() === name.trim()))
    )
      continue;
    if (cells.slice(names.length).every(isBlank)) records.push({ line, names, values: cells, tabular: true });
    else {
      const cause = `${cells.length} cells, but the header has ${names.length}`;
      problems.add(line, `${cause}. Put double quotes around a cell that holds ${quoted(header.delimiter)}.`);
    }
  }
  return records;
}

function isBlank(cell: string): boolean {
  return cell.trim() === '';
}

/** The first line that names the required columns, under whichever delimiter reveals most of them. */
function findHeader(bytes: Buffer, usual: string, given: Layout, problems: Problems): Header {
  // A row of a file with no header may hold the very numbers that name its columns.
  const layout = { ...given, mappings: given.mappings?.filter(({ columns }) => !/^[\d+ ]+$/.test(columns)) ?? [] };
  const head = bytes.toString('utf8', 0, 1 << 16).split('\n', HEADER_SEARCH_LINES);
  let closest: Header | undefined;
  let [offset, widest] = [0, 0];
  for (const [index, text] of head.entries()) {
    const readings = [...new Set([usual, ...DELIMITERS])].map((delimiter): Header => {
      const names = splitLine(text, delimiter);
      return { delimiter, line: index + 1, offset, names, known: locateFields(names, layout).size };
    });
    const header = at(
      readings.sort((a, b) => b.known - a.known || b.names.length - a.names.length),
      0,
    );
    // A row may have a cell such as "photo", under a header whose names are all unknown.
    const standsOut = header.known > 1 || header.names.length > widest;
    if (standsOut && missingColumns(header.names, layout) === undefined) return header;
    if (closest === undefined || (standsOut && header.known >= closest.known)) closest = header;
    widest = Math.max(widest, header.names.length);
    offset += Buffer.byteLength(text) + 1;
  }
  const { names = [], delimiter = usual, line = 1 } = closest ?? {};
  const numbers = names.map((_, column) => String(column + 1));
  // pandas numbers the columns of a frame that has no names, from 0.
  if (closest && names.every((name, column) => name === String(column)) && !missingColumns(names, given))
    return closest;
  if (missingColumns(numbers, given) === undefined) {
    return { delimiter, line: 1, offset: 0, names: numbers, known: 0, isNumbered: true };
  }
  const rows = head.slice(line).map((text) => splitLine(text, delimiter));
  const whole = rows.filter(({ length }) => length === names.length);
  const remedy = given.advise?.(names, whole) ?? 'Add or rename it in the header.';
  throw problems.fatal(line, `${missingColumns(names, layout)}. ${remedy}`, MissingColumnError);
}

function splitLine(text: string, delimiter: string): string[] {
  try {
    return parseSync(text.trimEnd(), { delimiter, relax_quotes: true })[0] ?? [];
  } catch {
    return text.split(delimiter);
  }
}

/** Tries strict quoting first, since under lax rules one stray quote can silently swallow the rows after it. */
async function readRows(bytes: Buffer, header: Header, problems: Problems): Promise<Row[]> {
  const { delimiter } = header;
  let rows: Row[] = [];
  let line = header.line;

  async function attempt(quoting: Options): Promise<string | undefined> {
    rows = [];
    line = header.line;
    const lineAt = lineFinder(bytes);
    let start = 0;
    const parser = parse({
      delimiter,
      record_delimiter: ['\r\n', '\n'],
      relax_column_count: true,
      max_record_size: limits().maxLineBytes,
      ...quoting,
      on_record(cells: string[], { bytes: end }) {
        rows.push({
          line,
          cells,
          written: mayHoldRows(cells, delimiter) ? bytes.toString('utf8', start, end) : undefined,
        });
        start = end;
        line = header.line - 1 + lineAt(end);
        return null;
      },
    });
    try {
      await pipeline(slices(bytes), parser.resume());
      return undefined;
    } catch (error) {
      if (codeOf(error)?.match(/QUOTE|MAX_RECORD_SIZE/)) return codeOf(error);
      throw error;
    }
  }

  let fault = await attempt({ trim: delimiter !== '\t' });
  // Many TSV writers never quote, and a typed CSV may hold an inch mark, as in 14" vase.
  if (fault !== undefined && delimiter === '\t') fault = await attempt({ quote: false });
  else if (fault === 'INVALID_OPENING_QUOTE') fault = await attempt({ relax_quotes: true, ltrim: true });
  if (fault === undefined) return rows;
  if (fault === 'CSV_MAX_RECORD_SIZE')
    throw problems.fatal(line, tooLong('the record', 'Close any open quote, split it'));
  throw problems.fatal(line, 'a quoted cell is not closed properly. Close it, and write a quote inside it as "".');
}

// A quote that opens a text, with an inch mark further on, makes one cell of all between. Many TSV writers never quote,
// and few texts hold a tab, so there such lines are rows. In CSV they are one cell by the standard, and get a notice.

interface Row {
  readonly line: number;
  readonly cells: readonly string[];
  /** The row as the file has it, if `mayHoldRows`. */
  readonly written?: string | undefined;
}

function mayHoldRows(cells: readonly string[], delimiter: string): boolean {
  return cells.some((cell) => cell.includes(delimiter) && (delimiter === '\t' || cell.includes('\n')));
}

/** The lines that are not blank, as they read if quotes mean nothing. */
function literalRows({ line, written = '' }: Row, delimiter: string): Row[] {
  return written
    .split(/\r?\n/)
    .flatMap((text, index) => (text.trim() === '' ? [] : { line: line + index, cells: text.split(delimiter) }));
}

function areTsvRows(lines: readonly Row[], width: number): boolean {
  const [first, ...later] = lines.map(({ cells }) => cells);
  // A writer that quotes doubles the quotes within, and lines of code start with a tab.
  const isQuoted = lines.some(({ cells }) => cells.some((cell) => cell.includes('""')));
  if (isQuoted || (later.length > 0 && later.every(([cell]) => cell === ''))) return false;
  if (lines.every(({ cells }) => cells.length === width)) return true;
  // Rows may stop short of their last cells. The two quotes then have to stand in one column.
  const column = first?.findIndex((cell) => cell.startsWith('"')) ?? 0;
  const fit = lines.every(({ cells }) => cells.length > column && cells.length <= width);
  return fit && later.length > 0 && column > 0 && at(at(later, -1), column).endsWith('"');
}

/** Prose has a space after its commas, where rows all have one or all have none. */
function lookLikeCsvRows(lines: readonly Row[], width: number): boolean {
  const spacings = new Set(lines.map(({ cells }) => cells[1]?.startsWith(' ')));
  return spacings.size === 1 && lines.every(({ cells }) => cells.length >= width);
}

/** `width` is the number of the header's cells. */
function withoutStrayQuotes(
  rows: readonly Row[],
  delimiter: string,
  width: number,
  problems: Problems,
  onNotice: TaskOptions['onNotice'],
): Row[] {
  const [parted, doubted]: [number[], number[]] = [[], []];
  const mended = rows.flatMap((row): Row | Row[] => {
    if (row.written === undefined) return row;
    const lines = literalRows(row, delimiter);
    if (delimiter === '\t' && areTsvRows(lines, width)) {
      parted.push(row.line);
      return lines;
    }
    if (lines.length > 1 && (delimiter === '\t' || lookLikeCsvRows(lines, width))) doubted.push(row.line);
    return row;
  });

  function tell([first, ...more]: readonly number[], notice: string): void {
    const others = more.length > 0 ? ` The file has ${more.length} more like it.` : '';
    if (first !== undefined) onNotice?.(`${problems.place(first)}: ${notice}${others}`);
  }
  tell(
    parted,
    'a quote would make one cell of several, so it is read as text. If they are one, export the file as JSON Lines.',
  );
  tell(
    doubted,
    'a quoted cell holds lines that look like rows, and is read as one cell. If they are rows, remove its opening quote.',
  );
  return mended;
}
