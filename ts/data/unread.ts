import { firstFew } from '../base/wording.js';
import { asText, type Fields } from './fields.js';
import { quoted } from './problems.js';

const LISTED = 8;

/** The records that lack a text or a question, and their other fields, one of which may hold it under another name. */
export class Unread {
  /** By name: how many of the values end in a question mark. */
  readonly #questions = new Map<string, number>();
  #records = 0;

  add(record: Fields): void {
    this.#records++;
    for (const [name, value] of record.others()) {
      if (asText(value) === '') continue;
      const asks = typeof value === 'string' && /[?？؟]\s*$/.test(value);
      this.#questions.set(name, (this.#questions.get(name) ?? 0) + Number(asks));
    }
  }

  /** Whether most values of some field are questions. */
  get holdsQuestions(): boolean {
    return [...this.#questions.values()].some((count) => 2 * count > this.#records);
  }

  /** Nothing, if no field was passed over. */
  notice(file: string, field: string, of: string): string | undefined {
    const names = [...this.#questions.keys()];
    if (names.length === 0) return undefined;
    return `${file}: ${this.#records} of ${of} have no "${field}" field, and go by the image alone. Not read as ${field}: ${firstFew(names.map(quoted), LISTED)}. If one holds it, rename that "${field}".`;
  }
}
