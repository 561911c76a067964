import type { Fields } from './fields.js';
import { quoted } from './problems.js';

const LISTED = 5;

/** The records whose images were not found. A few are listed, and many are counted, since they have one cause. */
export class MissingImages {
  readonly #first: { record: Fields; name: string; looked: string }[] = [];
  #count = 0;

  get count(): number {
    return this.#count;
  }

  add(record: Fields, name: string, looked: string): void {
    if (this.#count++ < LISTED) this.#first.push({ record, name, looked: JSON.stringify(looked).slice(1, -1) });
  }

  /** Notes them as faults. `what` names the file's `total` records, and `remedy` is for when many are missing. */
  complain(total: number, what: string, remedy: string): void {
    const many = this.#count > LISTED;
    for (const { record, name, looked } of this.#first.slice(0, many ? 1 : LISTED)) {
      const cause = `image ${quoted(name)} not found (looked in ${looked}).`;
      const count = `Images are missing for ${this.#count} of ${total} ${what}.`;
      if (many) record.complain(`${cause} ${count} ${remedy}`);
      else record.complain(`${cause} ${record.has('image') ? "Give its path from this file's folder." : remedy}`);
    }
  }
}
