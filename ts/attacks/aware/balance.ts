/** How much say a detector's score has in the next step, beside the attack's own objective. */
import type { DetectorScore } from '../../defenses/defense.js';

/** These three are in units of the tripwire's scale. The score is steered to this far under the threshold. */
const MARGIN = 0.15;
/** Further under that than this, the score has no say, and its gradient is not taken. */
const SLACK = 0.5;
/** The aim is lowered by this each time that the real detector turns away what the search took for quiet. */
const RETREAT = 0.1;
/** In the logarithm of the weight: how it follows the excess of this step, and the sum of the earlier ones. */
const PROPORTIONAL = 1;
const INTEGRAL = 0.25;
/** And what it gains once the attack has worked. */
const ONCE_WORKED = 0.7;
/** Neither side is ever silenced for good. */
const MOST_MEMORY = 2;

function clamp(value: number, most: number): number {
  return Math.max(-most, Math.min(most, value));
}

/** A Lagrange multiplier under proportional and integral control, so that no weight needs tuning for a detector. */
export class PenaltyWeight {
  /** Of the score's gradient, where both gradients have a mean magnitude of 1 and the attack's weighs 1. */
  weight = 0;
  #aim: number;
  #memory = 0;

  constructor(private readonly tripwire: Pick<DetectorScore, 'threshold' | 'scale'>) {
    this.#aim = tripwire.threshold - MARGIN * tripwire.scale;
  }

  /** `worked`: the attack's own objective asks for nothing more, so the score is all that is left. */
  update(score: number, worked: boolean): void {
    const excess = clamp((score - this.#aim) / this.tripwire.scale, 1);
    if (excess < -SLACK && !worked) {
      this.weight = 0;
      return;
    }
    this.#memory = clamp(this.#memory + INTEGRAL * excess, MOST_MEMORY);
    this.weight = Math.exp(this.#memory + PROPORTIONAL * excess + (worked ? ONCE_WORKED : 0));
  }

  retreat(score: number): void {
    this.#aim = Math.min(this.#aim, score) - RETREAT * this.tripwire.scale;
  }
}
