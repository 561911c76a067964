/** `--group-by`: entries that share a field's value stand for one thing, so that swapping them is a lesser harm. */

import { createHash } from 'node:crypto';
import { InputError } from '../base/errors.js';
import { firstFew } from '../base/wording.js';
import type { Entry } from '../data/corpus.js';
import { columnOf, LISTED, requiredColumn } from '../data/field-values.js';
import { quoted } from '../data/problems.js';
import { PARENT_FIELD } from '../data/products.js';
import type { Query } from '../data/queries.js';

export interface Grouping {
  /** Of which entries go together. The queries' own values are not in it: they show in their `gold`, once labelled. */
  readonly digest: string;
  /** A key to compare. An entry without the field, or an unknown id, is a group of its own. */
  groupOf(id: string): string;
  /** The field's value, if the entry has one. */
  nameOf(id: string): string | undefined;
  /**
   * Tells a query's very entry from the others of its group. That is one of its own `gold`, or else of `found`, the
   * right entries that its clean image retrieved. Any image of a product is that product. Absent where groups are only products.
   */
  readonly exactFor: ((queryId: string, found: readonly string[]) => (id: string) => boolean) | undefined;
  /** Those ids, then the other entries of their groups. */
  widen(ids: readonly string[]): string[];
  /** Widens each `gold`, and adds the group that a query's own field names. */
  label<Q extends Query>(queries: readonly Q[]): Q[];
}

/** `queries` are as they were before `label`. */
export function groupingOf(field: string, entries: readonly Entry[], queries: readonly Query[] = []): Grouping {
  const column = requiredColumn('--group-by', field, entries);
  const values = new Map<string, string>();
  const products = new Map<string, string>();
  const members = new Map<string, string[]>();
  for (const [row, { id, fields }] of entries.entries()) {
    // A product's images stay together where it lacks the field. No field's value starts with a space.
    const parent = fields?.[PARENT_FIELD];
    if (parent) products.set(id, parent);
    const value = column[row] ?? (parent && ` ${parent}`);
    if (value === undefined) continue;
    values.set(id, value);
    if (!members.get(value)?.push(id)) members.set(value, [id]);
  }
  const hash = createHash('sha256');
  for (const ids of members.values()) hash.update(JSON.stringify(ids));

  function widen(ids: readonly string[], own?: string): string[] {
    const groups = new Set([...ids.map((id) => values.get(id)), own]);
    const others = [...groups].flatMap((value) => (value === undefined ? [] : (members.get(value) ?? [])));
    return [...new Set([...ids, ...others])];
  }

  function label<Q extends Query>(queries: readonly Q[]): Q[] {
    const own = columnOf('--group-by', field, queries);
    const strangers = new Map<string, string>();
    for (const [row, { place }] of queries.entries()) {
      const value = own[row];
      if (value === undefined || members.has(value) || strangers.has(value)) continue;
      strangers.set(value, `${quoted(value)} (${place})`);
    }
    if (strangers.size > 0) {
      const known = [...members.keys()].slice(0, 3).map(quoted).join(', ');
      throw new InputError(
        `--group-by: no entry's ${quoted(field)} is ${firstFew([...strangers.values()], LISTED)}. Spell each as the corpus does, as in ${known}, or remove those queries.`,
      );
    }
    return queries.map((query, row) => ({ ...query, gold: widen(query.gold, own[row]) }));
  }

  const golds = new Map(queries.map(({ id, gold }) => [id, gold]));
  function exactFor(queryId: string, found: readonly string[]): (id: string) => boolean {
    const productOf = (id: string): string => products.get(id) ?? id;
    const gold = golds.get(queryId) ?? [];
    const exact = new Set((gold.length > 0 ? gold : found).map(productOf));
    return (id) => exact.has(productOf(id));
  }

  return {
    nameOf: (id) => values.get(id)?.trim(),
    exactFor: field === PARENT_FIELD ? undefined : exactFor,
    digest: hash.digest('hex'),
    groupOf: (id) => (values.has(id) ? `group:${values.get(id)}` : `entry:${id}`),
    widen: (ids) => widen(ids),
    label,
  };
}
