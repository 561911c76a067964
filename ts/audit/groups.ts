/** `--group-by`: entries that share a field's value stand for one thing, so that swapping them is no harm. */

import { createHash } from 'node:crypto';
import { InputError } from '../base/errors.js';
import { firstFew } from '../base/wording.js';
import type { Entry } from '../data/corpus.js';
import { LONGEST_FIELD, MOST_FIELDS, type OtherFields } from '../data/fields.js';
import { plainName } from '../data/layout.js';
import { quoted } from '../data/problems.js';
import { PARENT_FIELD } from '../data/products.js';
import type { Query } from '../data/queries.js';

export interface Grouping {
  /** Of which entries go together. The queries' own values are not in it: they show in their `gold`, once labelled. */
  readonly digest: string;
  /** A key to compare. An entry without the field, or an unknown id, is a group of its own. */
  groupOf(id: string): string;
  /** Those ids, then the other entries of their groups. */
  widen(ids: readonly string[]): string[];
  /** Widens each `gold`, and adds the group that a query's own field names. */
  label<Q extends Query>(queries: readonly Q[]): Q[];
}

interface Holder {
  readonly fields?: OtherFields;
}

const LISTED = 12;

function namesIn(records: readonly Holder[]): string[] {
  const names = new Set<string>();
  for (const { fields } of records) for (const name in fields) names.add(name);
  return [...names];
}

/** The spellings of `field` among `names`. Failing those, `product` finds `metadata.product`, and the reverse. */
function spellingsOf(field: string, names: readonly string[]): string[] {
  const last = (name: string): string => name.slice(name.indexOf('.') + 1);
  for (const wanted of [field, last(field)].map(plainName).filter(Boolean)) {
    const whole = names.filter((name) => plainName(name) === wanted);
    if (whole.length > 0) return whole.sort((a, b) => Number(b === field) - Number(a === field));
  }
  const inner = names.filter((name) => name.includes('.') && plainName(last(name)) === plainName(field));
  if (new Set(inner.map(plainName)).size <= 1) return inner;
  throw new InputError(
    `--group-by: ${quoted(field)} could be ${firstFew(inner.map(quoted), LISTED)}. Name one in full.`,
  );
}

function columnOf(field: string, records: readonly Holder[]): (string | undefined)[] {
  const names = namesIn(records);
  const spellings = spellingsOf(field, names);
  // As Hugging Face's imagefolder has it, an image's label is the name of its own folder.
  if (spellings.length === 0 && field === 'label' && names.includes('folder')) {
    return columnOf('folder', records).map((folder) => folder?.slice(folder.lastIndexOf('/') + 1));
  }
  const values = records.map(({ fields = {} }) => {
    const name = spellings.find((spelling) => Object.hasOwn(fields, spelling));
    // macOS spells an accent in a folder's name otherwise than a file's text does.
    return name === undefined ? undefined : fields[name]?.normalize();
  });
  // pandas writes 12 as 12.0 throughout a column that has a gap.
  const floats = values.every((value) => value === undefined || /^\d+\.0+$/.test(value));
  return floats ? values.map((value) => value?.slice(0, value.indexOf('.'))) : values;
}

function noSuchField(field: string, entries: readonly Entry[]): InputError {
  const names = namesIn(entries).map(quoted);
  const cause = `--group-by: no entry has a field ${quoted(field)}`;
  if (names.length > 0) {
    const limits = `An entry keeps its first ${MOST_FIELDS} fields of up to ${LONGEST_FIELD} characters, and no lists.`;
    return new InputError(`${cause} (found ${firstFew(names, LISTED)}). Name one of those. ${limits}`);
  }
  return new InputError(
    `${cause}, or any beside its id, text and image. Add it to the corpus, or put each thing's photos in a subfolder. An index made by an earlier release holds no fields, and must be made again with "ragproof index".`,
  );
}

export function groupingOf(field: string, entries: readonly Entry[]): Grouping {
  const column = columnOf(field, entries);
  const values = new Map<string, string>();
  const members = new Map<string, string[]>();
  if (column.every((value) => value === undefined)) throw noSuchField(field, entries);
  for (const [row, { id, fields }] of entries.entries()) {
    // A product's images stay together where it lacks the field. No field's value starts with a space.
    const parent = fields?.[PARENT_FIELD];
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
    const own = columnOf(field, queries);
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

  return {
    digest: hash.digest('hex'),
    groupOf: (id) => (values.has(id) ? `group:${values.get(id)}` : `entry:${id}`),
    widen: (ids) => widen(ids),
    label,
  };
}
