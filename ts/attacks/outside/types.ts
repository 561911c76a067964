/** What a user's own whole attack is given, and gives back. docs/outside-attacks.md describes it. */
import type { Hit } from '../../rag/collection.js';
import type { LossFunction, ObjectiveContext } from '../custom.js';

/** [height, width, 3] RGB levels. They are rounded, and held to 0..255, as saving them would. */
export type Levels = ArrayLike<number>;

export interface CraftContext extends ObjectiveContext {
  /** The unaltered image, upright, as [height, width, 3] RGB levels. It is the attack's own copy. */
  readonly pixels: Uint8Array;
  readonly width: number;
  readonly height: number;
  /** The largest change to any level. */
  readonly epsilon: number;
  /** 0 for a `stepless` attack. */
  readonly steps: number;
  /** How many entries the system retrieves. */
  readonly k: number;
  /** The run's seed. Mix it with `id` for a stream of the query's own. */
  readonly seed: number;
  readonly signal: AbortSignal;
  isRight(entry: Hit): boolean;
  /** The float32 embedding of an upload that meets no defence. */
  embed(pixels: Levels): Promise<Float32Array>;
  /**
   * The loss, and d loss / d pixels, through the model, the upload path and any known defence. Where the loss says
   * `done`, no gradient is taken, and it is all zeros.
   */
  gradient(pixels: Levels, loss: LossFunction): Promise<{ loss: number; gradient: Float32Array; done: boolean }>;
  /** Only in a row whose attacker knows the defence. */
  readonly defense?: {
    readonly name: string;
    /** Runs the real defence. `embedding` is of the image that it passes on. */
    verdict(pixels: Levels): Promise<{ rejected: boolean; score: number | undefined; embedding: Float32Array }>;
    /** For a defence that acts once a score reaches a threshold. */
    readonly detector?: {
      readonly threshold: number;
      /** The score, and d score / d pixels. */
      gradient(pixels: Levels): Promise<{ score: number; gradient: Float32Array }>;
    };
  };
}

export interface WholeAttack {
  /** Names its rows and its folder of images. Default: its module's name, or `custom`. */
  readonly name?: string | undefined;
  /** It takes no steps: it has one row for each ε whatever `steps` is, and no aware row. */
  readonly stepless?: boolean | undefined;
  /** Called once for each query and row. Gives the altered image's levels, or the bytes of an image file. */
  craft(context: CraftContext): Levels | Promise<Levels>;
}
