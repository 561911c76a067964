import type { ChosenAttack } from '../attacks/catalogue.js';
import { at } from '../base/arrays.js';
import type { Query } from '../data/queries.js';
import { realDefenses } from './defenses.js';
import type { AuditSettings } from './options.js';
import { type AuditRecord, CLEAN, isDefended, recordFinder, type Trial, UNBOUNDED } from './records.js';

/** The audit's attacks, by name. */
export type Catalogue = ReadonlyMap<string, ChosenAttack>;

export interface AttackTrial extends Trial {
  /** Whether this trial goes on to look for the smallest ε that works. */
  readonly findsSmallest: boolean;
  /** Whether its ε is above any that the attacker is allowed. */
  readonly beyondBudget: boolean;
}

/** What is still to be done for one query. It is plain data. */
export interface Job {
  readonly query: Query;
  /** Absent while the clean image has not been scored. */
  readonly cleanRecord: AuditRecord | undefined;
  readonly trials: readonly AttackTrial[];
}

export function attackOf(attacks: Catalogue, trial: Trial): ChosenAttack {
  const attack = attacks.get(trial.attack);
  if (!attack) throw new Error(`The audit has no attack "${trial.attack}".`);
  return attack;
}

/** Whether the trial makes images of its own, and does not score another's again. */
export function crafts(trial: Trial): boolean {
  return !isDefended(trial) || trial.adaptive === true;
}

function undefendedTrials(attacks: Catalogue, settings: AuditSettings): AttackTrial[] {
  const largest = at(settings.epsilons, -1);
  return [...attacks].flatMap(([attack, { gradients, patch, epsilons, reach }]): AttackTrial[] => {
    const budgets = gradients(1, settings) > 0 ? settings.steps : [0];
    if (patch) {
      const bound = { epsilon: UNBOUNDED, patchSize: settings.patchSize };
      return budgets.map((steps) => ({ attack, ...bound, steps, findsSmallest: false, beyondBudget: false }));
    }
    const shortOf = (epsilon: number, steps: number): Pick<Trial, 'reach'> => {
      const furthest = reach?.({ epsilon, steps }, settings) ?? epsilon;
      return furthest < epsilon ? { reach: furthest } : {};
    };
    const searches = attack === 'direct' && settings.smallestEpsilon;
    return (epsilons ?? (attack === 'random' ? settings.randomEpsilons : settings.epsilons)).flatMap((epsilon) =>
      budgets.map((steps) => ({
        attack,
        epsilon,
        steps,
        ...shortOf(epsilon, steps),
        findsSmallest: searches && epsilon === largest && steps === budgets.at(-1),
        beyondBudget: epsilon > largest,
      })),
    );
  });
}

/** The undefended trials come first, since an unaware trial scores their images. */
export function planTrials(attacks: Catalogue, settings: AuditSettings): AttackTrial[] {
  const undefended = undefendedTrials(attacks, settings);
  const aware = undefended.filter(({ steps }) => settings.adaptive && steps > 0);
  const defended = realDefenses(settings).flatMap((defense) =>
    [{ ...CLEAN, beyondBudget: false }, ...undefended, ...aware.map((trial) => ({ ...trial, adaptive: true }))].map(
      (trial) => ({ ...trial, defense, findsSmallest: false }),
    ),
  );
  return [...undefended, ...defended];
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
      cleanRecord: find(query.id, CLEAN),
      trials: trials.filter((trial) => !find(query.id, trial)),
    }))
    .filter((job) => !job.cleanRecord || job.trials.length > 0);
}
