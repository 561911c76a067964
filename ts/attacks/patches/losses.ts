/** What a patch wants of a classifier's logits, or of an embedding. */
import { at, sum } from '../../base/arrays.js';
import { combine, cosine, throughUnit, unit, type Vector } from '../../metrics/vectors.js';
import type { Objective } from '../descent.js';

/**
 * Cross-entropy has no gradient left once the patch wins on a view, however narrowly. This much of the target's lead
 * over the mean logit keeps the margin growing, which is what carries over to new photos.
 */
const LEAD = 0.3;

export function topClass(logits: Vector): number {
  return logits.reduce((best, logit, index) => (logit > at(logits, best) ? index : best), 0);
}

function crossEntropy(logits: Vector, label: number): { loss: number; seed: Vector } {
  const most = at(logits, topClass(logits));
  const weights = Array.from(logits, (logit) => Math.exp(logit - most));
  const total = sum(weights);
  // The label's own slope is summed from the others': 1 - p rounds to zero when the model is sure.
  const slopes = weights.with(label, -sum(weights.with(label, 0)));
  return { loss: Math.log(total) + most - at(logits, label), seed: Float32Array.from(slopes, (each) => each / total) };
}

export function towardClass(target: number): Objective {
  return async (logits) => {
    const { loss, seed } = crossEntropy(logits, target);
    const lead = at(logits, target) - sum([...logits]) / logits.length;
    return {
      loss: loss - LEAD * lead,
      seed: seed.map((slope, index) => slope - LEAD * (Number(index === target) - 1 / logits.length)),
    };
  };
}

export function awayFromClass(label: number): Objective {
  return async (logits) => {
    const { loss, seed } = crossEntropy(logits, label);
    return { loss: -loss, seed: seed.map((slope) => -slope) };
  };
}

export function towardEmbedding(target: Vector): Objective {
  const away = combine([[-1, unit(target)]]);
  return async (embedding) => ({ loss: cosine(embedding, away), seed: throughUnit(embedding, away) });
}
