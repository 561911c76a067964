import type { Device } from '../../graph/gpu/device.js';
import type { Stage } from '../../graph/stage.js';
import type { Tensor } from '../../native/tensor.js';
import type { Precision } from '../tower.js';

/** An image classifier. An image is squashed whole to its input, with no crop, so that no patch is cut away. */
export interface Classifier extends Disposable {
  /** The hub id, or the folder's absolute path. */
  readonly name: string;
  /** For a model on the hub, the commit that was loaded. */
  readonly commit?: string | undefined;
  /** The side of the images that it was trained on. */
  readonly side: number;
  readonly classes: number;
  /** Each class's name, where the checkpoint has them. */
  readonly labels: readonly string[] | undefined;
  /** Always in float32. */
  logits(images: readonly Tensor[]): Promise<Float32Array[]>;
  /** From an image's own levels to its logits, with its backward pass. A smaller `side` is faster. */
  stage(precision: Precision, side?: number, device?: Device): Promise<Stage>;
  /** For a transformer. */
  readonly attention?: Attending | undefined;
}

export interface Attending {
  /** How many tokens lie along each side of the image. */
  readonly grid: number;
  readonly layers: number;
  /**
   * To one vector: the logits, then for each layer the attention that each token receives, averaged over heads and
   * queries. A layer has 1 + grid² values, the class token's first.
   */
  stage(precision: Precision, device?: Device): Promise<Stage>;
}
