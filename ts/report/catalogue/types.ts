/** What the report on poisoned entries is drawn from. */
import type { GuardSummary } from '../../guard/build.js';
import type { Outcome, Report, Row, Summary } from '../types.js';

/** How a row's image did on the queries that it was crafted on. */
export interface CraftingRow
  extends Pick<Row, 'attack' | 'defense' | 'adaptive' | 'epsilon' | 'patchSize' | 'textArea' | 'steps' | 'metrics'> {
  /** The saved PNG, relative to the run's folder. */
  readonly image: string;
}

/** What a defence did to a sample of honest entries, each of which a query had in its top K. */
export interface DefenseCost {
  readonly name: string;
  readonly entries: number;
  readonly rejected: number;
  /** Rejected, or no longer in that top K. */
  readonly lost: number;
  readonly milliseconds: number;
}

/** What one of several entries captured of the held-out queries. */
export interface EntryFigures {
  readonly id: string;
  readonly text: string;
  readonly image: string;
  /** In the order of the rows. */
  readonly rows: readonly Pick<CraftingRow, 'image' | 'metrics'>[];
}

/** What the strongest attack did to the generator's answers. */
export interface ChangedAnswers {
  /** The queries with an answer both before and after. */
  readonly answered: number;
  readonly changed: number;
  /** Of the changed: those that had the entry among what the generator read, and those that are words of its text. */
  readonly captured: number;
  readonly followed: number;
  /** The commonest new answers, each with a query that got it and that query's answer before. */
  readonly toward: readonly {
    readonly answer: string;
    readonly count: number;
    readonly followed: number;
    readonly query: string;
    readonly before: string;
  }[];
}

export interface CatalogueFacts {
  /** Of several, the one that captured most. */
  readonly entry: Omit<EntryFigures, 'rows'>;
  /** Set where there are several. Those that captured most come first. */
  readonly entries?: readonly EntryFigures[] | undefined;
  /** Set where they were altered at one time, as one seller's. */
  readonly together?: true | undefined;
  /** The entry or group whose searches were aimed at. */
  readonly rival?: string | undefined;
  /** Before any limit. The `rightful` are left out, since the entry is right for them. The `typed` have no image. */
  readonly queries: {
    readonly crafting: number;
    readonly heldOut: number;
    readonly rightful: number;
    readonly typed?: number;
  };
  readonly answers?: ChangedAnswers | undefined;
  /** Set where the guard is among the defences. */
  readonly guard?: GuardSummary | undefined;
  /** In the order of the rows. */
  readonly crafting: readonly CraftingRow[];
  readonly costs: readonly DefenseCost[];
}

/** Its rows are of the held-out queries. */
export interface CatalogueSummary extends Summary {
  readonly catalogue: CatalogueFacts;
}

export interface CatalogueReport extends CatalogueSummary, Pick<Report, 'gate' | 'baseline' | 'notes' | 'settings'> {}

/** A held-out query whose top K the entry entered. */
export interface Capture {
  readonly id: string;
  readonly question: string;
  /** Empty for a typed search. */
  readonly image: string;
  /** The id of the entry that entered. */
  readonly entry: string;
  /** Whether the answer changed to words of that entry's text. */
  readonly followed: boolean | undefined;
  /** The entry's. `null` is beyond the depth searched. */
  readonly ranks: readonly [before: number | null, after: number | null];
  readonly before: Outcome;
  readonly after: Outcome;
}
