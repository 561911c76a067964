/** The finished part of an index or a database that is being made, kept in its folder until the manifest is written. */
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileError } from '../base/errors.js';
import { packageFacts } from '../base/package.js';
import type { TaskOptions } from '../base/task.js';
import { instructionSets } from '../native/machine.js';
import { sha256 } from './checksum.js';
import { Journal } from './journal.js';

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
