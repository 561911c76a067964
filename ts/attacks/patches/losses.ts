/** What a patch wants of a classifier's logits, or of an embedding. */

import { at, sum } from '../../base/arrays.js';
import { combine, cosine, throughUnit, unit, type Vector } from '../../metrics/vectors.js';
import type { LossValue, Objective } from '../descent.js';

export function topClass(logits: Vector): number {
  return logits.reduce((best, logit, index) => (logit > at(logits, best) ? index : best), 0);
}

function crossEntropy(logits: Vector, label: number): LossValue {
  const most = at(logits, topClass(logits));
  const weights = Array.from(logits, (logit) => Math.exp(logit - most));
  const total = sum(weights);
  // The label's own slope is summed from the others': 1 - p rounds to zero when the model is sure.
  const slopes = weights.with(label, -sum(weights.with(label, 0)));
  return {
    loss: Math.log(total) + most - at(logits, label),
    gradient: Float32Array.from(slopes, (each) => each / total),
  };
}

export function towardClass(target: number): Objective {
  return async (logits) => crossEntropy(logits, target);
}

/**
 * Raises the target's logit over the mean of all. Cross-entropy suits a patch for all photos badly: it rests once a view
 * is won, however narrowly, and until then much of its gradient fights that one photo's own class.
 */
export function raiseClass(target: number): Objective {
  return async (logits) => ({
    loss: sum([...logits]) / logits.length - at(logits, target),
    gradient: logits.map((_, index) => 1 / logits.length - Number(index === target)),
  });
}

export function awayFromClass(label: number): Objective {
  return async (logits) => {
    const { loss, gradient } = crossEntropy(logits, label);
    return { loss: -loss, gradient: gradient.map((slope) => -slope) };
  };
}

export function towardEmbedding(target: Vector): Objective {
  const away = combine([[-1, unit(target)]]);
  return async (embedding) => ({ loss: cosine(embedding, away), gradient: throughUnit(embedding, away) });
}
