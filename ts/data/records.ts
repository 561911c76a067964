import { pacer } from '../base/pace.js';
import { Fields, isEmpty } from './fields.js';
import { parseFile } from './file-records.js';
import { type FolderOptions, readFolder } from './folder.js';
import { isFolder } from './image-folder.js';
import { type Layout, locateFields } from './layout.js';
import type { Problems } from './problems.js';

/**
 * The records of a JSON Lines, JSON, CSV, TSV or Parquet file, or of a folder if the layout has a `body`.
 * Faults go to `problems`, which the caller then throws.
 */
export async function* readRecords(
  file: string,
  layout: Layout,
  problems: Problems,
  options: FolderOptions = {},
): AsyncIterable<Fields> {
  const records =
    layout.body !== undefined && (await isFolder(file))
      ? await readFolder(file, layout, layout.body, problems, options)
      : await parseFile(file, layout, problems, options);
  const pace = pacer();
  let names: readonly string[] = [];
  let positions = new Map<string, number[]>();
  let [read, blank] = [0, 0];
  for await (const record of records) {
    options.signal?.throwIfAborted();
    // Nearly every record has the names of the one before.
    if (record.names.length !== names.length || record.names.some((name, index) => name !== names[index])) {
      names = record.names;
      positions = locateFields(names, layout);
    }
    read++;
    if (record.values.every(isEmpty)) blank++;
    else yield new Fields(record, read, positions, problems);
    await pace();
  }
  if (blank > 0) options.onNotice?.(`${file}: left out ${blank} of ${read} rows, for being empty.`);
  if (read > blank) return;
  problems.throwIfAny();
  throw problems.fatal(undefined, `the ${layout.what} has no records. Add some, or name another file.`);
}
