/** `--where`: which of a store's entries are the corpus. */
import { badArgument, InputError } from '../../base/errors.js';
import { quoted } from '../../data/problems.js';

/** Values by field, or `FIELD=VALUE` texts. An entry must match them all. */
export type Where = Readonly<Record<string, string | number | boolean>> | string | readonly string[];

/** The value that each field must have. It has at least one field. */
export type StoreFilter = Readonly<Record<string, string>>;

function pairOf(text: unknown): [string, string] {
  const sign = typeof text === 'string' ? text.indexOf('=') : -1;
  if (typeof text !== 'string' || sign < 1) throw badArgument('--where', 'FIELD=VALUE', text);
  return [text.slice(0, sign), text.slice(sign + 1)];
}

function pairsOf(where: Where): [string, string][] {
  if (typeof where === 'string' || Array.isArray(where)) return [where].flat().map(pairOf);
  // A Map has no entries of its own, and would pass for no filter.
  if (Object.prototype.toString.call(where) !== '[object Object]')
    throw badArgument('where', 'an object of values by field, or FIELD=VALUE', where);
  return Object.entries(where).map(([field, value]) => {
    if (['string', 'number', 'boolean'].includes(typeof value)) return [field, String(value)];
    throw badArgument(`where.${field}`, 'a text, a number or a boolean', value);
  });
}

/** The same filter, in whatever form and order it was given. */
export function filterOf(where: Where | undefined): StoreFilter | undefined {
  const values = new Map<string, string>();
  for (const [field, value] of where === undefined ? [] : pairsOf(where)) {
    const earlier = values.get(field) ?? value;
    if (earlier !== value) {
      throw new InputError(
        `--where: no entry's ${quoted(field)} is both ${quoted(earlier)} and ${quoted(value)}. Give each field one value.`,
      );
    }
    values.set(field, value);
  }
  return values.size > 0 ? Object.fromEntries([...values].sort(([a], [b]) => (a < b ? -1 : 1))) : undefined;
}

/** Whole, since a run is pinned to it. */
export function filterText(filter: StoreFilter): string {
  const shown = (field: string): string => (/^[\w.-]+$/.test(field) ? field : JSON.stringify(field));
  return Object.entries(filter)
    .map(([field, value]) => `${shown(field)}=${JSON.stringify(value)}`)
    .join(' and ');
}
