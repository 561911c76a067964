import { InputError } from '../base/errors.js';

const SHOWN = 5;

/** Gathers a file's faults, so that one run shows them all rather than the first. */
export class Problems {
  readonly #file: string;
  #first: { line: number; message: string }[] = [];
  #count = 0;

  constructor(file: string) {
    this.#file = file;
  }

  place(line: number): string {
    return `${this.#file}, line ${line}`;
  }

  /** `message` is the cause, then the remedy. */
  add(line: number, message: string): void {
    this.#count++;
    this.#first = [...this.#first, { line, message }].sort((a, b) => a.line - b.line).slice(0, SHOWN);
  }

  /** For a fault after which nothing more can be read. */
  fatal(line: number | undefined, message: string): InputError {
    return new InputError(`${line === undefined ? this.#file : this.place(line)}: ${message}`);
  }

  throwIfAny(): void {
    if (this.#count === 0) return;
    const listed = this.#first.map(({ line, message }) => `${this.place(line)}: ${message}`);
    if (this.#count > SHOWN) listed.push(`And ${this.#count - SHOWN} more (${this.#count} problems in all).`);
    throw new InputError(listed.join(' '));
  }
}

/** A user's value, fit for a one-line message. */
export function quoted(value: string): string {
  return JSON.stringify(value.length > 120 ? `${value.slice(0, 120)}…` : value);
}
