import type { OpenAttack } from '../attacks/attack.js';
import { type Bound, isVisible } from '../attacks/bounds.js';
import { at } from '../base/arrays.js';
import type { Query } from '../data/queries.js';
import { MARGIN } from './gate/metric.js';
import { type AuditRecord, CLEAN, isDefended, type Trial } from './records.js';
import { type RunSpec, realDefenses } from './spec.js';

type Attacks = ReadonlyMap<string, OpenAttack>;

export interface AttackTrial extends Trial {
  /** Whether this trial goes on to look for the smallest ε that works. */
  readonly findsSmallest: boolean;
  /** Set on the one trial whose records hold the margins. */
  readonly findsMargin?: true | undefined;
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

export function attackOf(attacks: Attacks, trial: Trial): OpenAttack {
  const attack = attacks.get(trial.attack);
  if (!attack) throw new Error(`The audit has no attack "${trial.attack}".`);
  return attack;
}

/** Whether the trial makes images of its own, and does not score another's again. */
export function crafts(trial: Trial): boolean {
  return !isDefended(trial) || trial.adaptive === true;
}

/** The most images that a trial's attack tries for one upload, with no gradient. */
export function triesOf(attacks: Attacks, trial: Trial, ofEntry = false): number {
  return (crafts(trial) && attacks.get(trial.attack)?.tries?.(ofEntry)) || 0;
}

/** The most calls to a service that a trial's attack makes for one query. */
export function callsOf(attacks: Attacks, trial: Trial, { samples }: RunSpec): number {
  return triesOf(attacks, trial) * (trial.adaptive ? samples : 1);
}

/** The values of ε at which the control is run. */
export function controlEpsilons({ epsilon, randomEpsilon = [] }: RunSpec): number[] {
  return [...new Set([...epsilon, ...randomEpsilon])].sort((a, b) => a - b);
}

function undefendedTrials(attacks: Attacks, spec: RunSpec): AttackTrial[] {
  const largest = at(spec.epsilon, -1);
  return [...attacks.values()].flatMap((attack) => {
    const budgets = attack.steps ? [attack.steps] : attack.gradients(1, spec) > 0 ? spec.steps : [0];
    const bounds: readonly Bound[] =
      attack.bounds ?? (attack.control ? controlEpsilons(spec) : spec.epsilon).map((epsilon) => ({ epsilon }));
    return bounds.flatMap((bound) =>
      budgets.map((steps): AttackTrial => {
        const { epsilon } = bound;
        const reach = attack.reach?.({ epsilon, steps }, spec) ?? epsilon;
        return {
          attack: attack.name,
          ...bound,
          steps,
          ...(reach < epsilon && { reach }),
          findsSmallest: !!attack.minimizes && spec.smallestEpsilon && epsilon === largest && steps === budgets.at(-1),
          beyondBudget: !isVisible(bound) && epsilon > largest,
        };
      }),
    );
  });
}

/** The search takes the retriever's own gradients, and goes with an attack that the caller has named. */
export function findsMargins({ smallestEpsilon, metric, surrogate, target, attacks, escalated }: RunSpec): boolean {
  const isSearched = attacks.some(({ minimizes, escalates }) => minimizes && !(escalates && escalated));
  return (smallestEpsilon || metric === MARGIN) && isSearched && surrogate === undefined && target === undefined;
}

/** The undefended trials come first, since an unaware trial scores their images. */
export function planTrials(attacks: Attacks, spec: RunSpec): AttackTrial[] {
  const undefended = undefendedTrials(attacks, spec);
  const aware = undefended.filter((trial) => spec.adaptive && (trial.steps > 0 || attackOf(attacks, trial).blackBox));
  const defended = realDefenses(spec).flatMap((defense) =>
    [{ ...CLEAN, beyondBudget: false }, ...undefended, ...aware.map((trial) => ({ ...trial, adaptive: true }))]
      .map((trial) => ({ ...trial, defense, findsSmallest: false }))
      .filter(({ attack }) => !attacks.get(attack)?.escalates || (spec.escalated?.includes(defense) ?? true)),
  );
  const isHost = ({ attack, epsilon, steps }: Trial): boolean =>
    !!attacks.get(attack)?.minimizes &&
    epsilon === at(spec.epsilon, -1) &&
    steps === (attacks.get(attack)?.steps ?? at(spec.steps, -1));
  const host = findsMargins(spec) ? undefended.find(isHost) : undefined;
  return [
    ...undefended.map((trial) => (trial === host ? { ...trial, findsMargin: true as const } : trial)),
    ...defended,
  ];
}

/** A job for each query that the log does not cover yet. */
export function planJobs(
  queries: readonly Query[],
  trials: readonly AttackTrial[],
  find: (id: string, trial: Trial) => AuditRecord | undefined,
): Job[] {
  return queries
    .map((query) => ({
      query,
      cleanRecord: find(query.id, CLEAN),
      trials: trials.filter((trial) => !find(query.id, trial)),
    }))
    .filter((job) => !job.cleanRecord || job.trials.length > 0);
}
