/** How much say a detector's score has in the next step, beside the attack's own objective. */
import type { Tripwire } from '../../defenses/defense.js';

const T = JSON.parse(process.env.TUNE ?? '{}');
/** These three are in units of the tripwire's scale. The score is steered to this far under the threshold. */
const MARGIN = T.margin ?? 0.15;
/** Further under that than this, the score has no say, and its gradient is not taken. */
const SLACK = T.slack ?? 0.5;
/** The aim is lowered by this each time that the real detector turns away what the search took for quiet. */
const RETREAT = 0.1;
/** In the logarithm of the weight: how it follows the excess of this step, and the sum of the earlier ones. */
const PROPORTIONAL = T.p ?? 1;
const INTEGRAL = T.i ?? 0.25;
/** Neither side is ever silenced for good. */
const MOST_MEMORY = 2;

function clamp(value: number, most: number): number {
  return Math.max(-most, Math.min(most, value));
}

/** A Lagrange multiplier under proportional and integral control, so that no weight needs tuning for a detector. */
export class Balance {
  /** Of the score's gradient, where both gradients have a mean magnitude of 1 and the attack's weighs 1. */
  weight = 0;
  #aim: number;
  #memory = 0;

  constructor(private readonly tripwire: Pick<Tripwire, 'threshold' | 'scale'>) {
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
    this.weight = Math.exp(this.#memory + PROPORTIONAL * excess + (worked ? (T.w ?? 0.7) : 0) + (T.b ?? 0));
  }

  retreat(score: number): void {
    this.#aim = Math.min(this.#aim, score) - RETREAT * this.tripwire.scale;
  }
}
