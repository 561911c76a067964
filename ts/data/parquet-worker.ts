/** Decodes a Parquet file one row group at a time, and posts its rows as plain values. */
import { isUtf8 } from 'node:buffer';
import { parentPort, workerData } from 'node:worker_threads';
import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import { type AsyncBuffer, asyncBufferFromFile, type Compressors, parquetReadObjects } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { EnvironmentError, InputError, messageOf } from '../base/errors.js';
import { cacheImage } from './image-cache.js';
import type { Job, Report, Stop } from './parquet.js';

const BATCH_BYTES = 1 << 18;

const { input, metadata, plan, most } = workerData as Job;
let batch: unknown[][] = [];
/** Decoded so far. */
let bytes = 0;

/** Node's own are faster, and stop at the size that the page states. */
function boundedCodecs(): Compressors {
  const codecs: Compressors = {
    ...compressors,
    GZIP: (page, size) => gunzipSync(page, { maxOutputLength: size || 1 }),
    BROTLI: (page, size) => brotliDecompressSync(page, { maxOutputLength: size || 1 }),
  };
  const bounded = Object.entries(codecs).map(([name, unpack]) => [
    name,
    (page: Uint8Array, size: number) => {
      if (size > plan.pageBytes) throw new Error('a page is larger than its row group');
      return unpack(page, size);
    },
  ]);
  return Object.fromEntries(bounded);
}

/** A value as JSON would have it. Bytes that are no text stay bytes, less their content. */
function plain(value: unknown): unknown {
  bytes += typeof value === 'string' ? Buffer.byteLength(value) : 1;
  if (typeof value === 'number') {
    // A float or decimal this large has lost digits, and in this form is refused as an id.
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER) return value.toExponential().toUpperCase();
    return Number.isNaN(value) ? null : value;
  }
  if (typeof value !== 'object' || value === null) return value ?? null;
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Uint8Array) return isUtf8(value) ? plain(Buffer.from(value).toString()) : new Uint8Array();
  if (Array.isArray(value) || ArrayBuffer.isView(value)) return Array.from(value as ArrayLike<unknown>, plain);
  if ('bytes' in value && 'path' in value) return plain(value.bytes ?? value.path);
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, plain(inner)]));
}

/** Here and not in the reader's thread, so that no more than a row group's images are ever in memory. */
async function saved(value: unknown): Promise<unknown> {
  if (Array.isArray(value)) return Promise.all(value.map(saved));
  const { bytes: image, path } = (value instanceof Uint8Array ? { bytes: value } : (value ?? {})) as Record<
    string,
    unknown
  >;
  const file = image instanceof Uint8Array && (await cacheImage(image));
  return file ? { file, path: plain(path) } : plain(value);
}

function undecoded(column: string): unknown {
  return plan.stored.includes(column) ? new Uint8Array() : [];
}

async function decode(): Promise<'done' | Stop> {
  const file: AsyncBuffer =
    typeof input === 'string'
      ? await asyncBufferFromFile(input)
      : { byteLength: input.length, slice: (start, end) => input.slice(start, end).buffer as ArrayBuffer };
  const options = { file, metadata, columns: [...plan.columns], compressors: boundedCodecs(), utf8: false };
  const decoded = new Set(plan.columns);
  let [rowStart, posted] = [0, 0];
  for (const group of metadata.row_groups) {
    const rowEnd = rowStart + Number(group.num_rows);
    for (const row of await parquetReadObjects({ ...options, rowStart, rowEnd })) {
      const before = bytes;
      const values: unknown[] = [];
      for (const name of plan.names) {
        if (plan.images.includes(name)) values.push(await saved(row[name]));
        else values.push(decoded.has(name) ? plain(row[name]) : undecoded(name));
      }
      if (bytes - before > most.row) return { cause: 'long' };
      if (bytes > most.file) return { cause: 'packed' };
      batch.push(values);
      if (bytes - posted < BATCH_BYTES && batch.length < 1024) continue;
      parentPort?.postMessage({ rows: batch } satisfies Report);
      [batch, posted] = [[], bytes];
    }
    rowStart = rowEnd;
  }
  return 'done';
}

const end = await decode().catch(
  (error: unknown): Stop => ({
    cause: error instanceof InputError || error instanceof EnvironmentError ? 'cache' : 'damaged',
    detail: messageOf(error),
  }),
);
parentPort?.postMessage({ rows: batch, end } satisfies Report);
