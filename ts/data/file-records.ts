/** A file's records as it has them, whichever its format is. */
import { extname } from 'node:path';
import type { TaskOptions } from '../base/task.js';
import { readJson } from './json.js';
import type { Layout, RawRecord } from './layout.js';
import type { Problems } from './problems.js';
import { isParquet, openSource, readText } from './source.js';
import { readTable } from './table.js';

type RawRecords = Iterable<RawRecord> | AsyncIterable<RawRecord>;

/** In lower case, and looking through `.gz`. */
export function extensionOf(file: string): string {
  return extname(file.toLowerCase().replace(/\.gz$/, ''));
}

export async function parseFile(
  file: string,
  layout: Layout,
  problems: Problems,
  { signal, onNotice }: TaskOptions,
): Promise<RawRecords> {
  using source = await openSource(file, layout.what, signal);
  if (isParquet(source.head)) {
    const { readParquet } = await import('./parquet.js');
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
  return await readTable(bytes, extension === '.tsv' ? '\t' : ',', layout, problems, onNotice);
}
