import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratch } from './files.js';

/** Writes rows of float32 as an NPY file in a new folder, and gives its path. The options change only the header. */
export function npy(
  rows,
  { descr = '<f4', order = 'False', name = 'vectors.npy', shape = `${rows.length}, ${rows[0].length}` } = {},
) {
  const header = `{'descr': '${descr}', 'fortran_order': ${order}, 'shape': (${shape}), }`.padEnd(117);
  const values = Buffer.from(Float32Array.from(rows.flatMap((row) => [...row])).buffer);
  const file = join(scratch(), name);
  writeFileSync(file, Buffer.concat([Buffer.from(`\x93NUMPY\x01\0v\0${header}\n`, 'latin1'), values]));
  return file;
}
