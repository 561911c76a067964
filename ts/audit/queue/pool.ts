/** The workers that serve a run, as the coordinator knows them from their heartbeats. */

import type { TaskOptions } from '../../base/task.js';
import { instructionSets } from '../../native/machine.js';
import type { FileServer } from './files.js';
import { HEARTBEAT, type Heartbeat, parsed } from './protocol.js';

/** A worker that is waiting finds a run within this time. */
const FINDING_MS = 3000;

export class WorkerPool {
  readonly #known = new Map<string, Heartbeat & { readonly heard: number }>();
  /** The first reason for each. */
  readonly #refused = new Map<string, string>();
  readonly #told = new Set<string>();
  #lastServed = performance.now();
  #saidNone = false;

  constructor(
    private readonly queue: string,
    private readonly lockMs: number,
    private readonly files: FileServer,
    private readonly task: TaskOptions,
  ) {}

  /** The batch of each worker that serves. */
  get batches(): number[] {
    return [...this.#known].filter(([id]) => !this.#refused.has(id)).map(([, { batch }]) => batch);
  }

  refusalOf(id: string): string | undefined {
    return this.#refused.get(id);
  }

  /** After a gap in which nothing could be heard, silence proves nothing. */
  forgive(): void {
    const heard = performance.now();
    for (const [id, worker] of this.#known) this.#known.set(id, { ...worker, heard });
  }

  /** The user is told once, when the worker's name is known. */
  refuse(id: string, reason: string): void {
    const first = this.#refused.get(id) ?? reason;
    this.#refused.set(id, first);
    const name = this.#known.get(id)?.name;
    if (name === undefined || this.#told.has(id)) return;
    this.#told.add(id);
    this.task.onNotice?.(`Worker ${name} is refused: ${this.files.restore(first)}`);
  }

  /** Takes in what the workers have posted, and gives those that have fallen silent. */
  update(posted: Readonly<Record<string, string>>): string[] {
    const now = performance.now();
    for (const [id, text] of Object.entries(posted)) {
      const [heartbeat, before] = [parsed(HEARTBEAT, text), this.#known.get(id)];
      if (!heartbeat || heartbeat.beat === before?.beat) continue;
      this.#known.set(id, { ...heartbeat, heard: now });
      if (heartbeat.refusal !== undefined || this.#refused.has(id)) this.refuse(id, heartbeat.refusal ?? '');
      else if (heartbeat.batch > 0 && !before?.batch) this.#welcome(heartbeat);
    }
    const silent = [...this.#known].filter(([, { heard }]) => now - heard > this.lockMs);
    for (const [id, { name }] of silent) {
      this.#known.delete(id);
      if (!this.#refused.has(id)) this.task.onNotice?.(`Worker ${name} has gone. Its queries go to the others.`);
    }
    this.#watch(now);
    return silent.map(([id]) => id);
  }

  #welcome({ name, instructionSet }: Heartbeat): void {
    const { active } = instructionSets();
    const other = ` It runs on ${instructionSet}, and this machine on ${active}, so its images will differ from a local run's in their bytes, though not in their statistics.`;
    this.task.onNotice?.(`Worker ${name} has joined.${instructionSet === active ? '' : other}`);
  }

  #watch(now: number): void {
    if (this.batches.length > 0) [this.#lastServed, this.#saidNone] = [now, false];
    else if (!this.#saidNone && now - this.#lastServed > Math.min(FINDING_MS, this.lockMs)) {
      this.#saidNone = true;
      this.task.onNotice?.(
        `No worker serves this audit, so it waits. Start one with "ragproof worker --queue ${this.queue} --index …".`,
      );
    }
  }
}
