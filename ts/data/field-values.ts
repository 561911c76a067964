/** The values of one of the records' other fields, however its name is spelled. */

import { InputError } from '../base/errors.js';
import { firstFew } from '../base/wording.js';
import { LONGEST_FIELD, MOST_FIELDS, type OtherFields } from './fields.js';
import { plainName } from './layout.js';
import { quoted } from './problems.js';

interface Holder {
  readonly fields?: OtherFields | undefined;
}

export const LISTED = 12;

function namesIn(records: readonly Holder[]): string[] {
  const names = new Set<string>();
  for (const { fields } of records) for (const name in fields) names.add(name);
  return [...names];
}

/** The spellings of `field` among `names`. Failing those, `product` finds `metadata.product`, and the reverse. */
function spellingsOf(flag: string, field: string, names: readonly string[]): string[] {
  const last = (name: string): string => name.slice(name.indexOf('.') + 1);
  for (const wanted of [field, last(field)].map(plainName).filter(Boolean)) {
    const whole = names.filter((name) => plainName(name) === wanted);
    if (whole.length > 0) return whole.sort((a, b) => Number(b === field) - Number(a === field));
  }
  const inner = names.filter((name) => name.includes('.') && plainName(last(name)) === plainName(field));
  if (new Set(inner.map(plainName)).size <= 1) return inner;
  throw new InputError(`${flag}: ${quoted(field)} could be ${firstFew(inner.map(quoted), LISTED)}. Name one in full.`);
}

/** Each record's value of the field that `flag` names. */
export function columnOf(flag: string, field: string, records: readonly Holder[]): (string | undefined)[] {
  const names = namesIn(records);
  const spellings = spellingsOf(flag, field, names);
  // As Hugging Face's imagefolder has it, an image's label is the name of its own folder.
  if (spellings.length === 0 && field === 'label' && names.includes('folder')) {
    return columnOf(flag, 'folder', records).map((folder) => folder?.slice(folder.lastIndexOf('/') + 1));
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

function noSuchField(flag: string, field: string, entries: readonly Holder[]): InputError {
  const names = namesIn(entries).map(quoted);
  const cause = `${flag}: no entry has a field ${quoted(field)}`;
  if (names.length > 0) {
    const limits = `An entry keeps its first ${MOST_FIELDS} fields of up to ${LONGEST_FIELD} characters, and no lists.`;
    return new InputError(`${cause} (found ${firstFew(names, LISTED)}). Name one of those. ${limits}`);
  }
  return new InputError(
    `${cause}, or any beside its id, text and image. Add it to the corpus, or put each thing's photos in a subfolder. An index made by an earlier release holds no fields, and must be made again with "ragproof index".`,
  );
}

/** The same, for a field that some entry must have. */
export function requiredColumn(flag: string, field: string, entries: readonly Holder[]): (string | undefined)[] {
  const column = columnOf(flag, field, entries);
  if (column.every((value) => value === undefined)) throw noSuchField(flag, field, entries);
  return column;
}
