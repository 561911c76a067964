import { closeSync, openSync, writeSync } from 'node:fs';
import { at, range } from '../../base/arrays.js';
import { fileError, InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import type { Layout } from '../../data/layout.js';
import { Problems, quoted } from '../../data/problems.js';
import { readRecords } from '../../data/records.js';
import type { Vector } from '../../metrics/vectors.js';
import { type Found, faultOf, idAt, otherDimensions, type Wanted } from './wanted.js';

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
