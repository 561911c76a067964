import { ATTACKS, type AttackName } from '../attacks/catalogue.js';
import type { Query } from '../data/queries.js';
import type { AuditSettings } from './options.js';
import { type AuditRecord, CLEAN, recordFinder, type Trial } from './records.js';

export interface AttackTrial extends Trial {
  readonly attack: AttackName;
  /** Whether this trial goes on to look for the smallest ε that works. */
  readonly findsSmallest: boolean;
}

/** What is still to be done for one query. It is plain data. */
export interface Job {
  readonly query: Query;
  readonly needsClean: boolean;
  readonly trials: readonly AttackTrial[];
}

export function planTrials(settings: AuditSettings): AttackTrial[] {
  return settings.attacks.flatMap((attack) => {
    const budgets = ATTACKS[attack].gradients(1, settings) > 0 ? settings.steps : [0];
    const searches = attack === 'direct' && settings.smallestEpsilon;
    return settings.epsilons.flatMap((epsilon) =>
      budgets.map((steps) => ({
        attack,
        epsilon,
        steps,
        findsSmallest: searches && epsilon === settings.epsilons.at(-1) && steps === budgets.at(-1),
      })),
    );
  });
}

/** A job for each query that the log does not cover yet. */
export function planJobs(
  queries: readonly Query[],
  trials: readonly AttackTrial[],
  log: readonly AuditRecord[],
): Job[] {
  const find = recordFinder(log);
  return queries
    .map((query) => ({
      query,
      needsClean: !find(query.id, CLEAN),
      trials: trials.filter((trial) => !find(query.id, trial)),
    }))
    .filter((job) => job.needsClean || job.trials.length > 0);
}
