/** What the database and the screen ask of a way to find patches. */
import type { Stage } from '../graph/stage.js';
import type { Size } from '../image/headers/header.js';
import type { Vector } from '../metrics/vectors.js';
import type { Box, Pasting, Sticker } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';

export const METHODS = ['dense', 'paper'] as const;
export type MethodName = (typeof METHODS)[number];

export const DISTANCES = ['cosine', 'l2', 'l1', 'wasserstein'] as const;
export type Distance = (typeof DISTANCES)[number];

/** A stored patch on a stored photo. */
export interface Example {
  readonly pasting: Pasting;
  /** The photo with the patch on. */
  readonly pixels: Tensor;
}

/** A vector to store for a patch. */
export interface Entry {
  readonly vector: Vector;
  /** Which of the examples it came from, if from one alone. */
  readonly example?: number | undefined;
}

export interface Neighbour {
  /** The patch's place in the database. */
  readonly patch: number;
  /** The place, among that patch's examples, of the one that the entry came from. */
  readonly example?: number | undefined;
  /** The cosine, or the distance negated: higher is nearer. */
  readonly similarity: number;
}

/** One method's stored vectors, under one distance. */
export interface Entries {
  /** At most `k` for each query, nearest first. */
  nearest(queries: readonly Vector[], k: number): Promise<Neighbour[][]>;
  /** The stored vector with the highest cosine. */
  nearestVector(query: Vector): Promise<Vector | undefined>;
}

export interface Region {
  /** In the image's own pixels. */
  readonly box: Box;
  readonly score: number;
  /** Nearest first. A patch may come more than once. */
  readonly neighbours: readonly Neighbour[];
}

export interface Finding {
  /** The highest-scoring region, whatever the threshold. Its score is the image's, and higher is more suspect. */
  readonly best: Region;
  /** The regions that reach the threshold, best first. */
  readonly regions: readonly Region[];
}

export interface Method extends Disposable {
  describe(sticker: Sticker, examples: readonly Example[]): Promise<Entry[]>;
  /** No image's score depends on the others in the batch, or on the threshold. */
  match(pictures: readonly Tensor[], entries: Entries, threshold: number): Promise<Finding[]>;
  /** How many tiles, each as much work as a photo, it cuts an image into. Absent if the shape does not matter. */
  readonly tilesOf?: (size: Size) => number;
  /** From an image's levels to its score, with the way back, for a method that has one. */
  scoreStage?(entries: Entries): Stage;
}
