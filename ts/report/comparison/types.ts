/** What changed from run A to run B. */
import type { Difference } from '../../metrics/difference.js';
import type { Row } from '../types.js';

export type RowId = Pick<Row, 'attack' | 'defense' | 'adaptive' | 'epsilon' | 'patchSize' | 'steps' | 'reach'>;

export interface MetricChange extends Difference {
  /** Those that could be scored in both runs. `a` and `b` are means over these alone. */
  readonly queries: number;
  /** For whoever runs the system. `within`: the interval holds 0. */
  readonly change: 'better' | 'worse' | 'within';
}

export interface RowChange extends RowId {
  /** Keyed as in a run's rows. `null`: no query could be scored in both runs. */
  readonly metrics: Readonly<Record<string, MetricChange | null>>;
}

export interface SettingChange {
  readonly name: string;
  readonly a: string;
  readonly b: string;
}

export interface Comparison {
  /** What got better or worse beyond its interval, and what did not. */
  readonly finding: string;
  /** The folders, as absolute paths. */
  readonly a: string;
  readonly b: string;
  /** Only the `paired` are compared. The `altered` have one id in both runs, but another image or question. */
  readonly queries: {
    readonly paired: number;
    readonly onlyInA: number;
    readonly onlyInB: number;
    readonly altered: number;
  };
  readonly settings: readonly SettingChange[];
  /** Those that both runs have, the clean row first. */
  readonly rows: readonly RowChange[];
  readonly onlyInA: readonly RowId[];
  readonly onlyInB: readonly RowId[];
  readonly warnings: readonly string[];
}
