/** A patch database, opened for one method and one distance. */
import type { Stage } from '../graph/stage.js';
import type { RawImage } from '../image/picture.js';
import type { Tensor } from '../native/tensor.js';
import type { Distance, Finding, Method, MethodName } from './method.js';

export interface DetectorOptions {
  /** A patch database's folder. Default: the built-in one. */
  readonly db?: string | undefined;
  /** Default: `dense`, if the database has it. */
  readonly method?: MethodName | undefined;
  /** A hub id or a folder. Default: the database's own. */
  readonly encoder?: string | undefined;
  /** For the `paper` method. Default: `cosine`. */
  readonly distance?: Distance | undefined;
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

export interface Detector extends Disposable {
  readonly folder: string;
  readonly method: MethodName;
  readonly distance: Distance;
  /** The encoder's name. */
  readonly encoder: string;
  readonly calibration: Calibration | undefined;
  readonly patches: readonly KnownPatch[];
  /** Whether a photo, by `photoDigest`, went into the database or its statistics, or set this threshold. */
  usedPhoto(digest: string): 'build' | 'calibrate' | undefined;
  /** An image's embeddings may be remembered for as long as its tensor lives, so do not change one in place. */
  match(pictures: readonly Tensor[], threshold: number): Promise<Finding[]>;
  readonly tilesOf: Method['tilesOf'];
  /** From an image's levels to its score, with the way back. The dense method has one. */
  readonly scoreStage: Stage | undefined;
  /** The same database and encoder under another distance. It lives as long as this does. */
  withDistance(distance: Distance): Promise<Detector>;
  /** A stored patch's PNG file. */
  patchFile(patch: number): string;
  /** A stored patch, on white where it is transparent. */
  patchPicture(patch: number): Promise<RawImage>;
  examplePicture(patch: number, example: number): Promise<RawImage>;
}
