/** From a row of LanceDB, Chroma or Qdrant to an entry, whether a user, LangChain or LlamaIndex laid it out. */

import { hasImageExtension, imagesIn } from '../../data/image-cell.js';
import { imageFormat, SIGNATURE_BYTES } from '../../image/format.js';
import { parseJson } from '../../remote/request.js';
import { type Columns, IMAGE_COLUMNS, TEXT_COLUMNS } from './columns.js';

/** A row's values by name. Those of `metadata` count as its own. */
export type Fields = Readonly<Record<string, unknown>>;

export interface Content {
  readonly text: string;
  /** Its path or URL, or the file that the row holds. */
  readonly image: string | Uint8Array | undefined;
}

const METADATA = 'metadata';
/** LlamaIndex keeps the whole node here, as JSON. */
const NODE = '_node_content';
const TEXTS = [...TEXT_COLUMNS, 'page_content'];
const IMAGES = [...IMAGE_COLUMNS, 'image_bytes', 'image_uri', 'image_url'];
/** These name any source, so they count only where they end as an image does. */
const SOURCES = ['uri', 'file_path', 'path', 'source'];

export function isRecord(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !ArrayBuffer.isView(value);
}

/** The keys that lead to a name, which may have dots between them, or within one. */
function pathIn(fields: unknown, name: string): string[] | undefined {
  if (!isRecord(fields)) return undefined;
  if (Object.hasOwn(fields, name)) return [name];
  const holder = Object.keys(fields).find((key) => name.startsWith(`${key}.`) && isRecord(fields[key]));
  const rest = holder === undefined ? undefined : pathIn(fields[holder], name.slice(holder.length + 1));
  return holder !== undefined && rest ? [holder, ...rest] : undefined;
}

/** Where one of these rows has the field. */
export function findPath(rows: readonly Fields[], name: string): string[] | undefined {
  return [name, `${METADATA}.${name}`].flatMap((each) => rows.map((row) => pathIn(row, each))).find(Boolean);
}

/** The same, or else where rows like these would have it. */
export function likelyPath(rows: readonly Fields[], name: string): string[] {
  const nested = name.startsWith(`${METADATA}.`) ? name.slice(METADATA.length + 1) : name;
  return findPath(rows, name) ?? (rows.some((row) => METADATA in row) ? [METADATA, nested] : name.split('.'));
}

function valueIn(fields: Fields, name: string): unknown {
  return findPath([fields], name)?.reduce((value: unknown, key) => (value as Fields)[key], fields);
}

function nodeOf(fields: Fields): Fields | undefined {
  const json = valueIn(fields, NODE);
  const node = typeof json === 'string' ? parseJson(json) : undefined;
  return isRecord(node) ? node : undefined;
}

/** What a flag names: a field, or else a key of LlamaIndex's node. `undefined` if the row has neither. */
export function fieldOf(fields: Fields, name: string): unknown {
  const value = valueIn(fields, name);
  return value === undefined ? valueIn(nodeOf(fields) ?? {}, name) : value;
}

/** Empty for what is no text, number or boolean. */
export function textOf(value: unknown): string {
  return ['string', 'number', 'bigint', 'boolean'].includes(typeof value) ? String(value) : '';
}

/** For a message. */
export function namesIn(fields: Fields): string[] {
  return Object.entries(fields).flatMap(([name, value]) =>
    isRecord(value) ? Object.keys(value).map((key) => `${name}.${key}`) : name,
  );
}

/** Whether a column of bytes is worth reading. */
export function mayHoldImage(column: string, { imageColumn }: Columns): boolean {
  return imageColumn === undefined ? IMAGES.includes(column.toLowerCase()) : column === imageColumn;
}

/** A path, a URL, or an image's bytes. A row has one vector, so a list of images is not taken for what it embeds. */
function imageIn(value: unknown): Content['image'] {
  const isSingle = typeof value === 'string' || (typeof value === 'object' && !Array.isArray(value));
  const [image, ...others] = (isSingle && imagesIn(value)) || [];
  const source = others.length === 0 ? image?.source : undefined;
  return typeof source === 'object' && !imageFormat(Buffer.from(source.subarray(0, SIGNATURE_BYTES)))
    ? undefined
    : source;
}

const isBytes = (image: Content['image']): boolean => typeof image === 'object';

/** The values that have one of the names, in the names' order. */
function usual(holders: readonly unknown[], names: readonly string[]): unknown[] {
  const entries = holders.filter(isRecord).flatMap((holder) => Object.entries(holder));
  const lowered = entries.map(([key, value]) => [key.toLowerCase(), value] as const);
  return names.flatMap((name) => lowered.filter(([key]) => key === name).map(([, value]) => value));
}

const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';

/** As Python's `str` writes what JSON holds. */
function pythonText(value: unknown, inner = false): string {
  if (typeof value === 'string') return inner ? `'${value}'` : value;
  if (Array.isArray(value)) return `[${value.map((item) => pythonText(item, true)).join(', ')}]`;
  if (!isRecord(value))
    return value === null ? 'None' : value === true ? 'True' : value === false ? 'False' : `${value}`;
  const pairs = Object.entries(value).map(([key, item]) => `'${key}': ${pythonText(item, true)}`);
  return `{${pairs.join(', ')}}`;
}

/** What LlamaIndex embeds of a node: by default, a line for each key of its metadata, and then its text. */
function withMetadata(node: Fields, content: string): string {
  const { metadata, excluded_embed_metadata_keys: excluded, metadata_template: line, text_template: whole } = node;
  if (!isRecord(metadata) || !isText(line) || !isText(whole)) return content;
  const fill = (template: string, values: Readonly<Record<string, string>>): string =>
    template.replace(/\{(\w+)\}/g, (field, name: string) => values[name] ?? field);
  const lines = Object.entries(metadata)
    .filter(([key]) => !(Array.isArray(excluded) && excluded.includes(key)))
    .map(([key, value]) => fill(line, { key, value: pythonText(value) }));
  // Older versions misspell it.
  const heading = lines.join(textOf(node.metadata_separator ?? node.metadata_seperator)).trim();
  return heading === '' ? content : fill(whole, { content, metadata_str: heading }).trim();
}

/** Each row is read by itself, since those of one collection need not be alike. */
export function contentOf(fields: Fields, { textColumn, imageColumn }: Columns): Content {
  const node = nodeOf(fields);
  const holders = [fields, fields[METADATA]];
  const named = (column: string): unknown[] => (column === 'none' ? [] : [fieldOf(fields, column)]);

  // A node's metadata is not its text, whatever a key is called, and Qdrant's payload mixes the two.
  const ownTexts = node
    ? [node.text, valueIn(node, 'text_resource.text'), fields.text, fields.document]
    : [...usual([fields], TEXTS), ...usual([fields[METADATA]], TEXTS)];
  const written = (textColumn === undefined ? ownTexts : named(textColumn).map(textOf)).find(isText) ?? '';
  // LangChain keeps an image in the place of the text.
  const inText = /^\S{32}/.test(written) && isBytes(imageIn(written));
  const text = inText ? '' : written;

  const ownImages = node
    ? [...usual([node], IMAGES), ...usual([node.image_resource], ['data', 'path', 'url'])]
    : [...usual(holders, IMAGES), ...usual(holders, SOURCES).filter((path) => hasImageExtension(textOf(path)))];
  const images = (imageColumn === undefined ? [inText ? written : null, ...ownImages] : named(imageColumn)).map(
    imageIn,
  );
  const image = images.find(isBytes) ?? images.find(Boolean);
  return { text: node && textColumn === undefined && !image && text ? withMetadata(node, text) : text, image };
}
