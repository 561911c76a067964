/** What a file of embeddings must hold. */
import { at } from '../../base/arrays.js';
import type { Entry } from '../../data/corpus.js';
import { quoted } from '../../data/problems.js';
import { dot, type Vector } from '../../metrics/vectors.js';
import type { Matrix } from './matrix.js';

export type Modality = 'text' | 'image';

export interface Wanted {
  readonly file: string;
  readonly modality: Modality;
  /** The whole corpus. */
  readonly entries: readonly Entry[];
  /** The places in it of the entries that have this modality. */
  readonly places: readonly number[];
  readonly retriever: string;
  readonly dimensions: number;
}

/** Embeddings that have been found whole and usable. */
export interface Found {
  readonly matrix: Matrix;
  /** For each of the `places`, its row of the matrix. */
  readonly rows: readonly number[];
}

export function idAt({ entries, places }: Wanted, index: number): string {
  return quoted(at(entries, at(places, index)).id);
}

export function otherDimensions({ retriever, dimensions }: Wanted, found: number): string {
  return `${found} dimensions, but ${retriever} gives ${dimensions}. Name the model that made the embeddings with --retriever.`;
}

/** Why a vector has no direction in float32, which is how it is searched. */
export function faultOf(vector: Vector): string | undefined {
  const power = Math.fround(dot(vector, vector));
  if (power >= 1e-30 && power <= 1e30) return undefined;
  if (!vector.every(Number.isFinite)) return 'holds NaN or an infinity';
  return vector.every((value) => value === 0) ? 'is all zeros' : 'is too long or too short for float32';
}
