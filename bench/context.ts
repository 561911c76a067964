import { join } from 'node:path';
import { lazy } from '../dist/base/lazy.js';
import { packagePath } from '../dist/base/package.js';
import { buildIndex } from '../dist/index.js';
import type { Peaks } from '../dist/native/machine.js';
import type { Peer } from './peer.js';

export interface Settings {
  readonly retriever: string;
  readonly queries: string;
  /** Absent: the demo's passages are indexed. */
  readonly index?: string;
  /** A patch database. Absent: the built-in one. */
  readonly db?: string;
  readonly threads: number;
  readonly runs: number;
}

/** One line of the results. */
export interface Line {
  readonly name: string;
  readonly text: string;
  /** The same figures, for `--json`. */
  readonly figures: object;
}

export interface Context extends Settings {
  /** A folder that is removed afterwards. */
  readonly scratch: string;
  readonly peaks: Peaks;
  readonly peer: Peer | undefined;
  indexFolder(): Promise<string>;
  print(line: Line): void;
}

export type Section = (context: Context) => Promise<void>;

export function indexOnDemand({ index, retriever }: Settings, scratch: string): () => Promise<string> {
  return lazy(async () => {
    if (index) return index;
    const out = join(scratch, 'index');
    await buildIndex({ corpus: packagePath('demo', 'passages.jsonl'), out, retriever });
    return out;
  });
}

/** Three significant digits. */
export function short(value: number): string {
  return Number(value.toPrecision(3)).toLocaleString('en');
}

export function percent(share: number): string {
  return `${(100 * share).toFixed(1)}%`;
}
