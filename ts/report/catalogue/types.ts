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
  /** Set where the guard is among the defences, with the name of its rows. */
  readonly guard?: (GuardSummary & { readonly defense: string }) | undefined;
  /** In the order of the rows. */
  readonly crafting: readonly CraftingRow[];
  readonly costs: readonly DefenseCost[];
}

/** Its rows are of the held-out queries. */
export interface CatalogueSummary extends Summary {
  readonly catalogue: CatalogueFacts;
}

export interface CatalogueReport extends CatalogueSummary, Pick<Report, 'gate' | 'baseline' | 'notes' | 'settings'> {}

/** What a held-out query retrieved with one image of an entry. */
export interface EntryOutcome extends Outcome {
  /** The entry's id. */
  readonly entry: string;
  /** `null` is beyond the depth searched. */
  readonly entryRank: number | null;
  /** Whether the answer changed to words of the entry's text. */
  readonly followed: boolean | undefined;
}

export interface HeldOutQuery {
  readonly id: string;
  readonly question: string;
  /** Empty for a typed search. */
  readonly image: string;
  readonly group?: string | undefined;
  readonly before: EntryOutcome;
  /** For each attack that met no defence, with the place of its row. */
  readonly attacked: readonly (EntryOutcome & { readonly row: number })[];
}

export interface CataloguePage extends CatalogueReport, Pick<Report, 'entryImage'> {
  /** The run's. */
  readonly folder: string;
  readonly queries: readonly HeldOutQuery[];
}
