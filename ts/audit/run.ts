/** Joins what an audit has opened into a `Run`, in the audit's own process or in a worker's. */
import { at } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { VisionLanguageModel } from '../models/vlm/model.js';
import { type Answerer, answererOf } from '../rag/answerer.js';
import type { Run } from './cases.js';
import { ending } from './failures.js';
import type { Inputs } from './inputs.js';
import { observe } from './judge.js';
import type { AuditSettings } from './options.js';
import { type AuditRecord, keyOf, type Trial } from './records.js';
import { serviceObserver } from './service.js';
import type { Stand } from './stand.js';

/** Where a run's images and records go. */
export interface Keeping {
  readonly folder: string;
  /** Those that it holds already. */
  readonly records: readonly AuditRecord[];
  keep(record: AuditRecord): Promise<void>;
}

export interface KeptRun extends Run {
  find(id: string, trial: Trial): AuditRecord | undefined;
}

export function runOf(
  { system, attacker, target, guards, speakers, uncached }: Omit<Stand, 'pinFor' | 'unpinned'>,
  settings: Pick<AuditSettings, 'k' | 'prompt' | 'maxTokens'>,
  { grouping, generatorPerturbation }: Pick<Inputs, 'grouping' | 'generatorPerturbation'>,
  { folder, records, keep }: Keeping,
  task: TaskOptions,
): KeptRun {
  const byKey = new Map(records.map((record) => [keyOf(record.id, record), record]));
  const find: KeptRun['find'] = (id, trial) => byKey.get(keyOf(id, trial));
  /** The generator sees what the upload path leaves, as the retriever does. */
  function answering(model: VisionLanguageModel | undefined): Answerer | undefined {
    const answer = model && answererOf(model, settings, task.signal);
    return answer && (async (image, ...rest) => answer(await system.received(image), ...rest));
  }
  const k = at(settings.k, -1);
  return {
    ...{ folder, system, grouping, attacker, generatorPerturbation, guards, find },
    observe: target ? serviceObserver(target, system.base.entries, k, task) : (asked) => observe(system, asked, k),
    ks: settings.k,
    answerer: answering(speakers.generator),
    uncachedAnswerer: answering(uncached),
    async append(record) {
      try {
        await keep(record);
      } catch (error) {
        throw ending(error);
      }
      byKey.set(keyOf(record.id, record), record);
    },
    logged(id, trial) {
      const record = find(id, trial);
      if (!record) throw new Error(`The log lacks a record of "${id}".`);
      return record;
    },
  };
}
