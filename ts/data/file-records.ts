/** A file's records as it has them, whichever its format is. */
import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { basename, dirname, extname, join } from 'node:path';
import type { TaskOptions } from '../base/task.js';
import { lines } from '../store/text.js';
import { hasImageExtension } from './image-cell.js';
import { readJson } from './json.js';
import type { Layout, RawRecord } from './layout.js';
import { Problems } from './problems.js';
import { isParquet, openSource, readText } from './source.js';
import { hasHeader, readTable } from './table.js';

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
  if (layout.line !== undefined && ['.txt', '.text', ''].includes(extension) && isPlainText(head, layout)) {
    return readLines(bytes, layout.line);
  }
  if (/^(\{|\[\s*["{\]])/.test(head) || ['.json', '.jsonl', '.ndjson'].includes(extension)) {
    return readJson(bytes, layout, problems);
  }
  if (extension === '.parquet') {
    throw problems.fatal(undefined, 'this is text, and not Parquet. If it is a Git LFS pointer, run "git lfs pull".');
  }
  return await readTable(bytes, extension === '.tsv' ? '\t' : ',', layout, problems, onNotice);
}

/** The same, where a name with a `*`, as in `train-*.parquet`, stands for the shards that match it, in their order. */
export async function parseFiles(
  file: string,
  layout: Layout,
  problems: Problems,
  task: TaskOptions,
): Promise<RawRecords> {
  const [start = '', end, ...more] = basename(file).split('*');
  if (end === undefined || more.length > 0 || existsSync(file)) return await parseFile(file, layout, problems, task);
  const names = await readdir(dirname(file)).catch((): string[] => []);
  const shards = names.filter((name) => name.startsWith(start) && name.endsWith(end) && !name.startsWith('.')).sort();
  if (shards.length === 0) throw problems.fatal(undefined, 'no file matches this name. Check the path.');

  /** Lines are counted on from one shard to the next. */
  const parts: { before: number; own: Problems }[] = [];
  function place(line: number): string {
    const part = parts.findLast(({ before }) => before < line);
    return part?.own.place(line - part.before) ?? file;
  }
  problems.naming = { place, mention: (line) => `in ${place(line)}` };
  async function* records(): AsyncIterable<RawRecord> {
    let line = 0;
    for (const shard of shards.map((name) => join(dirname(file), name))) {
      const [before, own] = [line, new Problems(shard)];
      parts.push({ before, own });
      for await (const record of await parseFile(shard, layout, own, task)) {
        line = before + record.line;
        yield { ...record, line };
      }
      own.throwIfAny({ add: (message) => problems.addPlaced(message) });
    }
  }
  return records();
}

/** A list of images' paths, or a table with no header, must not pass for typed searches. */
function isPlainText(head: string, layout: Layout): boolean {
  const texts = head.split('\n', 200).filter((text) => text.trim() !== '');
  const most = (holds: (text: string) => boolean): boolean => 2 * texts.filter(holds).length >= texts.length;
  if (/^(\{\s*"|\[\s*(\{|"[^\n]*"\s*[,\]]\s*("|$|\n)))/.test(head)) return false;
  const isCells = (text: string): boolean => text.trim().includes('\t') || hasImageExtension(text.trim());
  const isNamed = layout.mappings?.some(({ field, columns }) => field === layout.line && columns === texts[0]?.trim());
  return !isNamed && !most(isCells) && !hasHeader(texts, layout);
}

/** A record a line, which goes by its line's number. */
function* readLines(bytes: Buffer, field: string): Iterable<RawRecord> {
  const names = ['id', field];
  for (const { line, content } of lines(bytes)) {
    const text = content.toString().trim();
    if (text !== '') yield { line, names, values: [line, text], tabular: false };
  }
}
