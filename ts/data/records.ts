import { extname } from 'node:path';
import { readUtf8 } from './encoding.js';
import { Fields } from './fields.js';
import { readJson } from './json.js';
import { type Layout, locateFields, type RawRecord } from './layout.js';
import { pacer } from './pace.js';
import type { Problems } from './problems.js';
import { readTable } from './table.js';

/** In lower case, and looking through `.gz`. */
export function extensionOf(file: string): string {
  return extname(file.toLowerCase().replace(/\.gz$/, ''));
}

/** The records of a JSON Lines, JSON, CSV or TSV file. Faults go to `problems`, which the caller then throws. */
export async function* readRecords(file: string, layout: Layout, problems: Problems): AsyncIterable<Fields> {
  const records = await parseFile(file, layout, problems);
  if (records.length === 0) {
    problems.throwIfAny();
    throw problems.fatal(undefined, `the ${layout.what} has no records. Add some, or name another file.`);
  }
  const pace = pacer();
  let names: readonly string[] = [];
  let positions = new Map<string, number[]>();
  for (const record of records) {
    // Nearly every record has the names of the one before.
    if (record.names.length !== names.length || record.names.some((name, index) => name !== names[index])) {
      names = record.names;
      positions = locateFields(names, layout);
    }
    yield new Fields(record, positions, problems);
    await pace();
  }
}

async function parseFile(file: string, layout: Layout, problems: Problems): Promise<RawRecord[]> {
  const bytes = await readUtf8(file, layout.what);
  const head = bytes.toString('utf8', 0, 1 << 16).trimStart();
  const extension = extensionOf(file);
  if (head === '' && bytes.length < 1 << 16) return [];
  if (/^(\{|\[\s*["{\]])/.test(head) || ['.json', '.jsonl', '.ndjson'].includes(extension)) {
    return readJson(bytes, layout, problems);
  }
  return readTable(bytes, extension === '.tsv' ? '\t' : ',', layout, problems);
}
