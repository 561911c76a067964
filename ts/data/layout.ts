/** What one kind of file holds, and which of a file's columns stand for its fields. */
import { firstFew } from '../base/wording.js';
import { quoted } from './problems.js';

/** A field that is read from a named column, or from several, as in `text=Title+Description`. */
export interface Mapping {
  readonly field: string;
  /** As it was typed. Empty if the field is not to be read at all. */
  readonly columns: string;
  /** It does not apply to a column that an earlier mapping has taken. */
  readonly yields?: boolean;
}

/** A tool's export, which is known by its columns. */
export interface Preset {
  readonly name: string;
  readonly signature: readonly string[];
  readonly mappings: readonly Mapping[];
}

export interface Layout {
  /** What the file is, as in "corpus". */
  readonly what: string;
  /** Each field, and the other names that it goes by, best first. */
  readonly fields: Readonly<Record<string, readonly string[]>>;
  /** Fields that a table must have a column for. One of each group will do. */
  readonly required: readonly (readonly string[])[];
  /** For a required field: others that a table may have in its place, and that a message does not ask for. */
  readonly substitutes?: Readonly<Record<string, readonly string[]>>;
  /** Keys under which a JSON object may hold the records, best first. */
  readonly containers: readonly string[];
  /** Keys of such an object that count as fields of every record in it. */
  readonly inherited?: readonly string[];
  /** If a folder can stand for the file: the field that each of its texts fills. */
  readonly body?: 'text' | 'question';
  /** If a plain text file can stand for it: the field that each line fills. */
  readonly line?: string;
  /** The user's. They come before a preset's, and those before the fields' own names. */
  readonly mappings?: readonly Mapping[];
  readonly presets?: readonly Preset[];
  /** Is told each set of names that the records have. */
  readonly onNames?: (names: readonly string[], located: Located) => void;
  /** The remedy for a field that was not found, given some of the file's rows. */
  readonly advise?: (names: readonly string[], rows: readonly (readonly unknown[])[]) => string;
}

/** One record as the file has it. */
export interface RawRecord {
  readonly line: number;
  readonly names: readonly string[];
  readonly values: readonly unknown[];
  /** Whether the values are a table's cells, in which a list has to be spelled as text. */
  readonly tabular: boolean;
  /** Its label in the index of the pandas frame that the file was saved from. */
  readonly index?: FrameIndex | undefined;
}

export interface FrameIndex {
  readonly label: unknown;
  readonly isNamed: boolean;
}

/** Where the fields are among a record's names. */
export interface Located {
  readonly positions: ReadonlyMap<string, readonly number[]>;
  /** The fields that a mapping decided, even if that left them unread. */
  readonly mapped: ReadonlyMap<string, Mapping>;
  readonly preset: Preset | undefined;
}

/** A name without what varies between people: case, spaces and punctuation. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}

/** The positions that go by a name. A database export may have both "_id" and "id". */
export function positionsOf(wanted: string, names: readonly string[]): number[] {
  const where = (holds: (name: string) => boolean): number[] =>
    names.flatMap((name, position) => (holds(name) ? [position] : []));
  const [exact, plain] = [where((name) => name === wanted), plainName(wanted)];
  return exact.length > 0 || plain === '' ? exact : where((name) => plainName(name) === plain);
}

/** The columns that a mapping names. A column's own name may hold a plus sign. */
export function partsOf({ columns }: Mapping, names: readonly string[]): string[] {
  if (columns === '') return [];
  const isWhole = names.some((name) => name.includes('+') && plainName(name) === plainName(columns));
  return isWhole ? [columns] : columns.split('+').map((part) => part.trim());
}

export function locate(names: readonly string[], layout: Layout): Located {
  const plain = names.map(plainName);
  const has = (name: string): boolean => plain.includes(plainName(name));
  // An export to which someone has added a text or an image of their own is an ordinary table.
  const preset = layout.presets?.find(
    ({ signature }) => signature.every(has) && !['text', 'image', ...IMAGE_NAMES].some(has),
  );
  const [positions, mapped, taken] = [new Map<string, number[]>(), new Map<string, Mapping>(), new Set<number>()];
  for (const mapping of [...(layout.mappings ?? []), ...(preset?.mappings ?? [])]) {
    const { field, columns, yields } = mapping;
    if (mapped.has(field) || !Object.hasOwn(layout.fields, field)) continue;
    const found = partsOf(mapping, names).flatMap((part) => positionsOf(part, names));
    if (columns !== '' && (found.length === 0 || (yields && found.some((position) => taken.has(position))))) continue;
    mapped.set(field, mapping);
    if (found.length > 0) positions.set(field, found);
    for (const position of found) taken.add(position);
  }
  const free = plain.map((name, position) => (taken.has(position) ? '' : name));
  for (const [field, synonyms] of Object.entries(layout.fields)) {
    const best = mapped.has(field)
      ? undefined
      : [field, ...synonyms].map(plainName).find((name) => free.includes(name));
    const found = free.flatMap((name, position) => (name === best ? [position] : []));
    const exact = found.filter((position) => names[position] === field);
    if (found.length > 0) positions.set(field, exact.length > 0 ? exact : found);
  }
  return { positions, mapped, preset };
}

/** For each field that `names` has, the positions that go by its best name. */
export function locateFields(names: readonly string[], layout: Layout): Located['positions'] {
  return locate(names, layout).positions;
}

/** The mapped columns that lie within one of `names`, as `metadata.title` does. */
export function innerColumns(
  names: readonly string[],
  { mappings = [] }: Layout,
): { name: string; position: number; key: string }[] {
  return [...new Set(mappings.flatMap((mapping) => partsOf(mapping, names)))].flatMap((name) => {
    const [, outer, key] = /^([^.]+)\.(.+)$/.exec(name) ?? [];
    const [position] = outer === undefined || positionsOf(name, names).length > 0 ? [] : positionsOf(outer, names);
    return position === undefined || key === undefined ? [] : [{ name, position, key }];
  });
}

/** More than a shop's export has. */
const MOST_LISTED = 200;

export function listNames(names: readonly string[]): string {
  return firstFew(names.map(quoted), MOST_LISTED) || 'none';
}

/** Says which required columns a table with these `names` lacks, if any. */
export function missingColumns(names: readonly string[], layout: Layout): string | undefined {
  const fields = locateFields([...names, ...innerColumns(names, layout).map(({ name }) => name)], layout);
  const has = (field: string): boolean =>
    [field, ...(layout.substitutes?.[field] ?? [])].some((each) => fields.has(each));
  const missing = layout.required.filter((group) => !group.some(has));
  if (missing.length === 0) return undefined;
  const wanted = missing.map((group) => group.map(quoted).join(' or ')).join(', and none named ');
  return `no column named ${wanted} (found ${listNames(names)})`;
}

export const IMAGE_NAMES = ['image_path', 'image_file', 'image_filename', 'img', 'img_path', 'photo', 'picture'];
