import type { Graph } from '../../graph/graph.js';
import type { Checkpoint } from '../checkpoint.js';
import type { ProcessorDefaults } from '../preprocessor.js';
import type { Tokens } from '../tokenizer.js';

/** A two-tower model, as its config.json describes it. */
export interface Architecture {
  readonly family: 'siglip' | 'clip';
  readonly dimensions: number;
  readonly imageSize: number;
  readonly textLength: number;
  readonly vocabulary: number;
  /** The id that the text tower pools at, where the config names one. */
  readonly endToken?: number | undefined;
  readonly processor: ProcessorDefaults;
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
