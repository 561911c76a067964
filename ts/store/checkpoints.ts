/** The finished part of an index or a database that is being made, kept in its folder until the manifest is written. */
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { type FileHandle, open, rm, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { codeOf, fileError } from '../base/errors.js';
import { packageFacts } from '../base/package.js';
import type { TaskOptions } from '../base/task.js';
import { instructionSets } from '../native/machine.js';
import { sha256 } from './checksum.js';
import { writeWhole } from './write.js';

// A file of checksummed values, from which a stopped job learns what it had done.

/** The value's length, that length's complement, and the checksum. */
const HEAD = 24;
const BLOCK = 1 << 20;
/** What has been written outlives a kill at once, and a power cut after this long. */
const SYNC_MS = 2000;

/** Reads ranges in rising order. Each stays valid, since typed arrays that are deserialized from it are views. */
function rangesOf(file: FileHandle, size: number): (from: number, length: number) => Promise<Buffer | undefined> {
  let [start, block] = [0, Buffer.alloc(0)];
  return async (from, length) => {
    if (from + length > size) return undefined;
    if (from + length > start + block.length) {
      [start, block] = [from, Buffer.allocUnsafeSlow(Math.min(Math.max(length, BLOCK), size - from))];
      for (let filled = 0; filled < block.length; ) {
        const { bytesRead } = await file.read(block, filled, block.length - filled, from + filled);
        if (bytesRead === 0) return undefined;
        filled += bytesRead;
      }
    }
    return block.subarray(from - start, from - start + length);
  };
}

export class Journal<T> {
  #file: FileHandle | undefined;
  /** Where the last sound value ends. */
  #size = 0;
  #synced = performance.now();

  /** `key` enters every checksum, so a journal that was written under another key reads as empty. */
  constructor(
    readonly path: string,
    private readonly key: string,
    private readonly onDamage: () => void = () => {},
  ) {}

  /** The values up to the first that is torn or damaged. Read them all before appending. */
  async *values(): AsyncGenerator<T, void> {
    this.#size = 0;
    let file: FileHandle | undefined;
    try {
      file = await open(this.path, 'r');
      const read = rangesOf(file, (await file.stat()).size);
      for (let head = await read(0, HEAD); head; head = await read(this.#size, HEAD)) {
        const length = head.readUInt32LE(0);
        if (head.readInt32LE(4) !== ~length) return this.onDamage();
        const body = await read(this.#size + HEAD, length);
        if (!body) return;
        if (!head.equals(this.#headOf(body, this.#size))) return this.onDamage();
        this.#size += HEAD + length;
        yield deserialize(body) as T;
      }
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw fileError(error, this.path, 'checkpoint');
    } finally {
      await file?.close();
    }
  }

  /** One call at a time. */
  async append(value: T): Promise<void> {
    const body = serialize(value);
    try {
      if (!this.#file) {
        this.#file = await open(this.path, 'a');
        // By its path, since Windows cannot truncate through a handle that appends.
        await truncate(this.path, this.#size);
      }
      await this.#file.appendFile(Buffer.concat([this.#headOf(body, this.#size), body]));
      this.#size += HEAD + body.length;
      if (performance.now() - this.#synced < SYNC_MS) return;
      await this.#file.datasync();
      this.#synced = performance.now();
    } catch (error) {
      await this.close();
      throw fileError(error, this.path, 'checkpoint');
    }
  }

  /** Makes this the only value, in one step. */
  async replace(value: T): Promise<void> {
    await this.close();
    const body = serialize(value);
    await writeWhole(this.path, [this.#headOf(body, 0), body]);
    this.#size = HEAD + body.length;
  }

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    // A write that turns out to have failed is found by its checksum.
    await file?.close().catch(() => {});
  }

  #headOf(body: Buffer, position: number): Buffer {
    const head = Buffer.alloc(HEAD);
    head.writeUInt32LE(body.length, 0);
    head.writeInt32LE(~body.length, 4);
    createHash('sha256').update(`${this.key} ${position}\n`).update(body).digest().copy(head, 8);
    return head;
  }
}

const FOLDER = '.ragproof-unfinished';

/** A state is saved this often, or less so where saving would take more than a tenth of the time. */
const SAVE_MS = 3000;
const WORK_PER_SAVE = 10;

/** Everything that the kept work depends on, by the name that the user knows it by. */
export type Settings = Readonly<Record<string, string | number>>;

/** The latest state of a loop whose steps leave no results of their own. */
export interface Slot<T> {
  readonly kept: T | undefined;
  keep(state: T): Promise<void>;
  /** Call it between steps. It keeps the state if that is due, and on an abort keeps it and throws. */
  offer(state: () => Promise<T>): Promise<void>;
}

/** A setting that stands for data. */
export function contentOf(data: unknown): string {
  return `content ${sha256(JSON.stringify(data)).slice(0, 16)}`;
}

export function hasCheckpoints(folder: string): boolean {
  return existsSync(join(folder, FOLDER));
}

export async function dropCheckpoints(folder: string): Promise<void> {
  await rm(join(folder, FOLDER), { recursive: true, force: true }).catch((error: unknown) => {
    throw fileError(error, join(folder, FOLDER), 'checkpoint');
  });
}

async function lastOf<T>(journal: Journal<T> | undefined): Promise<T | undefined> {
  let last: T | undefined;
  for await (const value of journal?.values() ?? []) last = value;
  return last;
}

/** Another release or instruction set may round otherwise. */
function withMachine(settings: Settings): Settings {
  const { version } = packageFacts();
  return { ...settings, "ragproof's version": version, 'the instruction set': instructionSets().active };
}

function changesFrom(before: Settings, now: Settings): string[] {
  return Object.keys({ ...before, ...now })
    .filter((name) => before[name] !== now[name])
    .map((name) => `${name} was ${before[name] ?? 'none'}, and is now ${now[name] ?? 'none'}`);
}

/** Stepwise work that is done only where an earlier attempt has not done it. */
export class Checkpoints {
  /** Without `journalOf`, nothing is kept. */
  constructor(
    readonly task: TaskOptions = {},
    private readonly journalOf?: <T>(name: string) => Journal<T>,
  ) {}

  /** In a folder that the caller has claimed. Work that was begun with other settings is dropped, with a notice. */
  static async open(folder: string, what: string, given: Settings, task: TaskOptions): Promise<KeptCheckpoints> {
    const settings = withMachine(given);
    const journalOf = <T>(name: string, key: string): Journal<T> => {
      const path = join(folder, FOLDER, name);
      const notice = `${path}: this checkpoint is damaged, so some work is done again.`;
      return new Journal<T>(path, `${key} ${name}`, () => task.onNotice?.(notice));
    };
    const stated = journalOf<Settings>('settings', '');
    const before = await lastOf(stated);
    const changes = before && changesFrom(before, settings);
    if (changes?.length === 0) {
      task.onNotice?.(`Resuming the unfinished ${what} in ${folder}.`);
    } else {
      if (changes) {
        task.onNotice?.(
          `${folder}: the unfinished ${what} here had other settings (${changes.join('; ')}), so it starts afresh.`,
        );
      }
      await dropCheckpoints(folder);
      await stated.replace(settings);
    }
    const key = contentOf(settings);
    const journal = <T>(name: string): Journal<T> => journalOf<T>(name, key);
    return Object.assign(new Checkpoints(task, journal), { journal });
  }

  /** Each item's result, in order. `name` is the journal's, and the progress counts from the first that is not kept. */
  async each<Item, Result>(
    { name, label, unit }: { readonly name: string; readonly label: string; readonly unit: string },
    items: readonly Item[],
    make: (item: Item, index: number) => Promise<Result>,
    take: (result: Result, index: number) => unknown,
  ): Promise<void> {
    const { signal, onProgress } = this.task;
    const journal = this.journalOf?.<Result>(name);
    let done = 0;
    for await (const result of journal?.values() ?? []) {
      signal?.throwIfAborted();
      await take(result, done++);
    }
    const report = (): void => onProgress?.({ label, done, total: items.length, unit });
    if (done < items.length) report();
    try {
      for (const item of items.slice(done)) {
        signal?.throwIfAborted();
        const result = await make(item, done);
        await journal?.append(result);
        await take(result, done++);
        report();
      }
    } finally {
      await journal?.close();
    }
  }

  async slot<T>(name: string): Promise<Slot<T>> {
    const { signal } = this.task;
    const journal = this.journalOf?.<T>(name);
    const kept = await lastOf(journal);
    let due = performance.now() + SAVE_MS;
    return {
      kept,
      keep: async (state) => journal?.replace(state),
      async offer(state) {
        const started = performance.now();
        if (journal && (signal?.aborted || started >= due)) {
          await journal.replace(await state());
          due = performance.now() + Math.max(SAVE_MS, WORK_PER_SAVE * (performance.now() - started));
        }
        signal?.throwIfAborted();
      },
    };
  }

  /** What `make` gives, or gave, if that is still `sound`. */
  async once<T>(name: string, make: () => Promise<T>, sound?: (kept: T) => Promise<boolean>): Promise<T> {
    const { kept, keep } = await this.slot<T>(name);
    if (kept !== undefined && (!sound || (await sound(kept)))) return kept;
    const made = await make();
    await keep(made);
    return made;
  }
}

/** Those that lie on disk, so that results too large for memory can be read back. */
export type KeptCheckpoints = Checkpoints & { journal<T>(name: string): Journal<T> };
