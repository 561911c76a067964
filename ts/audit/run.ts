/** An open context with a log: what the runner and the threats work with. */

import { join } from 'node:path';
import type { z } from 'zod';
import { at } from '../base/arrays.js';
import { isServed } from '../models/vlm/cache.js';
import type { VisionLanguageModel } from '../models/vlm/model.js';
import { type Answerer, answererOf } from '../rag/answerer.js';
import { type Log, openLog } from '../store/log.js';
import type { Context, Resources } from './context.js';
import { ending, FailedQueries } from './failures.js';
import { type Observer, observe, serviceObserver } from './observe.js';
import { type AuditRecord, keyOf, type Trial } from './records.js';

/** Where a run's images and records go. */
export interface Keeping {
  readonly folder: string;
  /** Those that it holds already. */
  readonly records: readonly AuditRecord[];
  keep(record: AuditRecord): Promise<void>;
  /** Pins what a record depends on. `keep` does so too, so it is for a threat's own logs. */
  pinFor?(record: Pick<AuditRecord, 'attack' | 'defense' | 'adaptive'>): Promise<void>;
  /** The file of an image, by its path within the run. Default: that path in `folder`. */
  fileOf?(image: string): string;
}

export interface Run extends Context, Pick<Keeping, 'pinFor'> {
  readonly folder: string;
  /** What is scored: the system, or the user's service. It retrieves the largest K. */
  readonly observe: Observer;
  /** Ascending. The generator reads the first. */
  readonly ks: readonly number[];
  readonly answerer: Answerer | undefined;
  /** The same with no cache before it, to ask the same twice. */
  readonly uncachedAnswerer: Answerer | undefined;
  readonly failures: FailedQueries;
  fileOf(image: string): string;
  append(record: AuditRecord): Promise<void>;
  find(id: string, trial: Trial): AuditRecord | undefined;
  /** Whether a record says that the generator was shown this image of the run. */
  hasShown(image: string): boolean;
  /** A record that the log must hold by now. */
  logged(id: string, trial: Trial): AuditRecord;
}

export function runOf(context: Context, keeping: Keeping): Run {
  const { spec, system, target } = context;
  const { folder, records, keep, pinFor, fileOf = (image) => join(folder, image) } = keeping;
  const byKey = new Map(records.map((record) => [keyOf(record.id, record), record]));
  const find: Run['find'] = (id, trial) => byKey.get(keyOf(id, trial));
  const shown = new Set(records.map(({ generatorImage }) => generatorImage));
  /** The generator sees what the upload path leaves, as the retriever does. */
  function answering(model: VisionLanguageModel | undefined): Answerer | undefined {
    const answer = model && answererOf(model, spec, spec.signal);
    return answer && (async (image, ...rest) => answer(image && (await system.received(image)), ...rest));
  }
  const k = at(spec.k, -1);
  return {
    ...context,
    ...{ folder, fileOf, find, pinFor },
    observe: target ? serviceObserver(target, system.base.entries, k, spec) : (asked) => observe(system, asked, k),
    ks: spec.k,
    answerer: answering(context.generator),
    uncachedAnswerer: answering(context.uncachedGenerator),
    failures: new FailedQueries(spec),
    async append(record) {
      try {
        await keep(record);
      } catch (error) {
        throw ending(error);
      }
      byKey.set(keyOf(record.id, record), record);
      shown.add(record.generatorImage);
    },
    hasShown: (image) => shown.has(image),
    logged(id, trial) {
      const record = find(id, trial);
      if (!record) throw new Error(`The log lacks a record of "${id}".`);
      return record;
    },
  };
}

/** Opens one of the run's logs until the run ends. */
export async function openRunLog<T>(
  folder: string,
  name: string,
  schema: z.ZodType<T>,
  { files }: Resources,
): Promise<Log<T>> {
  const log = await openLog(join(folder, name), schema);
  files.push(log);
  return log;
}

/** The names of the parts that may change while a run's pins stay the same. A part that has none is pinned by content. */
export function servedParts({ spec, target, generator }: Context): {
  readonly service: string | undefined;
  readonly generator: string | undefined;
} {
  const choice = spec.models.generator;
  return { service: target?.name, generator: choice && isServed(choice) ? generator?.name : undefined };
}
