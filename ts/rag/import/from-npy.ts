import { range } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { parseNpyHeader } from '../../data/npy.js';
import { Problems } from '../../data/problems.js';
import { excerptOf } from '../../store/claims.js';
import { type Matrix, vectorsAt } from './matrix.js';
import { type Found, faultOf, idAt, otherDimensions, type Wanted } from './wanted.js';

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
