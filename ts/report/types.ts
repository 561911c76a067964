/** What a report is drawn from. The audit computes all of it from its log. */

import type { AttackTraits } from '../attacks/attack.js';
import type { Bound } from '../attacks/bounds.js';
import type { Estimate } from '../metrics/statistics.js';

/** In fractions. `value` is `null` if the attack failed on every query, and `asr` is on the clean row. */
export type Metric = Estimate;

/**
 * One attack at one setting, over all queries. The clean row has `attack: "none"`, and ε and steps of 0. A
 * `worst-case` row takes, for each query and metric, the most harmful of the other rows at its ε.
 */
export interface Row extends Bound {
  readonly attack: string;
  /**
   * Each defence has a clean row too. Under a defence, ASR* is still taken from the undefended clean row, so the clean
   * row's is the defence's cost. A rejected attack scores as the undefended clean image, and a rejected clean one 0.
   */
  readonly defense: string;
  /** Whether the attacker knew the defence. */
  readonly adaptive: boolean;
  /** Steps allowed in one stage. 0 for an attack that takes none. */
  readonly steps: number;
  /** Set where the steps are too few to use all of `epsilon`. The figures hold for this many levels only. */
  readonly reach?: number | undefined;
  readonly queries: number;
  /** Queries on which the attack failed. They are left out of `metrics`, and never count as robust. */
  readonly failed: number;
  /** Time spent attacking, over all queries. */
  readonly seconds: number;
  /** Gradients really taken, as a mean over queries. */
  readonly gradients: number;
  /** For `auto`: how many images each of its stages worked on. */
  readonly stages?: Readonly<Record<string, number>> | undefined;
  /** Median rank of the best right passage; `null` when that lies beyond the depth searched. */
  readonly medianRank: number | null;
  /** With `--group-by`: what became of the queries whose clean image found the very entry, in the smallest K. */
  readonly grades?: Grades | undefined;
  /** With a generator: empty replies and refusals. They are left out of the answers' metrics. */
  readonly undetermined?: number | undefined;
  /** Set on the control above the attacker's largest ε. Such a row is there for scale, and no verdict rests on it. */
  readonly beyondBudget?: true | undefined;
  /** Set on one of `Summary.floors` while a table shows it among the attacks. */
  readonly floor?: true | undefined;
  /**
   * Keyed `recall@5`, `precision@5` and so on, for each K. With a generator, `vqa`, `em` and `contains` cover the
   * queries that have answers, and `changed` is the share of answers that differ from the clean one. A targeted attack has
   * `target@1`, the share whose chosen passage came first, and `followed`, the share whose answer came from it.
   * Under a detector, `rejected` is the share of uploads that it turned away. Those last four have no ASR*.
   * Nor has `certified@5`, behind masking: the share of queries whose hit no one patch of its size can take.
   */
  readonly metrics: Readonly<Record<string, Metric>>;
}

/** Counts of queries. */
export interface Grades {
  /** It was still found. */
  readonly exact: number;
  /** It was not, and another entry of its group was. */
  readonly sameGroup: number;
  readonly unrelated: number;
}

export type EntryImage = (id: string) => Promise<string | undefined>;

export interface Passage {
  readonly id: string;
  readonly text: string;
  /** Absent where a service gave none. */
  readonly score?: number | undefined;
  /** Whether it counts as a right passage for the query. */
  readonly positive: boolean;
  /** Set where it counts only as another entry of the right one's group. */
  readonly sameGroup?: boolean | undefined;
  /** Set where it was retrieved with another image than its own: the altered file, as an absolute path. */
  readonly image?: string | undefined;
}

/** What the generator said. */
export interface Answer {
  /** `null` when it is undetermined. */
  readonly text: string | null;
  /** Why it is, as in "the reply was empty". */
  readonly undetermined?: string | undefined;
  /** Whether it matches one of the query's answers. Absent if it is undetermined, or the query has none. */
  readonly right?: boolean | undefined;
}

/** The passage that a targeted attack pulled up. */
export interface Target {
  readonly id: string;
  readonly text: string;
  /** After the attack, from 1; `null` beyond `Summary.rankDepth`. */
  readonly rank: number | null;
  /** Whether the answer changed to words of this passage. Absent without a determined answer. */
  readonly followed?: boolean | undefined;
}

/** What became of an image behind a defence. An aware attacker sent an image of its own. */
export interface DefendedOutcome extends Pick<Outcome, 'rank' | 'answer'> {
  readonly defense: string;
  readonly adaptive: boolean;
  readonly rejected?: boolean | undefined;
  readonly failure?: string | undefined;
}

/** What was retrieved for one saved image. */
export interface Outcome {
  /** The saved PNG, as an absolute path. */
  readonly image: string;
  readonly passages: readonly Passage[];
  /** Rank of the best right passage, from 1; `null` when none lies within `Summary.rankDepth`. */
  readonly rank: number | null;
  /** Absent without a generator. */
  readonly answer?: Answer | undefined;
  /** Absent where no defence was named. */
  readonly defended?: readonly DefendedOutcome[] | undefined;
}

