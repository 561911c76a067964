/** Parquet's records. A worker decodes them, since a row group takes seconds, and a damaged one can fill any heap. */

import { on } from 'node:events';
import { Worker } from 'node:worker_threads';
import {
  asyncBufferFromFile,
  type FileMetaData,
  parquetMetadata,
  parquetMetadataAsync,
  parquetSchema,
  type SchemaTree,
} from 'hyparquet';
import { sum } from '../base/arrays.js';
import { codeOf, EnvironmentError, fileError, InputError, messageOf } from '../base/errors.js';
import { limits } from '../base/limits.js';
import { type Layout, locateFields, missingColumns, type RawRecord } from './layout.js';
import { parseListCell } from './list-cell.js';
import { parquetIndex } from './pandas.js';
import { MissingColumnError, mostUnpacked, type Problems, tooDeep, tooLong, tooPacked } from './problems.js';
import type { Source } from './source.js';

// What a Parquet file's footer tells: which columns to decode, and whether that is safe.

interface Plan {
  /** Of all the columns. */
  readonly names: readonly string[];
  /** Those to decode. */
  readonly columns: readonly string[];
  /** Those that are not decoded, and hold images. */
  readonly stored: readonly string[];
  /** Those that are read as images. Bytes in them are saved in the cache. */
  readonly images: readonly string[];
  /** No honest page is larger. */
  readonly pageBytes: number;
  /** Several times what the largest row group needs, decoded. */
  readonly heapBytes: number;
  /** Tens of times what it takes. */
  readonly seconds: number;
}

const UNPACK = 'Export it as JSON Lines';

function depthOf({ children, element }: SchemaTree): number {
  // A list or a map is two levels of the schema.
  const own = children.length === 0 || ['LIST', 'MAP'].includes(element.converted_type ?? '') ? 0 : 1;
  return own + children.reduce((most, child) => Math.max(most, depthOf(child)), 0);
}

function isStoredImage({ children }: SchemaTree): boolean {
  return children.some(
    (child) => (child.element.name === 'bytes' && child.element.type === 'BYTE_ARRAY') || isStoredImage(child),
  );
}

function holdsText({ element, children }: SchemaTree): boolean {
  return element.type === 'BYTE_ARRAY' || children.some(holdsText);
}

/** Images and embeddings may be most of the file. A list of texts is decoded, since they may be images' paths. */
function isBulk(column: SchemaTree): boolean {
  const isList = column.element.converted_type === 'LIST' || column.element.repetition_type === 'REPEATED';
  return isStoredImage(column) || (isList && !holdsText(column));
}

function indexOf(metadata: FileMetaData): ReturnType<typeof parquetIndex> {
  const note = metadata.key_value_metadata?.find(({ key }) => key === 'pandas')?.value;
  return parquetIndex(
    parseListCell(note ?? ''),
    parquetSchema(metadata).children.map(({ element }) => element.name),
  );
}

function planParquet(metadata: FileMetaData, size: number, layout: Layout, problems: Problems): Plan {
  const schema = parquetSchema(metadata);
  if (depthOf(schema) > limits().maxNesting) throw problems.fatal(undefined, tooDeep());
  const names = schema.children.map(({ element }) => element.name);
  const missing = missingColumns([names, indexOf(metadata)?.column ?? []].flat(), layout);
  if (missing)
    throw problems.fatal(
      undefined,
      `${missing}. ${layout.advise?.(names, []) ?? 'Add or rename it.'}`,
      MissingColumnError,
    );
  const fields = locateFields(names, layout);
  const wanted = new Set([...fields.values()].flat());
  const columns = schema.children.flatMap((column, position) =>
    wanted.has(position) || !isBulk(column) ? [column.element.name] : [],
  );
  const stored = schema.children.filter(isStoredImage).map(({ element }) => element.name);
  const images = names.filter((_, position) => fields.get('image')?.includes(position));

  let [rowsBefore, unpacked, pageBytes, heapBytes] = [0, 0, 0, 0];
  for (const group of metadata.row_groups) {
    const rows = Number(group.num_rows);
    const all = group.columns.flatMap(({ meta_data }) => meta_data ?? []);
    const chunks = all.filter(({ path_in_schema: [name = ''] }) => columns.includes(name));
    if (!(rows >= 0) || chunks.some(({ num_values }) => num_values < rows)) throw new Error('the row counts disagree');
    const bytes = sum(chunks.map((chunk) => Number(chunk.total_uncompressed_size)));
    const values = sum(chunks.map((chunk) => Number(chunk.num_values)));
    // Twice, and a page's header apiece, since the encodings add to what the rows hold.
    if (bytes > 2 * rows * limits().maxLineBytes + 8 * values + 4096 * chunks.length) {
      throw problems.fatal(rowsBefore + 1, tooLong(rows > 1 ? `one of the ${rows} rows from here` : 'the row'));
    }
    rowsBefore += rows;
    unpacked += bytes + values;
    pageBytes = Math.max(pageBytes, bytes);
    heapBytes = Math.max(heapBytes, 4 * bytes + 256 * values);
  }
  if (rowsBefore !== Number(metadata.num_rows)) throw new Error('the row counts disagree');
  if (!(unpacked <= mostUnpacked(size))) throw problems.fatal(undefined, tooPacked(UNPACK));
  return {
    names,
    columns,
    stored,
    images,
    pageBytes,
    heapBytes: 2 ** 27 + heapBytes,
    seconds: 5 + heapBytes / 2 ** 22,
  };
}

