/** What the screen asks of a way to find patches, and of a database that is opened for one. */
import type { Stage } from '../graph/stage.js';
import type { RawImage, Size } from '../image/image.js';
import type { Vector } from '../metrics/vectors.js';
import type { Box, Pasting, PatchTensors } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';
import type { JudgeCalibration } from './judge/calibration.js';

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
  describe(sticker: PatchTensors, examples: readonly Example[]): Promise<Entry[]>;
  /** No image's score depends on the others in the batch, or on the threshold. */
  match(images: readonly Tensor[], entries: Entries, threshold: number): Promise<Finding[]>;
  /** How many tiles, each as much work as a photo, it cuts an image into. Absent if the shape does not matter. */
  readonly tilesOf?: (size: Size) => number;
  /** From an image's levels to its score, with the way back, for a method that has one. */
  scoreStage?(entries: Entries): Stage;
}

/** The candidates, or the most suspect region if there are none. */
export function suspects({ best, regions }: Finding): readonly Region[] {
  return regions.length > 0 ? regions : [best];
}

/** The regions' neighbours, nearest first, with only the nearest of those that share a key. */
export function distinctNeighbours(
  regions: readonly Region[],
  key: (neighbour: Neighbour) => number | string = ({ patch }) => patch,
): Neighbour[] {
  const nearest = new Map<number | string, Neighbour>();
  for (const neighbour of regions.flatMap(({ neighbours }) => neighbours).sort((a, b) => b.similarity - a.similarity)) {
    if (!nearest.has(key(neighbour))) nearest.set(key(neighbour), neighbour);
  }
  return [...nearest.values()];
}

/** A threshold, and how it was set. */
export interface Calibration {
  readonly threshold: number;
  /** The rate asked for, or `null` where the threshold is the ROC curve's best point. */
  readonly falsePositiveRate: number | null;
  readonly cleanImages: number;
  /** How many patches the database held then. */
  readonly patches: number;
  /** Whether `patches build` set it, on the few photos that it held out. */
  readonly provisional?: boolean | undefined;
}

export interface KnownPatch {
  readonly name: string;
  readonly family: string;
  /** How many patched photos are stored for it. */
  readonly examples: number;
  /** Of its pixels and mask, as `patchDigest` gives it. */
  readonly digest: string;
}

/** A patch database, opened for one method and one distance. */
export interface Detector extends Disposable {
  readonly folder: string;
  readonly method: MethodName;
  readonly distance: Distance;
  /** The encoder's name. */
  readonly encoder: string;
  readonly calibration: Calibration | undefined;
  /** The judges that were calibrated with this method and distance. */
  readonly judges: readonly JudgeCalibration[];
  readonly patches: readonly KnownPatch[];
  /** Whether a photo, by `photoDigest`, went into the database or its statistics, or set this threshold or a judge's. */
  usedPhoto(digest: string): 'build' | 'calibrate' | undefined;
  /** An image's embeddings may be remembered for as long as its tensor lives, so do not change one in place. */
  match(images: readonly Tensor[], threshold: number): Promise<Finding[]>;
  readonly tilesOf: Method['tilesOf'];
  /** From an image's levels to its score, with the way back. The dense method has one. */
  readonly scoreStage: Stage | undefined;
  /** The same database and encoder under another distance. It lives as long as this does. */
  withDistance(distance: Distance): Promise<Detector>;
  /** A stored patch's PNG file. */
  patchFile(patch: number): string;
  /** A stored patch, on white where it is transparent. */
  patchImage(patch: number): Promise<RawImage>;
  exampleImage(patch: number, example: number): Promise<RawImage>;
}
