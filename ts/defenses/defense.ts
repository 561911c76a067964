/** What stands between an upload and the system: a filter that changes it, or a detector that may reject it. */
import type { Draws } from '../base/draws.js';
import type { Scope } from '../base/scope.js';
import type { Stage } from '../graph/stage.js';
import type { Box } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';

export interface Upload {
  /** [height, width, 3] levels. */
  readonly pixels: Tensor;
  /** A random defence's choices for this image. An attacker never gets the stream that scores it. */
  readonly draws: Draws;
}

export interface Defended {
  /** What the system sees, of the upload's size. It may be the upload's own tensor, or else it belongs to the scope. */
  readonly pixels: Tensor;
  /** Whether the upload is turned away. */
  readonly rejected: boolean;
  /** From a defence that detects or locates. Higher is more suspect. */
  readonly score?: number | undefined;
  /** What it blanked or redrew. */
  readonly boxes?: readonly Box[] | undefined;
}

/** A score that an attacker must keep under a threshold. */
export interface DetectorScore {
  /** From an image's levels to its score alone, as a tensor of one value, with the way back. */
  readonly stage: Stage;
  readonly threshold: number;
  /** A change of score that is large: about the gap between a usual clean image and the threshold. */
  readonly scale: number;
}

/** What an attacker who knows the defence can differentiate. */
export interface Awareness {
  /**
   * From an image's levels to the levels that the system sees. The way back is exact where there is one, and straight
   * through elsewhere. A random defence calls `drawsOf` for each item of the batch, on each pass.
   */
  readonly through?: ((drawsOf: (item: number) => Draws) => Stage) | undefined;
  readonly detector?: DetectorScore | undefined;
}

export interface Defense extends Disposable {
  /** As rows show it: `jpeg`, or `jpeg:75` where the setting is not the default. It holds no path. */
  readonly name: string;
  /** Differs whenever a result could, so a run pins it. */
  readonly identity: string;
  readonly random: boolean;
  /** No image's result depends on the others in the batch. */
  apply(uploads: readonly Upload[], scope: Scope, signal?: AbortSignal): Promise<Defended[]>;
  awareness(): Promise<Awareness>;
}
