import { pacer } from '../base/pace.js';
import { asObject, Fields, isEmpty, type Shape } from './fields.js';
import { parseFiles } from './file-records.js';
import { type FolderOptions, readFolder } from './folder.js';
import { isFolder } from './image-folder.js';
import { innerColumns, type Layout, listNames, locate, type RawRecord } from './layout.js';
import { unnamedIndex } from './pandas.js';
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
      : await parseFiles(file, layout, problems, options);
  const pace = pacer();
  let names: readonly string[] = [];
  let inner: ReturnType<typeof innerColumns> = [];
  let [shape, index]: [Shape | undefined, number] = [undefined, -1];
  let [read, blank] = [0, 0];
  for await (const raw of records) {
    options.signal?.throwIfAborted();
    // Nearly every record has the names of the one before.
    if (!isSame(raw.names, names)) {
      names = raw.names;
      [inner, index, shape] = [innerColumns(names, layout), unnamedIndex(names), undefined];
    }
    const record = withInner(raw, inner);
    shape ??= shapeOf(record, layout, problems);
    read++;
    if (record.values.every((value, position) => position === index || isEmpty(value))) blank++;
    else if (record.index || index < 0) yield new Fields(record, read, shape);
    else yield new Fields({ ...record, index: { label: record.values[index], isNamed: false } }, read, shape);
    await pace();
  }
  if (blank > 0) options.onNotice?.(`${file}: left out ${blank} of ${read} rows, for being empty.`);
  if (read > blank) return;
  problems.throwIfAny();
  throw problems.fatal(undefined, `the ${layout.what} has no records. Add some, or name another file.`);
}

function isSame(a: readonly string[], b: readonly string[]): boolean {
  return a.length === b.length && a.every((name, position) => name === b[position]);
}

function withInner(record: RawRecord, inner: ReturnType<typeof innerColumns>): RawRecord {
  if (inner.length === 0) return record;
  const { names, values, tabular } = record;
  const added = inner.map(({ position, key }): unknown => Reflect.get(asObject(values[position], tabular) ?? {}, key));
  // A table's row may stop short of its cells.
  const own = names.map((_, position) => values[position]);
  return { ...record, names: [...names, ...inner.map(({ name }) => name)], values: [...own, ...added] };
}

function shapeOf({ names, values }: RawRecord, layout: Layout, problems: Problems): Shape {
  const located = locate(names, layout);
  layout.onNames?.(names, located);
  let isTold = false;
  function explain(): string {
    if (isTold) return ' (found the same).';
    isTold = true;
    const remedy = layout.advise?.(names, [values]) ?? 'Add it, or rename the field that holds it.';
    return ` (found ${listNames(names)}). ${remedy}`;
  }
  return { ...located, problems, explain };
}
