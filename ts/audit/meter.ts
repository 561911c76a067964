import { ATTACKS } from '../attacks/catalogue.js';
import type { AttackSettings } from '../attacks/settings.js';
import { sum } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { AttackTrial, Job } from './plan.js';
import { PROBE_STEPS } from './smallest.js';

/** One trial on one batch. It may take more or fewer steps than were expected, and counts as expected. */
export interface Stretch {
  advance(steps: number): void;
  finish(): void;
}

/**
 * Counts an audit's work in steps. Scoring a picture in float32 takes about as long as an int8 gradient, and is one.
 */
export class Meter {
  readonly total: number;
  #done = 0;

  constructor(
    jobs: readonly Job[],
    private readonly settings: AttackSettings,
    private readonly onProgress: TaskOptions['onProgress'],
  ) {
    this.total = sum(jobs.map(({ trials }) => 1 + sum(trials.map((trial) => this.#cost(trial)))));
  }

  /** `trial` is absent for the clean pictures. */
  begin(trial: AttackTrial | undefined, queries: number): Stretch {
    const end = this.#done + queries * (trial ? this.#cost(trial) : 1);
    const advance = (steps: number): void => {
      this.#done = Math.min(this.#done + steps, end);
      this.onProgress?.({ label: 'Attacking', done: this.#done, total: this.total, unit: 'steps' });
    };
    advance(0);
    return { advance, finish: () => advance(end) };
  }

  #cost({ attack, steps, findsSmallest }: AttackTrial): number {
    return 1 + ATTACKS[attack].gradients(steps, this.settings) + (findsSmallest ? Math.min(steps + 2, PROBE_STEPS) : 0);
  }
}
