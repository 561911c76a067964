/** The values of a record: its named fields, its id, and the fields that no layout names. */
import { type ImageRef, imagesIn, withoutSecrets } from './image-cell.js';
import { type FrameIndex, type Located, positionsOf, type RawRecord } from './layout.js';
import { isOtherList, looksLikeList, parseListCell } from './list-cell.js';
import { type Problems, quoted } from './problems.js';

/** What the records of a file that have the same names share. */
export interface Shape extends Located {
  readonly problems: Problems;
  /** How a complaint of an absent field ends: the first time, with the names and the remedy. */
  explain(): string;
}

/** Typed access to one record. A fault is noted, and the value then reads as empty. */
export class Fields {
  readonly #record: RawRecord;
  readonly #shape: Shape;

  /** `row` is its number among the records, from 1. */
  constructor(
    record: RawRecord,
    readonly row: number,
    shape: Shape,
  ) {
    this.#record = record;
    this.#shape = shape;
  }

  /** To keep for a later complaint. The values may be whole images. */
  withoutValues(): Fields {
    return new Fields({ ...this.#record, values: [] }, this.row, this.#shape);
  }

  /** The shop whose export this is a row of. */
  get shop(): string | undefined {
    return this.#shape.preset?.name;
  }

  get index(): FrameIndex | undefined {
    return this.#record.index;
  }

  /** Whether a mapping decided the field, even if that left it unread. */
  isMapped(field: string): boolean {
    return this.#shape.mapped.has(field);
  }

  /** The text in a column, by its own name. */
  column(name: string): string {
    return asText(this.#record.values[positionsOf(name, this.#record.names)[0] ?? -1]) ?? '';
  }

  /** The different texts in a field's columns. */
  parts(field: string): string[] {
    return [...new Set(this.#values(field).map((value) => asText(value) ?? ''))];
  }

  /** The images that a field names or holds. */
  images(field: string): ImageRef[] {
    const found = this.#values(field).map((value) => imagesIn(value));
    if (found.includes(undefined)) this.complain(`"${field}" holds nested data. Give a path, a URL or a list of them.`);
    return found.flatMap((images) => images ?? []);
  }

  get line(): number {
    return this.#record.line;
  }

  get tabular(): boolean {
    return this.#record.tabular;
  }

  get place(): string {
    return this.#shape.problems.place(this.line);
  }

  /** Another record's place, as in "on line 2". */
  mention(line: number): string {
    return this.#shape.problems.naming.mention(line);
  }

  has(field: string): boolean {
    return this.#shape.positions.has(field);
  }

  /** The name that a field goes by in this record, or '' if it is absent. */
  nameOf(field: string): string {
    return this.#record.names[this.#shape.positions.get(field)?.[0] ?? -1] ?? '';
  }

  /** The names and values that stand for no field, or for one of the fields in `also`. */
  others(also: readonly string[] = []): [string, unknown][] {
    const { names, values } = this.#record;
    const used = new Set<number>();
    for (const [field, positions] of this.#shape.positions)
      if (!also.includes(field)) for (const at of positions) used.add(at);
    if (used.size === names.length) return [];
    return names.flatMap((name, position) => (used.has(position) ? [] : [[name, values[position]]]));
  }

  /** Whether the record has one of these fields, and all are empty. A row that stops short of its cells is not so. */
  isEmptyIn(fields: readonly string[]): boolean {
    const values = fields.flatMap((field) => this.#values(field));
    return values.some((value) => value !== undefined) && values.every(isEmpty);
  }

  complain(message: string): void {
    this.#shape.problems.add(this.line, message);
  }

  /** '' when the field is absent or empty. */
  optional(field: string): string {
    return this.#single(field) ?? '';
  }

  /** The same, for a field that may hold other things: a list or an object reads as empty, and is no fault. */
  plain(field: string): string {
    return asText(this.#values(field)[0]) ?? '';
  }

  required(field: string): string {
    const text = this.#single(field);
    if (text === '' && this.has(field)) this.complain(`"${field}" is empty. Fill it in, or remove the record.`);
    else if (text === '') this.complainAbsent(field);
    return text ?? '';
  }

  /** One of the `fields` would do. */
  complainAbsent(...fields: string[]): void {
    this.complain(`no ${fields.map(quoted).join(' or ')} field${this.#shape.explain()}`);
  }

  /** One value or several. In a table, `separator` parts the items of a cell that is not a printed list. */
  items(field: string, separator?: string): unknown[] {
    return this.#values(field).flatMap((value) =>
      typeof value === 'string' ? this.#split(field, value.trim(), separator) : value,
    );
  }

  /** The items as text, empty ones included. */
  texts(field: string, separator?: string): string[] {
    const texts = this.items(field, separator).flatMap(unwrap).map(asText);
    if (texts.includes(undefined)) this.complain(`"${field}" holds nested data. Give text, or a list of texts.`);
    return texts.filter((text) => text !== undefined);
  }

  /** The items as text, without the empty ones. */
  list(field: string, separator?: string): string[] {
    return this.texts(field, separator).filter((text) => text !== '');
  }

  #split(field: string, cell: string, separator: string | undefined): unknown {
    // JSON has lists of its own, but a table that was saved as JSON keeps its printed ones, with their quotes.
    const listed = looksLikeList(cell) && (this.tabular || /['"(]/.test(cell));
    const items = listed ? parseListCell(cell) : undefined;
    // An object that wraps no answer is itself the text.
    if (items !== undefined)
      return typeof items === 'object' && !Array.isArray(items) && unwrap(items) === items ? cell : items;
    if (!this.tabular || separator === undefined) return cell;
    // Taken whole, such a cell would be one item that nothing ever matches.
    if (!cell.includes(separator) && isOtherList(cell)) {
      this.complain(
        `"${field}" is ${quoted(cell)}, which cannot be read as a list. Write it as a JSON array, or part its items with "${separator}".`,
      );
    }
    return cell.split(separator);
  }

  #values(field: string): unknown[] {
    return (this.#shape.positions.get(field) ?? []).map((position) => this.#record.values[position]);
  }

  /** `undefined` after a complaint. */
  #single(field: string): string | undefined {
    const texts = this.#values(field).map(asText);
    const distinct = new Set(texts.filter((text) => text !== ''));
    if (distinct.has(undefined)) this.complain(`"${field}" is a list or an object. Give one text or number.`);
    else if (this.isMapped(field)) return [...distinct].join(field === 'id' ? '/' : ' ');
    else if (distinct.size > 1) this.complain(`"${field}" is given twice, with different values. Keep one.`);
    else return [...distinct][0] ?? '';
    return undefined;
  }
}

/** `undefined` for a list or an object. */
export function asText(value: unknown): string | undefined {
  if (value === null || value === undefined) return '';
  return typeof value === 'object' ? undefined : String(value).replaceAll('\0', '').replace(/\r\n?/g, '\n').trim();
}

export function isEmpty(value: unknown): boolean {
  if (typeof value === 'string') return !/[^\s\0]/.test(value);
  return value === null || value === undefined || (Array.isArray(value) && value.length === 0);
}

/** VQA and COCO wrap each item, as in `{"answer": "dog", "answer_id": 1}`, and SQuAD a list of them. */
function unwrap(item: unknown): unknown {
  if (typeof item !== 'object' || item === null) return item;
  return Object.entries(item).find(([key]) => ['answer', 'caption', 'text'].includes(key))?.[1] ?? item;
}

/** Whether a record is one of M-BEIR's queries or candidates. Other files may have a "modality" too, as scans do. */
export function isMbeir(record: Fields): boolean {
  return record.has('modality') && ['qid', 'did'].includes(record.nameOf('id'));
}

/** Ids for records that go by their image's path. A second record of `cat.jpg` is `cat.jpg#2`. */
export function pathIds(): (path: string) => string {
  const counts = new Map<string, number>();
  return (written) => {
    const path = written.replaceAll('\\', '/').replace(/^\.\//, '');
    const count = (counts.get(path) ?? 0) + 1;
    counts.set(path, count);
    return count === 1 ? path : `${path}#${count}`;
  };
}

/** One column of ids, which a spreadsheet or pandas may have taken for numbers. */
export class IdColumn {
  readonly #lines = new Map<string, number>();
  readonly #pathId = pathIds();
  #allFloats = true;
  #hasIds = false;
  /** The first record that goes by its row's number. */
  counted: Fields | undefined;
  /** The first record that went by a default. */
  #unnamed: Fields | undefined;

  constructor(private readonly field: string = 'id') {}

  /** The record's own id. In a file that has none, `image` is what its image goes by, if anything. */
  read(record: Fields, image?: string): string {
    const isOwn = image === undefined || record.has(this.field);
    const id = this.note(isOwn ? record.required(this.field) : this.#usual(record, image), record);
    this.#hasIds ||= record.has(this.field);
    if (!isOwn && !record.has('file_name')) this.#unnamed ??= record;
    if (this.#hasIds) {
      this.#unnamed?.complainAbsent(this.field);
      this.#unnamed = undefined;
    }
    return id;
  }

  /** The same, with a complaint if an earlier record had it. */
  unique(record: Fields, image?: string): string {
    const id = this.read(record, image);
    const earlier = this.#lines.get(id);
    if (earlier !== undefined) {
      const remedy = record.isMapped(this.field)
        ? `If that column names the right entry, say so with --query-columns gold=${record.nameOf(this.field)}`
        : 'Change one.';
      record.complain(`id ${quoted(id)} is already used ${record.mention(earlier)}. ${remedy}`);
    } else if (id !== '') this.#lines.set(id, record.line);
    return id;
  }

  /** pandas' index if it was chosen, then the image's path, then that index's count or the row's. */
  #usual(record: Fields, image: string): string {
    const { label, isNamed = false } = (!record.isMapped(this.field) && record.index) || {};
    const index = asText(label) ?? '';
    if (index !== '' && !record.has('file_name') && (isNamed || !/^\d+$/.test(index))) return index;
    if (image !== '') return this.#pathId(image);
    this.counted ??= index === '' ? record : undefined;
    return index || String(record.row);
  }

  note(id: string, record: Fields): string {
    this.#allFloats &&= record.tabular && /^\d+\.0+$/.test(id);
    const [, first, rest = '', exponent] = (record.tabular && /^(\d)(?:\.(\d+))?E\+(\d+)$/i.exec(id)) || [];
    if (first === undefined) return id;
    // "1.01E+02" has all the digits of 101. A double holds 15.
    const places = Number(exponent);
    if (places < 15 && places <= rest.length && Number(rest.slice(places)) === 0) return first + rest.slice(0, places);
    record.complain(
      `id ${quoted(id)} was shortened by a spreadsheet or a float. Format the column as text and export again.`,
    );
    return id;
  }

  /** Once all are noted: "12.0" is 12 if the whole column is so written, as pandas does when it has a gap. */
  restore(id: string): string {
    return this.#allFloats ? id.slice(0, id.indexOf('.')) : id;
  }
}

/** By their names as written. A field one level down is named as in `metadata.product`. */
export type OtherFields = Readonly<Record<string, string>>;

export const MOST_FIELDS = 64;
export const LONGEST_FIELD = 256;

/** To spread into an entry or a query. `also` names the layout's fields to keep as well. */
export function otherFields(record: Fields, also: readonly string[] = []): { fields?: OtherFields } {
  const kept = new Map<string, string>();
  const keep = (name: string, value: unknown): void => {
    const text = asText(value);
    if (!text || kept.size === MOST_FIELDS || kept.has(name)) return;
    if (Math.max(name.length, text.length) <= LONGEST_FIELD)
      kept.set(name, text.replace(/https?:\/\/[^\s,|]+/gi, withoutSecrets));
  };
  const nested: [string, object][] = [];
  for (const [name, value] of record.others(also)) {
    if (name.trim() === '') continue;
    const inner = asObject(value, record.tabular);
    if (inner) nested.push([name.trim(), inner]);
    else keep(name.trim(), value);
  }
  for (const [name, inner] of nested) {
    for (const [key, value] of Object.entries(inner)) keep(`${name}.${key}`, value);
  }
  return kept.size > 0 ? { fields: Object.fromEntries(kept) } : {};
}

/** A vector store's export to a table has its metadata in one cell, as JSON or as Python prints it. */
export function asObject(value: unknown, tabular: boolean): object | undefined {
  const parsed = tabular && typeof value === 'string' && /^\s*\{/.test(value) ? parseListCell(value) : value;
  return typeof parsed === 'object' && parsed !== null && !Array.isArray(parsed) && !(parsed instanceof Uint8Array)
    ? parsed
    : undefined;
}

/** An entry or a query as it is digested: its other fields change no embedding. */
export function withoutFields<T extends { readonly fields?: OtherFields }>(record: T): Omit<T, 'fields'> {
  const { fields: _, ...rest } = record;
  return rest;
}
