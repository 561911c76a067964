/** What a team should take from an audit. It is plain data, and part of results.json. */
import type { Contest, Standing } from '../defenses/judge.js';

export interface SmallestEpsilon {
  /** In 8-bit levels. `null`: no harm is shown at any ε tried, which is no evidence of safety. */
  readonly epsilon: number | null;
  /** `search`: from each query's own smallest ε. `rows`: the least tested ε with harm beyond its interval and floor. */
  readonly source: 'search' | 'rows' | null;
  /** The metric that was harmed. */
  readonly metric: string | null;
  readonly text: string;
}

export interface Gain {
  readonly against: Contest['kind'];
  /**
   * The recall that the defence wins back from the worst attack, aware ones included, as a fraction of the queries.
   * `null` where no aware attack ran, or none that can be trusted.
   */
  readonly gain: number | null;
  readonly standing: Standing;
  /** Whether an attack still does harm behind it, beyond the interval. */
  readonly stillHarmed: boolean;
}

export interface RankedDefense {
  readonly name: string;
  /** For each kind of attack that did harm with no defence. */
  readonly gains: readonly Gain[];
  /** The recall that clean images lose behind it, as a fraction of the queries. */
  readonly cleanCost: number | null;
  readonly milliseconds: number;
}

export interface Decision {
  /** Who the attacker is. */
  readonly attacker: string;
  /** What they hold, and what their image goes through. */
  readonly reach: string;
  readonly hurt: string;
  readonly smallestEpsilon: SmallestEpsilon;
  /** The best first. */
  readonly defenses: readonly RankedDefense[];
  /** What to do first. */
  readonly first: string;
}
