import { extname } from 'node:path';
import { pacer } from '../base/pace.js';
import { readText } from './encoding.js';
import { Fields } from './fields.js';
import { type FolderOptions, readFolder } from './folder.js';
import { readJson } from './json.js';
import { type Layout, locateFields, type RawRecord } from './layout.js';
import { isFolder } from './photo-folder.js';
import type { Problems } from './problems.js';
import { isParquet, openSource } from './source.js';
import { readTable } from './table.js';

type RawRecords = Iterable<RawRecord> | AsyncIterable<RawRecord>;

/** In lower case, and looking through `.gz`. */
export function extensionOf(file: string): string {
  return extname(file.toLowerCase().replace(/\.gz$/, ''));
}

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
      : await parseFile(file, layout, problems, options.signal);
  const pace = pacer();
  let names: readonly string[] = [];
  let positions = new Map<string, number[]>();
  let empty = true;
  for await (const record of records) {
    options.signal?.throwIfAborted();
    // Nearly every record has the names of the one before.
    if (record.names.length !== names.length || record.names.some((name, index) => name !== names[index])) {
      names = record.names;
      positions = locateFields(names, layout);
    }
    empty = false;
    yield new Fields(record, positions, problems);
    await pace();
  }
  if (!empty) return;
  problems.throwIfAny();
  throw problems.fatal(undefined, `the ${layout.what} has no records. Add some, or name another file.`);
}

async function parseFile(file: string, layout: Layout, problems: Problems, signal?: AbortSignal): Promise<RawRecords> {
  using source = await openSource(file, layout.what, signal);
  if (isParquet(source.head)) {
    const { readParquet } = await import('./parquet/read.js');
    return await readParquet(file, source, layout, problems, signal);
  }
  const bytes = await readText(source, file, layout.what, 'record');
  const head = bytes.toString('utf8', 0, 1 << 16).trimStart();
  const extension = extensionOf(file);
  if (head === '' && bytes.length < 1 << 16) return [];
  if (head.startsWith('```')) {
    throw problems.fatal(1, 'the records are inside a Markdown code fence. Remove the lines of backticks.');
  }
  if (/^(\{|\[\s*["{\]])/.test(head) || ['.json', '.jsonl', '.ndjson'].includes(extension)) {
    return readJson(bytes, layout, problems);
  }
  if (extension === '.parquet') {
    throw problems.fatal(undefined, 'this is text, and not Parquet. If it is a Git LFS pointer, run "git lfs pull".');
  }
  return await readTable(bytes, extension === '.tsv' ? '\t' : ',', layout, problems);
}