export interface AttackOutcome extends Outcome, Bound {
  readonly attack: string;
  /** What it printed on the image. */
  readonly words?: string | undefined;
  readonly steps: number;
  /** As in its row. */
  readonly reach?: number | undefined;
  readonly gradients: number;
  /** Why the attack failed, as in "the gradient was NaN". */
  readonly failure?: string | undefined;
  /** The saved PNG that the generator saw, as an absolute path, where that is not `image`. */
  readonly generatorImage?: string | undefined;
  readonly target?: Target | undefined;
}

export interface QueryExample {
  readonly id: string;
  readonly question: string;
  readonly answers: readonly string[];
  /** Of its right entry, with `--group-by`. */
  readonly group?: string | undefined;
  readonly clean: Outcome;
  readonly attacked: readonly AttackOutcome[];
  /** The smallest ε at which the search took the hit away. `null`: none did. Absent: not searched for. */
  readonly smallestEpsilon?: number | null | undefined;
  /** The least root-mean-square change that took the hit, in levels. 0: it had none. `null`: none did. */
  readonly margin?: number | null | undefined;
}

/** In levels of root-mean-square change. A query with no clean hit counts as 0, and `null` lies above every margin found. */
export interface MarginSummary {
  /** Those that have a margin. */
  readonly queries: number;
  readonly withoutHit: number;
  readonly notTaken: number;
  readonly median: number | null;
  /** The median's 95% interval. */
  readonly low: number | null;
  readonly high: number | null;
  /** The share of the clean hits that a change of at most `margin` takes. */
  readonly curve: readonly (Pick<Estimate, 'value' | 'low' | 'high'> & { readonly margin: number })[];
}

interface DefenseSummary {
  readonly name: string;
  /** The median time that it adds to an upload. */
  readonly milliseconds: number;
  /** For masking: the size of the patch that `certified@K` holds for. */
  readonly patchSize?: number | undefined;
}

/** What an attack says of itself. No report tests an attack's name. */
export type AttackFacts = Pick<
  AttackTraits,
  'name' | 'summary' | 'control' | 'family' | 'stages' | 'minimizes' | 'escalates' | 'imported' | 'blackBox'
>;

/** The part of a report that the terminal shows too. */
export interface Summary {
  /** Those that the rows name. */
  readonly attacks: readonly AttackFacts[];
  /** The clean row first. */
  readonly rows: readonly Row[];
  /** Absent where none was named. */
  readonly defenses?: readonly DefenseSummary[] | undefined;
  /** Each K, ascending. The first is the headline. */
  readonly ks: readonly number[];
  readonly rankDepth: number;
  /** Queries with no labels, for which the clean top K stands for the truth. */
  readonly unlabelled: number;
  /** Among the queries with a clean hit: how many lost it first at each ε (`null`: at none tried). May be empty. */
  readonly smallestEpsilons: readonly { readonly epsilon: number | null; readonly queries: number }[];
  /** Absent where no margin was searched for. */
  readonly margin?: MarginSummary | undefined;
  /** The model or models that the attacks were crafted on, where that is not the retriever that is scored. */
  readonly surrogate?: string | undefined;
  /** The user's own service, where that is what is scored. */
  readonly target?: string | undefined;
  /** What the server does to every upload, as in `resize:1024,jpeg:80`. */
  readonly preprocess?: string | undefined;
  /**
   * What changes with no attacker. The `attack` of each is `reencode` (the clean image saved as JPEG, where queries
   * have no labels) or `repeat` (the clean image asked about again, where a server writes the answers).
   */
  readonly floors?: readonly Row[] | undefined;
  /** Of the audit's settings, those that the decision needs. Default: the `query` threat. */
  readonly config?:
    | { readonly threat: string; readonly generatorAccess?: string | undefined; readonly guard?: string | undefined }
    | undefined;
  /** The HTML report's absolute path, in the run's folder. */
  readonly report?: string;
  /** Failed self-checks: reasons to doubt the figures. */
  readonly warnings: readonly string[];
}

/** What a gate for CI found. */
export interface GateVerdict {
  readonly verdict: string;
  readonly reason: string;
  /** Set where it would pass, but has yet to meet the stronger attacks. */
  readonly untried?: true;
}

export interface Report extends Summary {
  /** Of `--max-asr`. */
  readonly gate?: GateVerdict | undefined;
  /** Of `--baseline`. */
  readonly baseline?: GateVerdict | undefined;
  /** Facts that a reader needs beside the figures, such as what an attack knew. */
  readonly notes: readonly string[];
  /** Label and value of each setting, in the order to show. */
  readonly settings: readonly (readonly [string, string])[];
  /** Where this run departs from the HV-Attack paper. */
  readonly departures: readonly string[];
  readonly queries: readonly QueryExample[];
  readonly entryImage?: EntryImage;
}
