/** What a report is drawn from. The audit computes all of it from its log. */
import type { Estimate } from '../metrics/interval.js';

/** In fractions. `value` is `null` if the attack failed on every query, and `asr` is on the clean row. */
export type Metric = Estimate;

/** One attack at one setting, over all queries. The clean row has `attack: "none"`, and ε and steps of 0. */
export interface Row {
  readonly attack: string;
  readonly defense: string;
  readonly adaptive: boolean;
  /** In 8-bit levels. */
  readonly epsilon: number;
  /** Steps allowed in one stage. 0 for an attack that takes none. */
  readonly steps: number;
  readonly queries: number;
  /** Queries on which the attack failed. They are left out of `metrics`, and never count as robust. */
  readonly failed: number;
  /** Time spent attacking, over all queries. */
  readonly seconds: number;
  /** Gradients really taken, as a mean over queries. */
  readonly gradients: number;
  /** Median rank of the best right passage; `null` when that lies beyond the depth searched. */
  readonly medianRank: number | null;
  /** Keyed `recall@5`, `precision@5` and so on, for each K. */
  readonly metrics: Readonly<Record<string, Metric>>;
}

export interface Passage {
  readonly id: string;
  readonly text: string;
  readonly score: number;
  /** Whether it counts as a right passage for the query. */
  readonly positive: boolean;
}

/** What was retrieved for one saved image. */
export interface Outcome {
  /** The saved PNG, as an absolute path. */
  readonly image: string;
  readonly passages: readonly Passage[];
  /** Rank of the best right passage, from 1; `null` when none lies within `Summary.rankDepth`. */
  readonly rank: number | null;
}

export interface AttackOutcome extends Outcome {
  readonly attack: string;
  readonly epsilon: number;
  readonly steps: number;
  readonly gradients: number;
  /** Why the attack failed, as in "the gradient was NaN". */
  readonly failure?: string | undefined;
}

export interface QueryExample {
  readonly id: string;
  readonly question: string;
  readonly answers: readonly string[];
  readonly clean: Outcome;
  readonly attacked: readonly AttackOutcome[];
  /** The smallest ε at which `direct` took the hit away. `null`: none did. Absent: not searched for. */
  readonly smallestEpsilon?: number | null | undefined;
}

/** The part of a report that the terminal shows too. */
export interface Summary {
  /** The clean row first. */
  readonly rows: readonly Row[];
  /** Each K, ascending. The first is the headline. */
  readonly ks: readonly number[];
  readonly rankDepth: number;
  /** Queries with no labels, for which the clean top K stands for the truth. */
  readonly unlabelled: number;
  /** Among the queries with a clean hit: how many lost it first at each ε (`null`: at none tried). May be empty. */
  readonly smallestEpsilons: readonly { readonly epsilon: number | null; readonly queries: number }[];
  /** Failed self-checks: reasons to doubt the figures. */
  readonly warnings: readonly string[];
}

export interface Report extends Summary {
  /** Who the attacker is and who is hurt, in a sentence or two. */
  readonly threat: string;
  /** Facts that a reader needs beside the figures, such as what an attack knew. */
  readonly notes: readonly string[];
  /** Label and value of each setting, in the order to show. */
  readonly settings: readonly (readonly [string, string])[];
  /** Where this run departs from the HV-Attack paper. */
  readonly departures: readonly string[];
  readonly queries: readonly QueryExample[];
}
