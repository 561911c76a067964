import type { AttackSettings } from '../attacks/settings.js';
import { sum } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { Pace } from './pace.js';
import { type AttackTrial, attackOf, type Catalogue, type Job } from './plan.js';
import { PROBE_STEPS } from './smallest.js';

/** One trial on one batch. It may take more or fewer steps than were expected, and counts as expected. */
export interface Stretch {
  advance(steps: number): void;
  finish(): void;
}

/**
 * Counts an audit's work in steps. Scoring a picture in float32 takes about as long as an int8 gradient, and is one.
 * An answer or a caption is as many as its time would allow.
 */
export class Meter {
  readonly total: number;
  #done = 0;

  constructor(
    jobs: readonly Job[],
    private readonly attacks: Catalogue,
    private readonly settings: AttackSettings,
    private readonly pace: Pace,
    private readonly onProgress: TaskOptions['onProgress'],
  ) {
    this.total = sum(jobs.map(({ trials }) => this.#cost(undefined) + sum(trials.map((trial) => this.#cost(trial)))));
  }

  /** `trial` is absent for the clean pictures. */
  begin(trial: AttackTrial | undefined, queries: number): Stretch {
    const end = this.#done + queries * this.#cost(trial);
    const advance = (steps: number): void => {
      this.#done = Math.min(this.#done + steps, end);
      this.onProgress?.({ label: 'Attacking', done: this.#done, total: this.total, unit: 'steps' });
    };
    advance(0);
    return { advance, finish: () => advance(end) };
  }

  #cost(trial: AttackTrial | undefined): number {
    const { seconds, answerSeconds, captionSeconds } = this.pace;
    const scoring = 1 + Math.round(answerSeconds / seconds);
    if (!trial) return scoring;
    const attack = attackOf(this.attacks, trial);
    const gradients = attack.gradients(trial.steps, this.settings);
    const captions = attack.captions === 'throughout' ? Math.ceil(gradients / this.settings.captionEvery) : 0;
    const probes = trial.findsSmallest ? Math.min(trial.steps + 2, PROBE_STEPS) : 0;
    return scoring + gradients + Math.round((captions * captionSeconds) / seconds) + probes;
  }
}
