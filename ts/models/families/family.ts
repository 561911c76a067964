/** What a family of models declares. A family is a file in this folder, and an entry in one of three registries. */
import type { ZodType } from 'zod';
import type { TaskOptions } from '../../base/task.js';
import type { Graph, Value } from '../../graph/graph.js';
import type { Checkpoint } from '../checkpoint.js';
import type { ModelSource } from '../hub/source.js';
import type { ProcessorDefaults } from '../preprocessor.js';
import type { TextInput, Tokens } from '../tokenizer.js';
import type { ImageEncoder } from '../tower.js';

/** Two-tower models, which are also surrogates. The registry is in encoder.ts. */
export interface RetrieverFamily {
  /** As in config.json. It is part of each model's fingerprint. */
  readonly modelType: string;
  /** Reads config.json. */
  readonly config: ZodType<Architecture>;
}

/** A two-tower model, as its config describes it. */
export interface Architecture extends TextInput {
  /** Whether the text tower was trained with no attention mask, so that the padding changes an embedding. */
  readonly attendsToPadding: boolean;
  readonly dimensions: number;
  readonly imageSize: number;
  readonly processor: ProcessorDefaults;
  /** The name of a tensor that every checkpoint has. Whatever stands before it is a training wrapper's prefix. */
  readonly landmark: string;
  /** Every setting that shapes the graphs, for the model's fingerprint. */
  readonly settings: unknown;

  /** [1, 3, imageSize, imageSize] to [1, dimensions]. */
  imageGraph(weights: Checkpoint): Graph;
  /** The ids, [1, length], and the position to pool, [1], to [1, dimensions]. */
  textGraph(weights: Checkpoint, length: number): Graph;
  /** How much of a padded text must be run, and which position is pooled. */
  textWindow(tokens: Tokens): { readonly length: number; readonly pooled: number };
  /** For a model whose checkpoint does not hold it as `logit_scale`. */
  logitScale?(): Promise<number>;
}

/** Models that embed only images. The registry is in surrogate.ts. */
export interface SurrogateFamily {
  /** As in config.json. */
  readonly modelType: string;
  open(source: ModelSource, task: TaskOptions): Promise<ImageEncoder>;
}

/** Image classifiers, as timm or transformers saves them. The registry is in classifier-config.ts. */
export interface ClassifierFamily {
  /** Names that a user may give, and the hub ids that they stand for. */
  readonly shortNames: Readonly<Record<string, string>>;
  readonly timm?: TimmFormat;
  readonly transformers?: TransformersFormat;
}

/** timm's config.json names an architecture, and leaves the sizes to timm's own code. */
interface TimmFormat {
  /** What an error calls the models that are supported. */
  readonly titles: readonly string[];
  readonly architectures: RegExp;
  /** The `global_pool` that `network` builds. */
  readonly pooling: string;
  /** `heads` is undefined unless the config overrides the architecture's. */
  network(weights: Checkpoint, given: { architecture: string; side: number; heads: number | undefined }): Network;
}

interface TransformersFormat {
  readonly titles: readonly string[];
  readonly modelType: string;
  readonly processor: ProcessorDefaults;
  /** Reads config.json. A model with no `side` takes images of any size, and its processor names the size. */
  readonly config: ZodType<{ readonly side?: number; network(weights: Checkpoint): Network }>;
}

/** A classifier's layers on one checkpoint's weights. */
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
