/** What a threat is: whose image is altered, and which queries score it. The runner does the rest. */

import type { AttackEnvironment, AttackTraits } from '../../attacks/attack.js';
import type { AttackName } from '../../attacks/registry.js';
import type { Options, Pins } from '../../base/schema.js';
import type { Faults } from '../../data/checked.js';
import type { Query } from '../../data/queries.js';
import type { Row } from '../../report/types.js';
import type { AuditConfig } from '../config.js';
import type { Resources } from '../context.js';
import type { QueryError } from '../failures.js';
import type { Labelled } from '../inputs.js';
import type { AuditQuery } from '../labels.js';
import type { Finished } from '../measures.js';
import type { AttackTrial, Job } from '../plan.js';
import type { AuditRecord, Trial } from '../records.js';
import type { Run } from '../run.js';
import type { RunSpec } from '../spec.js';
import type { AuditResult } from '../verdicts.js';

/** A run whose logs are complete. */
export interface Logged {
  readonly config: AuditConfig;
  readonly trials: readonly AttackTrial[];
  readonly finished: readonly Finished[];
  readonly floors: readonly Row[] | undefined;
  /** The queries that are not among the finished. */
  readonly errors: readonly QueryError[];
  /** What a gate judges. */
  readonly metric: string;
  /** The caller's own remarks, for the head of the report's notes. */
  readonly notes: readonly string[];
}

/** What came back for one upload. */
export interface Replay {
  /** `undefined` for a refused upload. */
  readonly ids: readonly string[] | undefined;
  readonly answer: string | null;
}

/** A threat on an open run. */
export interface Scorer {
  /** Those that are scored, within the limit. */
  readonly queries: readonly AuditQuery[];
  /** The controls that show what changes with no attacker. */
  readonly floors: readonly Trial[];
  /** Does the work that the jobs share, and says how long they will take. `score` then logs a batch's records. */
  prepare(
    jobs: readonly Job[],
    trials: readonly AttackTrial[],
  ): Promise<{ batch: number; score(jobs: readonly Job[]): Promise<void> }>;
  /** The files within the run that `replay` needs. */
  imagesOf(record: AuditRecord): string[];
  /** Sends a record's upload again, past every cache. */
  replay(query: Query, record: AuditRecord): Promise<Replay>;
  /** Writes results.json and the reports. */
  write(logged: Logged): Promise<AuditResult>;
}

/** A threat with its inputs read. */
export interface Threat {
  /** Those that may be scored, as far as is known before any model loads. */
  readonly queries: readonly AuditQuery[];
  /** The records whose images are altered, and the same before any limit. */
  readonly altered: Pick<AttackEnvironment, 'queries' | 'allQueries' | 'generatorImage'>;
  /** Where entries are altered: the queries that are set aside for a guard. */
  readonly bank?: readonly Query[];
  /** Of what it has chosen or loaded. Its other options are pinned by their values. */
  readonly pins?: Pins;
  /** The same, where only some attacks' records depend on it. */
  attackPins?(attack: AttackTraits): Pins;
  /** What it has made of its options, for results.json. */
  readonly config?: Partial<AuditConfig>;
  /** The checks that need the model, or what the run has pinned. They come before anything more is pinned. */
  check?(pinned: Pins): Promise<void>;
  /** `trials` are all of the run's. */
  start(run: Run, trials: readonly AttackTrial[], resources: Resources): Promise<Scorer>;
}

export interface ThreatComponent<Name extends string = string, Own extends Options = Options, Values = unknown> {
  readonly name: Name;
  /** Its part of the line in `--help`. */
  readonly summary: string;
  readonly options: Own;
  /** What is run where the caller names nothing. */
  readonly defaults: { readonly attack: readonly AttackName[]; readonly generator?: string };
  /** The image is an entry's, so harm is that entry's capture of other queries. */
  readonly altersEntry?: true;
  /** The spec with its own options as they are to be used. A worker is sent those. */
  settle?(spec: RunSpec & Values): Promise<RunSpec & Values>;
  /** Whether it crafts an image for the generator, whatever the attacks. */
  craftsForGenerator?(spec: RunSpec & Values): boolean;
  /** Each problem whose condition holds is refused. `given` tells a default from a value that the caller chose. */
  refusals?(spec: RunSpec & Values, given: object): string[];
  /** `queries` are before any limit. What is at fault may be added to `faults`. */
  open(spec: RunSpec & Values, inputs: Labelled, faults: Faults): Promise<Threat>;
}
