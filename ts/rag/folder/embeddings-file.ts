/** Reads and checks a user's file of embeddings: NPY in the corpus's order, or Parquet with ids. */

import { closeSync, openSync, writeSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { at, range } from '../../base/arrays.js';
import { fileError, InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import type { Entry } from '../../data/corpus.js';
import type { Layout } from '../../data/layout.js';
import { parseNpyHeader } from '../../data/npy.js';
import { Problems, quoted } from '../../data/problems.js';
import { readRecords } from '../../data/records.js';
import { dot, type Vector } from '../../metrics/vectors.js';
import { loadWeights } from '../../native/session.js';
import { excerptOf } from '../../store/claims.js';

const VALUES_A_BLOCK = 1 << 20;
const VALUE_BYTES = { F16: 2, F32: 4, F64: 8 } as const;

/** Rows of numbers that lie in a file, read a block at a time. */
interface Matrix {
  readonly path: string;
  readonly offset: number;
  readonly type: keyof typeof VALUE_BYTES;
  readonly rows: number;
  readonly dimensions: number;
}

/** Fewer than `length`, if the file ends first. */
export async function readBytes(path: string, start: number, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafeSlow(length);
  let filled = 0;
  try {
    const file = await open(path, 'r');
    try {
      for (let last = -1; last !== 0 && filled < length; filled += last)
        last = (await file.read(bytes, filled, length - filled, start + filled)).bytesRead;
    } finally {
      await file.close();
    }
  } catch (error) {
    throw fileError(error, path, 'embeddings file');
  }
  return bytes.subarray(0, filled);
}

export async function readRows(matrix: Matrix, first: number, rows: number): Promise<Float32Array> {
  const { path, type, dimensions } = matrix;
  const [offset, count] = [matrix.offset + first * dimensions * VALUE_BYTES[type], rows * dimensions];
  if (type === 'F16') {
    using values = at(await loadWeights([{ shape: [count], runs: [{ path, offset, count, encoding: 'float16' }] }]), 0);
    return await values.floats();
  }
  const { buffer, length } = await readBytes(path, offset, count * VALUE_BYTES[type]);
  if (length < buffer.byteLength) throw new InputError(`${path}: this file changed while it was read. Try again.`);
  return type === 'F32' ? new Float32Array(buffer) : new Float32Array(new Float64Array(buffer));
}

/** Those of `rows`, which rise, in runs that were read together. */
export async function* vectorsAt(matrix: Matrix, rows: readonly number[]): AsyncIterable<Vector[]> {
  const { dimensions } = matrix;
  const span = Math.ceil(VALUES_A_BLOCK / dimensions);
  for (let begin = 0, end = 0; begin < rows.length; begin = end) {
    const first = at(rows, begin);
    while (end < rows.length && at(rows, end) < first + span) end++;
    const values = await readRows(matrix, first, at(rows, end - 1) + 1 - first);
    yield rows
      .slice(begin, end)
      .map((row) => values.subarray((row - first) * dimensions, (row - first + 1) * dimensions));
  }
}

export type Modality = 'text' | 'image';

/** What a file of embeddings must hold. */
export interface Wanted {
  readonly file: string;
  readonly modality: Modality;
  /** The whole corpus. */
  readonly entries: readonly Entry[];
  /** The places in it of the entries that have this modality. */
  readonly places: readonly number[];
  readonly retriever: string;
  readonly dimensions: number;
}

/** Embeddings that have been found whole and usable. */
export interface Found {
  readonly matrix: Matrix;
  /** For each of the `places`, its row of the matrix. */
  readonly rows: readonly number[];
}

export function idAt({ entries, places }: Wanted, index: number): string {
  return quoted(at(entries, at(places, index)).id);
}

function otherDimensions({ retriever, dimensions }: Wanted, found: number): string {
  return `${found} dimensions, but ${retriever} gives ${dimensions}. Name the model that made the embeddings with --retriever.`;
}

/** Why a vector has no direction in float32, which is how it is searched. */
function faultOf(vector: Vector): string | undefined {
  const power = Math.fround(dot(vector, vector));
  if (power >= 1e-30 && power <= 1e30) return undefined;
  if (!vector.every(Number.isFinite)) return 'holds NaN or an infinity';
  return vector.every((value) => value === 0) ? 'is all zeros' : 'is too long or too short for float32';
}

function matrixOf(wanted: Wanted, head: Buffer, size: number): Matrix {
  const { file, modality, entries, places } = wanted;
  const { shape, type, offset, littleEndian, fortran } = parseNpyHeader(head, size, file);
  const refused = (cause: string): InputError => new InputError(`${file}: ${cause}`);
  if (type !== 'F16' && type !== 'F32' && type !== 'F64')
    throw refused('it holds whole numbers. Save the embeddings as float16, float32 or float64.');
  const [rows, dimensions] = shape;
  if (rows === undefined || dimensions === undefined || shape.length > 2)
    throw refused(
      `its shape is [${excerptOf(shape.join(', '))}]. Save one row for each entry, as [entries, dimensions].`,
    );
  if (!littleEndian || fortran) {
    throw refused(
      `its values are ${fortran ? 'stored column by column' : 'big-endian'}. Save it with numpy.ascontiguousarray(embeddings, "<f4").`,
    );
  }
  if (dimensions !== wanted.dimensions) throw refused(`its rows have ${otherDimensions(wanted, dimensions)}`);
  if (rows !== entries.length && rows !== places.length) {
    const some =
      places.length < entries.length
        ? `, ${places.length} of them with ${modality === 'text' ? 'a text' : 'an image'}`
        : '';
    throw refused(
      `it has ${rows} rows, but the corpus has ${entries.length} entries${some}. Save one row for each, in the corpus's order, or use Parquet, which is matched by id.`,
    );
  }
  return { path: file, offset, type, rows, dimensions };
}

/** A row for every entry, or only for those that have the modality. `head` is the start of the file. */
export async function fromNpy(wanted: Wanted, head: Buffer, size: number, task: TaskOptions): Promise<Found> {
  const matrix = matrixOf(wanted, head, size);
  const rows = matrix.rows === wanted.entries.length ? wanted.places : range(matrix.rows);
  const problems = new Problems(wanted.file);
  problems.naming = { place: (row) => `${wanted.file}, row ${row}`, mention: (row) => `in row ${row}` };
  let done = 0;
  for await (const vectors of vectorsAt(matrix, rows)) {
    task.signal?.throwIfAborted();
    for (const vector of vectors) {
      const fault = faultOf(vector);
      if (fault) problems.add((rows[done] ?? 0) + 1, `${idAt(wanted, done)}'s embedding ${fault}. Embed it again.`);
      done++;
    }
    task.onProgress?.({ label: 'Reading embeddings', done, total: rows.length, unit: 'vectors' });
  }
  problems.throwIfAny();
  return { matrix, rows };
}

/** A row group is decoded whole, and a value then takes tens of bytes. */
const MOST_GROUP_VALUES = 2 ** 26;

async function checkGroups({ file, dimensions }: Wanted): Promise<void> {
  const { asyncBufferFromFile, parquetMetadataAsync } = await import('hyparquet');
  // The reader names a damaged footer.
  const metadata = await asyncBufferFromFile(file)
    .then(parquetMetadataAsync)
    .catch(() => undefined);
  const most = Math.floor(MOST_GROUP_VALUES / dimensions);
  const large = metadata?.row_groups.find(({ num_rows }) => num_rows > most);
  if (large) {
    throw new InputError(
      `${file}: a row group has ${large.num_rows} rows, and at most ${most} can be decoded at once. Write it with row_group_size=10000, or as NPY.`,
    );
  }
}

/** A column that is named for the modality comes first, so that one file can hold both. */
function layoutFor({ modality }: Wanted): Layout {
  const column = `${modality}_embedding`;
  const names = [`${column}s`, `${modality}_vector`, 'embedding', 'embeddings', 'vector', 'emb'];
  return {
    what: 'embeddings file',
    fields: { id: ['passage_id', 'chunk_id', 'doc_id', 'kid', 'did', 'key', 'sku'], [column]: names },
    required: [['id'], [column]],
    containers: [],
  };
}

function create(path: string): number {
  try {
    return openSync(path, 'wx');
  } catch (error) {
    throw fileError(error, path, 'index');
  }
}

/** Without waiting, since the decoder does not, and its rows would pile up. */
function writeAt(file: number, path: string, row: number, vector: Vector): void {
  const bytes = new Uint8Array(vector.buffer);
  try {
    for (let done = 0; done < bytes.length; )
      done += writeSync(file, bytes, done, bytes.length - done, row * bytes.length + done);
  } catch (error) {
    throw fileError(error, path, 'index');
  }
}

/** Rows come in any order, and are put in the corpus's in the new file `sorted`. */
export async function fromParquet(wanted: Wanted, sorted: string, { signal, onProgress }: TaskOptions): Promise<Found> {
  const { file, modality, entries, places, dimensions } = wanted;
  await checkGroups(wanted);
  const unused = -1;
  const rowOf = new Map(entries.map(({ id }) => [id, unused]));
  for (const [row, place] of places.entries()) rowOf.set(at(entries, place).id, row);
  const lines = new Uint32Array(places.length);
  const [problems, column, vector] = [new Problems(file), `${modality}_embedding`, new Float32Array(dimensions)];
  let done = 0;

  const out = create(sorted);
  try {
    for await (const record of readRecords(file, layoutFor(wanted), problems, { signal })) {
      const id = record.required('id');
      const row = rowOf.get(id);
      if (row === undefined && id !== '')
        record.complain(`id ${quoted(id)} is not in the corpus. Remove the row, or name the corpus that was embedded.`);
      if (row === undefined || row === unused) continue;
      if (lines[row] !== 0) {
        record.complain(`id ${quoted(id)} is already used ${record.mention(at(lines, row))}. Keep one.`);
        continue;
      }
      lines[row] = record.line;
      const values = record.items(column);
      if (values.length > 1 && values.length !== dimensions && done === 0)
        throw problems.fatal(record.line, `the embedding has ${otherDimensions(wanted, values.length)}`);
      for (let i = 0; i < dimensions; i++) vector[i] = values[i] === null ? Number.NaN : Number(values[i]);
      const fault = values.length === dimensions ? faultOf(vector) : `is not a list of ${dimensions} numbers`;
      if (fault) record.complain(`${quoted(id)}'s embedding ${fault}. Embed it again.`);
      else writeAt(out, sorted, row, vector);
      if (++done % 1024 === 0 || done === places.length)
        onProgress?.({ label: 'Reading embeddings', done, total: places.length, unit: 'vectors' });
    }
  } finally {
    closeSync(out);
  }
  if (done < places.length) {
    const first = idAt(wanted, lines.indexOf(0));
    const lacking = `${places.length - done} of the corpus's ${places.length} ${modality}s, such as ${first}`;
    throw problems.fatal(undefined, `it has no row for ${lacking}. Add the rows, or remove those entries.`);
  }
  problems.throwIfAny();
  const matrix = { path: sorted, offset: 0, type: 'F32', rows: places.length, dimensions } as const;
  return { matrix, rows: range(places.length) };
}
