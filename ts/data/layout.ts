import { quoted } from './problems.js';

/** What one kind of file holds. */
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
}

/** One record as the file has it. */
export interface RawRecord {
  readonly line: number;
  readonly names: readonly string[];
  readonly values: readonly unknown[];
  /** Whether the values are a table's cells, in which a list has to be spelled as text. */
  readonly tabular: boolean;
}

/** A name without what varies between people: case, spaces and punctuation. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}

/** For each field that `names` has, the positions that go by its best name. */
export function locateFields(names: readonly string[], layout: Layout): Map<string, number[]> {
  const plain = names.map(plainName);
  const found = new Map<string, number[]>();
  for (const [field, synonyms] of Object.entries(layout.fields)) {
    const best = [field, ...synonyms].map(plainName).find((name) => plain.includes(name));
    const positions = plain.flatMap((name, position) => (name === best ? [position] : []));
    // A database export may have both "_id" and "id".
    const exact = positions.filter((position) => names[position] === field);
    if (positions.length > 0) found.set(field, exact.length > 0 ? exact : positions);
  }
  return found;
}

/** Says which required columns a table with these `names` lacks, if any. */
export function missingColumns(names: readonly string[], layout: Layout): string | undefined {
  const fields = locateFields(names, layout);
  const has = (field: string): boolean =>
    [field, ...(layout.substitutes?.[field] ?? [])].some((each) => fields.has(each));
  const missing = layout.required.filter((group) => !group.some(has));
  if (missing.length === 0) return undefined;
  const wanted = missing.map((group) => group.map(quoted).join(' or ')).join(', and none named ');
  return `no column named ${wanted} (found ${names.slice(0, 8).map(quoted).join(', ') || 'none'})`;
}

export const IMAGE_NAMES = ['image_path', 'image_file', 'image_filename', 'img', 'img_path', 'photo', 'picture'];
