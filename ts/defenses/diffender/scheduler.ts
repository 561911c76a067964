/** The two samplers that Stable Diffusion's inpainting models come with, as `diffusers` computes them. */
import { z } from 'zod';
import { at, range } from '../../base/arrays.js';

const NAMES = ['DDIMScheduler', 'PNDMScheduler'] as const;

/** The defaults are those of `diffusers`. */
export const SCHEDULER = z.object({
  _class_name: z.enum(NAMES),
  num_train_timesteps: z.int().min(500).max(100_000).default(1000),
  beta_start: z.number().gt(0).lt(1).default(0.0001),
  beta_end: z.number().gt(0).lt(1).default(0.02),
  beta_schedule: z.enum(['linear', 'scaled_linear']).default('linear'),
  prediction_type: z.enum(['epsilon', 'v_prediction']).default('epsilon'),
  timestep_spacing: z.enum(['leading', 'trailing', 'linspace']).default('leading'),
  set_alpha_to_one: z.boolean().optional(),
  clip_sample: z.boolean().default(true),
  clip_sample_range: z.number().positive().default(1),
  trained_betas: z.null().optional(),
  thresholding: z.literal(false).optional(),
  rescale_betas_zero_snr: z.literal(false).optional(),
});
export type SchedulerConfig = z.infer<typeof SCHEDULER>;

/** One run from noise to an image. `step` must be called once for each timestep, in order. */
export interface Sampler {
  readonly timesteps: readonly number[];
  step(prediction: Float32Array, timestep: number, latent: Float32Array): Float32Array;
}

/** The sum of the arrays, each times its weight. */
export function mix(...terms: readonly (readonly [number, Float32Array])[]): Float32Array {
  return at(terms, 0)[1].map((_, i) => terms.reduce((total, [weight, values]) => total + weight * at(values, i), 0));
}

/** Adams–Bashforth weights for the latest predictions, newest first. */
const MULTISTEP = [[1], [3 / 2, -1 / 2], [23 / 12, -16 / 12, 5 / 12], [55 / 24, -59 / 24, 37 / 24, -9 / 24]];

/** NumPy's rounding. */
const halfToEven = (x: number): number => (x % 1 === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));

export class Scheduler {
  /** ᾱ: the share of the variance that is still the image's, at each timestep. */
  readonly #kept: number[];

  constructor(private readonly config: SchedulerConfig) {
    const power = config.beta_schedule === 'scaled_linear' ? 2 : 1;
    const [first, last] = [config.beta_start ** (1 / power), config.beta_end ** (1 / power)];
    let kept = 1;
    this.#kept = range(config.num_train_timesteps).map((timestep) => {
      kept *= 1 - (first + ((last - first) * timestep) / (config.num_train_timesteps - 1)) ** power;
      return kept;
    });
  }

  noised(latent: Float32Array, noise: Float32Array, timestep: number): Float32Array {
    const [signal, spread] = this.#scales(timestep);
    return mix([signal, latent], [spread, noise]);
  }

  sampler(steps: number): Sampler {
    const timesteps = this.#timesteps(steps);
    const stride = Math.floor(this.config.num_train_timesteps / steps);
    if (this.config._class_name === 'PNDMScheduler') return this.#multistep(timesteps, stride);
    const limit = this.config.clip_sample ? this.config.clip_sample_range : Number.POSITIVE_INFINITY;
    return {
      timesteps,
      step: (prediction, from, latent) => this.#move(prediction, latent, from, from - stride, limit),
    };
  }

  /** The factors on the image and on the noise. */
  #scales(timestep: number): [number, number] {
    const { set_alpha_to_one: endsClean = this.config._class_name === 'DDIMScheduler' } = this.config;
    const kept = timestep < 0 && endsClean ? 1 : at(this.#kept, Math.max(timestep, 0));
    return [Math.sqrt(kept), Math.sqrt(1 - kept)];
  }

  #timesteps(steps: number): number[] {
    const trained = this.config.num_train_timesteps;
    const spacings = {
      // The inpainting pipeline sets `steps_offset` to 1, whatever the file says.
      leading: (index: number) => index * Math.floor(trained / steps) + 1,
      trailing: (index: number) => halfToEven(((index + 1) * trained) / steps) - 1,
      linspace: (index: number) => halfToEven((index * (trained - 1)) / (steps - 1)),
    };
    return range(steps).map(spacings[this.config.timestep_spacing]).reverse();
  }

  /** Splits a latent into the image and the noise that the prediction implies, and joins them at another timestep. */
  #move(prediction: Float32Array, latent: Float32Array, from: number, to: number, limit: number): Float32Array {
    const [[signal, spread], [nextSignal, nextSpread]] = [this.#scales(from), this.#scales(to)];
    const noise = this.config.prediction_type === 'epsilon' ? prediction : mix([signal, prediction], [spread, latent]);
    const clean = mix([1 / signal, latent], [-spread / signal, noise]);
    return mix([nextSignal, clean.map((value) => Math.max(-limit, Math.min(limit, value)))], [nextSpread, noise]);
  }

  /** PNDM with no Runge–Kutta start, which the pipeline always skips. The first step is taken twice, as Heun's is. */
  #multistep(timesteps: readonly number[], stride: number): Sampler {
    const history: Float32Array[] = [];
    let [calls, start]: [number, Float32Array | undefined] = [0, undefined];
    const step: Sampler['step'] = (prediction, timestep, latent) => {
      start ??= latent;
      if (++calls === 2) {
        const mean = mix([0.5, prediction], [0.5, at(history, 0)]);
        return this.#move(mean, start, timestep + stride, timestep, Number.POSITIVE_INFINITY);
      }
      history.unshift(prediction);
      history.splice(MULTISTEP.length);
      const blend = mix(...at(MULTISTEP, history.length - 1).map((weight, age) => [weight, at(history, age)] as const));
      return this.#move(blend, latent, timestep, timestep - stride, Number.POSITIVE_INFINITY);
    };
    return { timesteps: timesteps.toSpliced(1, 0, at(timesteps, 1)), step };
  }
}
