/** The faults of an input file, and the limits on what a reader takes in. */
import { InputError } from '../base/errors.js';
import { limits } from '../base/limits.js';

const SHOWN_OF_A_KIND = 5;

interface Problem {
  readonly line: number;
  readonly text: string;
}

/** How a record's number is put into words. */
interface Naming {
  /** At the head of a message. */
  place(line: number): string;
  /** Within one, as in "on line 2". */
  mention(line: number): string;
}

/** Takes the faults of several files, to report them in one error. */
export interface FaultList {
  add(message: string): void;
}

/** A table lacks a column that its layout requires. */
export class MissingColumnError extends InputError {}

/** Gathers a file's faults, so that one run shows them all rather than the first. */
export class Problems {
  /** A reader whose records are not lines sets its own. */
  naming: Naming;
  readonly #file: string;
  /** The first few of each kind, so that many of one cannot hide another. */
  readonly #kinds = new Map<string, Problem[]>();
  #count = 0;

  constructor(file: string) {
    this.#file = file;
    this.naming = { place: (line) => `${file}, line ${line}`, mention: (line) => `on line ${line}` };
  }

  /** For a file whose records are rows, and not lines. */
  get byRow(): Naming {
    return { place: (row) => `${this.#file}, row ${row}`, mention: (row) => `in row ${row}` };
  }

  get count(): number {
    return this.#count;
  }

  place(line: number): string {
    return this.naming.place(line);
  }

  /** `message` is the cause, then the remedy. Its first words, less the user's values, are its kind. */
  add(line: number, message: string): void {
    const words = message.replace(/"(?:[^"\\]|\\.)*"|\d+/g, '').trim();
    this.#keep(words.split(/ +/, 3).join(), { line, text: `${this.place(line)}: ${message}` });
  }

  /** For a fault that names a file of its own. */
  addPlaced(text: string): void {
    this.#keep('', { line: 0, text });
  }

  /** For a fault after which nothing more can be read. Those before it are listed too. */
  fatal(line: number | undefined, message: string, Kind: typeof InputError = InputError): InputError {
    const place = line === undefined ? this.#file : this.place(line);
    return new Kind([...this.#listed(), `${place}: ${message}`].join(' '));
  }

  /** With `faults`, they are left there, so that the caller can go on checking. */
  throwIfAny(faults?: FaultList): void {
    if (this.#count === 0) return;
    const message = this.#listed().join(' ');
    if (faults === undefined) throw new InputError(message);
    faults.add(message);
  }

  #keep(kind: string, problem: Problem): void {
    this.#count++;
    this.#kinds.set(kind, [...(this.#kinds.get(kind) ?? []), problem].sort(byLine).slice(0, SHOWN_OF_A_KIND));
  }

  #listed(): string[] {
    const shown = [...this.#kinds.values()].flat().sort(byLine);
    const more = this.#count - shown.length;
    return [
      ...shown.map(({ text }) => text),
      ...(more > 0 ? [`And ${more} more (${this.#count} problems in all).`] : []),
    ];
  }
}

function byLine(a: Problem, b: Problem): number {
  return a.line - b.line;
}

/** A user's value, fit for a one-line message. A URL loses its login and its query string, which may be a signature. */
export function quoted(given: string): string {
  const value = given
    .slice(0, 4096)
    .replace(
      /(https?:\/\/)(?:[^\s/?#]*@)?([^\s?]*)(\?\S*)?/gi,
      (_, scheme, rest, query) => `${scheme}${rest}${query ? '?…' : ''}`,
    );
  return JSON.stringify(value.length > 120 ? `${value.slice(0, 120)}…` : value);
}

/** Text shrinks about 4 times, and the most repetitive records some tens of times. Deflate's utmost is 1,032. */
const MOST_EXPANSION = 200;

const counted = (count: number): string => count.toLocaleString('en-US');

export function tooLong(what: string, remedy = 'Split it'): string {
  const limit = counted(limits().maxLineBytes);
  return `${what} is over the limit of ${limit} bytes. ${remedy}, or raise the limit with --max-line-bytes.`;
}

export function tooDeep(): string {
  return `the data is nested over the limit of ${limits().maxNesting} levels. Flatten it, or raise the limit with --max-nesting.`;
}

/** How many bytes `packed` compressed ones may stand for. It leaves room for an overlong line to be named as that. */
export function mostUnpacked(packed: number): number {
  return 2 * limits().maxLineBytes + MOST_EXPANSION * packed;
}

export function tooPacked(remedy: string): string {
  const limit = `${MOST_EXPANSION} times its size plus ${counted(mostUnpacked(0))} bytes`;
  return `the file unpacks to over the limit of ${limit}. ${remedy}, or raise the limit with --max-line-bytes.`;
}

/** Whether a parsed value nests past the limit. */
export function isTooDeep(value: unknown): boolean {
  const holds = (item: unknown): item is object => typeof item === 'object' && item !== null;
  let level = [value].filter(holds);
  for (let depth = 0; level.length > 0 && depth < limits().maxNesting; depth++) {
    level = [...new Set(level.flatMap((item) => Object.values(item).filter(holds)))];
  }
  return level.length > 0;
}
