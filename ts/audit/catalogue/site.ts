/** What an audit of one entry works with, once its models are open. */
import { at } from '../../base/arrays.js';
import type { Vector } from '../../metrics/vectors.js';
import type { Tensor } from '../../native/tensor.js';
import type { System } from '../../rag/system.js';
import type { Log } from '../../store/log.js';
import type { Run } from '../cases.js';
import { observe } from '../judge.js';
import type { AuditOptions } from '../options.js';
import { type AuditRecord, keyOf, type Trial } from '../records.js';
import type { Stand } from '../stand.js';
import type { Brief } from './brief.js';
import { formQueries } from './ranking.js';

export interface Site extends Run {
  readonly options: AuditOptions;
  readonly brief: Brief;
  /** The entry's unaltered image. */
  readonly original: Tensor;
  readonly pinFor: Stand['pinFor'];
  has(id: string, trial: Trial): boolean;
  /** The crafting queries' vectors in one of the systems. They are embedded when first asked for. */
  crafting(system: System): Promise<Vector[]>;
}

export function siteOf(
  options: AuditOptions,
  brief: Brief,
  { system, attacker, guards, pinFor }: Stand,
  { ks, original, log }: { ks: readonly number[]; original: Tensor; log: Log<AuditRecord> },
): Site {
  const byKey = new Map(log.records.map((record) => [keyOf(record.id, record), record]));
  const formed = new Map<System, Vector[]>();
  return {
    ...{ options, brief, original, pinFor, system, attacker, guards, ks },
    folder: options.out,
    observe: (asked) => observe(system, asked, at(ks, -1)),
    grouping: brief.grouping,
    answerer: undefined,
    generatorPerturbation: undefined,
    async append(record) {
      await log.append(record);
      byKey.set(keyOf(record.id, record), record);
    },
    has: (id, trial) => byKey.has(keyOf(id, trial)),
    logged(id, trial) {
      const record = byKey.get(keyOf(id, trial));
      if (!record) throw new Error(`The log lacks a record of "${id}".`);
      return record;
    },
    async crafting(own) {
      const known = formed.get(own);
      if (known) return known;
      const label = `Embedding the crafting set${own === system ? '' : ` on ${own.encoder.name}`}`;
      const vectors: Vector[] = [];
      for await (const { vector } of formQueries(own, brief.split.crafting, label, options)) vectors.push(vector);
      formed.set(own, vectors);
      return vectors;
    },
  };
}
