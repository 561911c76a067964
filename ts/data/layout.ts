/** What one kind of file holds. */
export interface Layout {
  /** What the file is, as in "corpus". */
  readonly what: string;
  /** Each field, and the other names that it goes by, best first. */
  readonly fields: Readonly<Record<string, readonly string[]>>;
  /** Fields that a table must have a column for. One of each group will do. */
  readonly required: readonly (readonly string[])[];
  /** Keys under which a JSON object may hold the records, best first. */
  readonly containers: readonly string[];
  /** Keys of such an object that count as fields of every record in it. */
  readonly inherited?: readonly string[];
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

export const IMAGE_NAMES = ['image_path', 'image_file', 'image_filename', 'img', 'img_path', 'photo', 'picture'];
