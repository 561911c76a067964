import { at, range, sum } from '../../base/arrays.js';

/** X-Transfer's settings: the weight of exploration, and how fast an arm's average forgets. */
const EXPLORATION = 2;
const RATE = 0.01;

/** Chooses surrogates by an upper confidence bound. The reward is the loss, so the least fooled are chosen most. */
export class Bandit {
  readonly pulls: number[];
  readonly #rewards: number[];

  constructor(arms: number) {
    this.pulls = new Array<number>(arms).fill(0);
    this.#rewards = new Array<number>(arms).fill(0);
  }

  /** The `count` arms with the highest bounds. One that was never pulled comes first. */
  choose(count: number): number[] {
    const spread = EXPLORATION * Math.log(sum(this.pulls));
    const bounds = this.pulls.map((pulls, arm) =>
      pulls === 0 ? Number.MAX_VALUE : at(this.#rewards, arm) + Math.sqrt(spread / pulls),
    );
    return range(bounds.length)
      .sort((a, b) => at(bounds, b) - at(bounds, a))
      .slice(0, count);
  }

  reward(arm: number, value: number): void {
    const pulls = at(this.pulls, arm) + 1;
    this.pulls[arm] = pulls;
    // A plain mean at first: an average that starts from zero would favour whichever arm was pulled most.
    const rate = Math.max(RATE, 1 / pulls);
    this.#rewards[arm] = (1 - rate) * at(this.#rewards, arm) + rate * value;
  }
}
