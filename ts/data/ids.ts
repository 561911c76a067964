import type { Fields } from './fields.js';
import { quoted } from './problems.js';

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

  constructor(private readonly field: string = 'id') {}

  /** Reads the record's own id, and complains if an earlier record had it. `path` serves where it has no such field. */
  unique(record: Fields, path = ''): string {
    const id = this.note(
      path === '' || record.has(this.field) ? record.required(this.field) : this.#pathId(path),
      record,
    );
    const earlier = this.#lines.get(id);
    if (earlier !== undefined)
      record.complain(`id ${quoted(id)} is already used ${record.mention(earlier)}. Change one.`);
    else if (id !== '') this.#lines.set(id, record.line);
    return id;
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
