import type { ClassifierEffect, RetrieverEffect } from './measure.js';
import type { PatchRecipe } from './options.js';

export interface CraftResult {
  /** The absolute path of the patch, or of the folder. */
  readonly out: string;
  readonly recipe: PatchRecipe;
  /** `name` is `null` where the checkpoint names no classes. */
  readonly targetClass: { readonly index: number; readonly name: string | null } | null;
  readonly targetText: string | null;
  readonly trainingImages: number;
  /** Held out for `brown`. The other attacks are measured on the very photos that they were made for. */
  readonly measuredImages: number;
  /** Empty if nothing was measured. */
  readonly classifiers: readonly ClassifierEffect[];
  readonly retriever: RetrieverEffect | null;
}
