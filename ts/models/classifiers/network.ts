import type { InputError } from '../../base/errors.js';
import type { Value } from '../../graph/graph.js';
import type { Checkpoint } from '../checkpoint.js';
import type { ModelSource } from '../hub/source.js';
import { modelError } from '../json.js';
import type { Preprocessing } from '../preprocessor.js';

/** One architecture's layers on one checkpoint's weights. */
export interface Network {
  /** [1, 3, side, side] to [1, classes]. */
  logits(pixels: Value): Value;
  /** For a transformer, which takes images of one size only. */
  readonly attending?: {
    readonly grid: number;
    readonly layers: number;
    /** To the vector that `Attending.stage` describes. */
    outputs(pixels: Value): Value;
  };
}

/** What a checkpoint's small files say. They come first, so that a model is refused before its weights are fetched. */
export interface Description {
  readonly side: number;
  readonly colours: Omit<Preprocessing, 'resize' | 'crop'>;
  readonly labels: readonly string[] | undefined;
  network(weights: Checkpoint): Network;
}

export function unsupported(source: ModelSource, what: string): InputError {
  return modelError(
    source,
    `${what} is not a supported classifier. Use a ResNet, ResNeXt, EfficientNet or ViT from timm, or a ResNet or ViT from transformers.`,
  );
}