export interface Job {
  /** A path, or the file's bytes. */
  readonly input: string | Uint8Array;
  readonly metadata: FileMetaData;
  readonly plan: Plan;
  /** Bytes, once decoded. */
  readonly most: { readonly row: number; readonly file: number };
}

/** Why the next row cannot be had. */
export type Stop =
  { cause: 'long' } | { cause: 'packed' } | { cause: 'cache'; detail: string } | { cause: 'damaged'; detail: string };

export interface Report {
  readonly rows: readonly unknown[][];
  readonly end?: 'done' | Stop;
}

function damaged(cause: string): string {
  return `the Parquet data is cut short, damaged or of a kind that cannot be read (${cause}). Copy or export it again.`;
}

/** Shared, so that the worker needs no copy. */
async function wholeOf({ chunks }: Source): Promise<Uint8Array> {
  const parts: Buffer[] = [];
  for await (const chunk of chunks) parts.push(chunk);
  const whole = new Uint8Array(new SharedArrayBuffer(parts.reduce((size, { length }) => size + length, 0)));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

export async function readParquet(
  file: string,
  source: Source,
  layout: Layout,
  problems: Problems,
  signal: AbortSignal | undefined,
): Promise<AsyncIterable<RawRecord>> {
  problems.naming = problems.byRow;
  const bytes = source.seekable ? undefined : await wholeOf(source);
  try {
    const stored = bytes ?? (await asyncBufferFromFile(file));
    const metadata = stored instanceof Uint8Array ? parquetMetadata(stored) : await parquetMetadataAsync(stored);
    const plan = planParquet(metadata, stored.byteLength, layout, problems);
    const most = { row: limits().maxLineBytes, file: mostUnpacked(stored.byteLength) };
    return decode({ input: bytes ?? file, metadata, plan, most }, problems, signal);
  } catch (error) {
    if (error instanceof InputError) throw error;
    if (error instanceof Error && 'syscall' in error) throw fileError(error, file, layout.what);
    throw problems.fatal(undefined, damaged(messageOf(error).slice(0, 120)));
  }
}

function stopMessage(stop: Stop): string {
  if (stop.cause === 'long') return tooLong('the row');
  if (stop.cause === 'packed') return tooPacked(UNPACK);
  return stop.cause === 'cache' ? stop.detail : damaged(stop.detail.slice(0, 120));
}

async function* decode(job: Job, problems: Problems, signal: AbortSignal | undefined): AsyncIterable<RawRecord> {
  signal?.throwIfAborted();
  const worker = new Worker(new URL('./parquet-worker.js', import.meta.url), {
    workerData: job,
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: Math.ceil(job.plan.heapBytes / 2 ** 20) },
  });
  // A failure while it stops has no reader left.
  worker.on('error', () => {});
  const frame = indexOf(job.metadata);
  const names = [job.plan.names, frame?.column ?? []].flat();
  let line = 0;
  failIfStuck(worker, job.plan.seconds, () => problems.fatal(undefined, damaged('a page has no end')));
  try {
    for await (const [report] of on(worker, 'message', { signal }) as AsyncIterable<[Report]>) {
      for (const values of report.rows) {
        const index = frame?.of(values, line);
        yield { line: ++line, names, values: frame?.column ? [...values, index?.label] : values, tabular: true, index };
      }
      if (report.end === 'done') return;
      if (report.end) throw problems.fatal(line + 1, stopMessage(report.end));
    }
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof InputError) throw error;
    if (codeOf(error) === 'ERR_WORKER_OUT_OF_MEMORY') {
      throw problems.fatal(line + 1, damaged('it holds far more than its footer says'));
    }
    throw new EnvironmentError(`The Parquet reader failed (${messageOf(error)}). Install ragproof again.`, {
      cause: error,
    });
  } finally {
    await worker.terminate();
  }
}

/**
 * Fails a worker that posts nothing for `seconds`, as the decoder can loop for ever on a damaged page. Both the clock
 * and the CPU must have run for that long, so that neither a busy machine nor a sleeping one passes for it.
 */
function failIfStuck(worker: Worker, seconds: number, failure: () => Error): void {
  let [ticks, since] = [0, process.cpuUsage()];
  const timer = setInterval(() => {
    if (++ticks >= seconds && process.cpuUsage(since).user >= seconds * 1e6) worker.emit('error', failure());
  }, 1000);
  worker.on('message', () => {
    [ticks, since] = [0, process.cpuUsage()];
  });
  worker.on('exit', () => clearInterval(timer));
}
