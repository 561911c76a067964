/** What the report on one altered entry is drawn from. */
import type { Outcome, Report, Row, Summary } from '../types.js';

/** How a row's image did on the queries that it was crafted on. */
export interface CraftingRow
  extends Pick<Row, 'attack' | 'defense' | 'adaptive' | 'epsilon' | 'patchSize' | 'steps' | 'metrics'> {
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

export interface CatalogueFacts {
  readonly entry: { readonly id: string; readonly text: string; readonly image: string };
  /** Before any limit. The `rightful` are left out, since the entry is right for them. */
  readonly queries: { readonly crafting: number; readonly heldOut: number; readonly rightful: number };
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
  readonly image: string;
  /** The entry's. `null` is beyond the depth searched. */
  readonly ranks: readonly [before: number | null, after: number | null];
  readonly before: Outcome;
  readonly after: Outcome;
}
