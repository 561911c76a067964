/** What a Parquet file's footer tells: which columns to decode, and whether that is safe. */
import { type ColumnMetaData, type FileMetaData, parquetSchema, type SchemaTree } from 'hyparquet';
import { sum } from '../../base/arrays.js';
import { limits } from '../../base/limits.js';
import { mostUnpacked, tooDeep, tooLong, tooPacked } from '../bounds.js';
import { type Layout, locateFields, missingColumns } from '../layout.js';
import { MissingColumnError, type Problems, quoted } from '../problems.js';

export interface Plan {
  /** Of all the columns. */
  readonly names: readonly string[];
  /** Those to decode. */
  readonly columns: readonly string[];
  /** Those that are not decoded, and hold images. */
  readonly stored: readonly string[];
  /** The one that should hold the images' paths. */
  readonly image: string | undefined;
  /** No honest page is larger. */
  readonly pageBytes: number;
  /** Several times what the largest row group needs, decoded. */
  readonly heapBytes: number;
  /** Tens of times what it takes. */
  readonly seconds: number;
}

export const UNPACK = 'Export it as JSON Lines';

export function picturesInside(column: string): string {
  return `the column ${quoted(column)} holds the images themselves. Save them as files, and put their paths in it, as docs/inputs.md shows.`;
}

function depthOf({ children, element }: SchemaTree): number {
  // A list or a map is two levels of the schema.
  const own = children.length === 0 || ['LIST', 'MAP'].includes(element.converted_type ?? '') ? 0 : 1;
  return own + children.reduce((most, child) => Math.max(most, depthOf(child)), 0);
}

function isStoredImage({ children }: SchemaTree): boolean {
  return children.some(
    (child) => (child.element.name === 'bytes' && child.element.type === 'BYTE_ARRAY') || isStoredImage(child),
  );
}

function holdsText({ element, children }: SchemaTree): boolean {
  return element.type === 'BYTE_ARRAY' || children.some(holdsText);
}

/** Images and embeddings may be most of the file. A list of texts is decoded, since they may be images' paths. */
function isBulk(column: SchemaTree): boolean {
  const isList = column.element.converted_type === 'LIST' || column.element.repetition_type === 'REPEATED';
  return isStoredImage(column) || (isList && !holdsText(column));
}

/** As Hugging Face's datasets store an image: `bytes`, which is null if `path` names a file. */
function holdsPictures({ path_in_schema: path, statistics, num_values }: ColumnMetaData, image: string): boolean {
  return path[0] === image && path[1] === 'bytes' && (statistics?.null_count ?? num_values) < num_values;
}

export function planParquet(metadata: FileMetaData, size: number, layout: Layout, problems: Problems): Plan {
  const schema = parquetSchema(metadata);
  if (depthOf(schema) > limits().maxNesting) throw problems.fatal(undefined, tooDeep());
  const names = schema.children.map(({ element }) => element.name);
  const missing = missingColumns(names, layout);
  if (missing) throw problems.fatal(undefined, `${missing}. Add or rename it.`, MissingColumnError);
  const fields = locateFields(names, layout);
  const wanted = new Set([...fields.values()].flat());
  const columns = schema.children.flatMap((column, position) =>
    wanted.has(position) || !isBulk(column) ? [column.element.name] : [],
  );
  const stored = schema.children.filter(isStoredImage).map(({ element }) => element.name);
  const image = names[fields.get('image')?.[0] ?? -1];

  let [rowsBefore, unpacked, pageBytes, heapBytes] = [0, 0, 0, 0];
  for (const group of metadata.row_groups) {
    const rows = Number(group.num_rows);
    const all = group.columns.flatMap(({ meta_data }) => meta_data ?? []);
    const chunks = all.filter(({ path_in_schema: [name = ''] }) => columns.includes(name));
    if (!(rows >= 0) || chunks.some(({ num_values }) => num_values < rows)) throw new Error('the row counts disagree');
    if (image !== undefined && chunks.some((chunk) => holdsPictures(chunk, image))) {
      throw problems.fatal(undefined, picturesInside(image));
    }
    const bytes = sum(chunks.map((chunk) => Number(chunk.total_uncompressed_size)));
    const values = sum(chunks.map((chunk) => Number(chunk.num_values)));
    // Twice, and a page's header apiece, since the encodings add to what the rows hold.
    if (bytes > 2 * rows * limits().maxLineBytes + 8 * values + 4096 * chunks.length) {
      throw problems.fatal(rowsBefore + 1, tooLong(rows > 1 ? `one of the ${rows} rows from here` : 'the row'));
    }
    rowsBefore += rows;
    unpacked += bytes + values;
    pageBytes = Math.max(pageBytes, bytes);
    heapBytes = Math.max(heapBytes, 4 * bytes + 256 * values);
  }
  if (rowsBefore !== Number(metadata.num_rows)) throw new Error('the row counts disagree');
  if (!(unpacked <= mostUnpacked(size))) throw problems.fatal(undefined, tooPacked(UNPACK));
  return { names, columns, stored, image, pageBytes, heapBytes: 2 ** 27 + heapBytes, seconds: 5 + heapBytes / 2 ** 22 };
}
