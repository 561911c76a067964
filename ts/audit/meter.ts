import type { AttackSettings } from '../attacks/settings.js';
import { sum } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { Pace } from './pace.js';
import { type AttackTrial, attackOf, type Catalogue, crafts, type Job } from './plan.js';
import { PROBE_STEPS } from './smallest.js';

/** One trial on one batch. It may take more or fewer steps than were expected, and counts as expected. */
export interface Stretch {
  advance(steps: number): void;
  finish(): void;
}

/**
 * Counts an audit's work in steps. Scoring an image in float32 takes about as long as an int8 gradient, and is one.
 * Answers and captions are not steps, and count only towards the time.
 */
export class Meter {
  readonly total: number;
  /** How long the jobs should take. */
  readonly seconds: number;
  #done = 0;

  constructor(
    jobs: readonly Job[],
    private readonly attacks: Catalogue,
    private readonly settings: AttackSettings,
    private readonly pace: Pace,
    private readonly onProgress: TaskOptions['onProgress'],
  ) {
    const trials = jobs.flatMap((job) => [undefined, ...job.trials]);
    this.total = sum(trials.map((trial) => this.#steps(trial)));
    const captions = sum(trials.map((trial) => this.#captions(trial)));
    this.seconds =
      sum(trials.map((trial) => this.#seconds(trial))) +
      trials.length * pace.answerSeconds +
      captions * pace.captionSeconds;
  }

  /** `trial` is absent for the clean images. */
  begin(trial: AttackTrial | undefined, queries: number): Stretch {
    const end = this.#done + queries * this.#steps(trial);
    const advance = (steps: number): void => {
      this.#done = Math.min(this.#done + steps, end);
      this.onProgress?.({ label: 'Attacking', done: this.#done, total: this.total, unit: 'steps' });
    };
    advance(0);
    return { advance, finish: () => advance(end) };
  }

  #gradients(trial: AttackTrial): number {
    if (!crafts(trial)) return 0;
    const { gradients } = attackOf(this.attacks, trial);
    const usual = gradients(trial.steps, this.settings);
    const most = gradients(trial.steps, { ...this.settings, earlyStop: false });
    return Math.min(most, Math.ceil(usual * (this.pace.defenses?.get(trial.defense ?? '')?.stubbornness ?? 1)));
  }

  #steps(trial: AttackTrial | undefined): number {
    if (!trial) return 1;
    const probes = trial.findsSmallest ? Math.min(trial.steps + 2, PROBE_STEPS) : 0;
    return 1 + this.#gradients(trial) + probes;
  }

  #seconds(trial: AttackTrial | undefined): number {
    const { seconds, defenses } = this.pace;
    const defense = defenses?.get(trial?.defense ?? '');
    if (!trial || !defense) return this.#steps(trial) * seconds;
    // The aware attacker tries its image on the real defence too.
    return (trial.adaptive ? 2 : 1) * (seconds + defense.seconds) + this.#gradients(trial) * defense.awareSeconds;
  }

  #captions(trial: AttackTrial | undefined): number {
    if (!trial || !crafts(trial)) return 0;
    const { captions, gradients } = attackOf(this.attacks, trial);
    return captions === 'throughout'
      ? Math.ceil(gradients(trial.steps, this.settings) / this.settings.captionEvery)
      : 0;
  }
}
