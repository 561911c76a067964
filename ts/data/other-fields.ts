/** The fields of a record that no layout names, such as a product or a category. */
import { asText, type Fields } from './fields.js';
import { parseListCell } from './list-cell.js';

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
    if (Math.max(name.length, text.length) <= LONGEST_FIELD) kept.set(name, text);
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
  return typeof parsed === 'object' && parsed !== null && !Array.isArray(parsed) ? parsed : undefined;
}

/** An entry or a query as it is digested: its other fields change no embedding, and older runs had none. */
export function withoutFields<T extends { readonly fields?: OtherFields }>(record: T): Omit<T, 'fields'> {
  const { fields: _, ...rest } = record;
  return rest;
}
