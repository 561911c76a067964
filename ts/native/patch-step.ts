import { addon } from './addon.js';
import type { Sticker } from './patches.js';
import { changing } from './placing.js';
import type { Tensor } from './tensor.js';

/** In the order of cpp/kernels/patch_step.h. */
export const OPTIMIZERS = ['sign', 'adam', 'sgd'] as const;
export type Optimizer = (typeof OPTIMIZERS)[number];

export interface PatchRule {
  readonly optimizer: Optimizer;
  /** In levels. */
  readonly rate: number;
  readonly momentum: number;
  /** The weight of total variation, beside a gradient whose mean magnitude is 1. */
  readonly smooth: number;
  /** How many steps came before this one. */
  readonly taken: number;
}

export interface PatchStep extends Sticker {
  readonly gradient: Tensor;
  /** [2, height, width, 3] floats: the optimizer's memory, zero at first. */
  readonly moments: Tensor;
  readonly rule: PatchRule;
}

/** Moves each patch's `levels` downhill in place, within 0..255. Gives each gradient's sum of magnitudes. */
export function patchStep(items: readonly PatchStep[]): Promise<number[]> {
  return changing(
    items.flatMap(({ levels, moments }) => [levels, moments]),
    items.flatMap(({ mask, gradient }) => [mask, gradient]),
    (of) =>
      addon().patchStep(
        items.map(({ levels, mask, gradient, moments, rule }) => ({
          levels: of(levels),
          mask: of(mask),
          gradient: of(gradient),
          moments: of(moments),
          rule: { ...rule, optimizer: OPTIMIZERS.indexOf(rule.optimizer) },
        })),
      ),
  );
}
