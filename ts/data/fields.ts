import type { RawRecord } from './layout.js';
import { isOtherList, looksLikeList, parseListCell } from './list-cell.js';
import { type Problems, quoted } from './problems.js';

/** Typed access to one record. A fault is noted, and the value then reads as empty. */
export class Fields {
  readonly #record: RawRecord;
  readonly #positions: ReadonlyMap<string, readonly number[]>;
  readonly #problems: Problems;

  constructor(record: RawRecord, positions: ReadonlyMap<string, readonly number[]>, problems: Problems) {
    this.#record = record;
    this.#positions = positions;
    this.#problems = problems;
  }

  get line(): number {
    return this.#record.line;
  }

  get tabular(): boolean {
    return this.#record.tabular;
  }

  get place(): string {
    return this.#problems.place(this.line);
  }

  /** Another record's place, as in "on line 2". */
  mention(line: number): string {
    return this.#problems.naming.mention(line);
  }

  has(field: string): boolean {
    return this.#positions.has(field);
  }

  /** The name that a field goes by in this record, or '' if it is absent. */
  nameOf(field: string): string {
    return this.#record.names[this.#positions.get(field)?.[0] ?? -1] ?? '';
  }

  /** The names and values that stand for no field, or for one of the fields in `also`. */
  others(also: readonly string[] = []): [string, unknown][] {
    const { names, values } = this.#record;
    const used = new Set<number>();
    for (const [field, positions] of this.#positions)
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
    this.#problems.add(this.line, message);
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

  complainAbsent(field: string): void {
    const found = this.#record.names.slice(0, 8).map(quoted).join(', ') || 'none';
    this.complain(`no "${field}" field (found ${found}). Add it, or rename the field that holds it.`);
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
    return (this.#positions.get(field) ?? []).map((position) => this.#record.values[position]);
  }

  /** `undefined` after a complaint. */
  #single(field: string): string | undefined {
    const texts = this.#values(field).map(asText);
    const distinct = new Set(texts.filter((text) => text !== ''));
    if (distinct.has(undefined)) this.complain(`"${field}" is a list or an object. Give one text or number.`);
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
