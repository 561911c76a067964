/** A loaded Stable Diffusion model. Images are [3, side, side] from -1 to 1, and latents are channels first too. */
import { at } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import { lazy } from '../../base/lazy.js';
import { Scope } from '../../base/scope.js';
import { BICUBIC } from '../../filters/stages.js';
import { Compiler } from '../../graph/compiler.js';
import { planFor } from '../../models/preprocessor.js';
import { preprocess } from '../../native/pixels.js';
import { Tensor } from '../../native/tensor.js';
import { notFinite } from '../weights.js';
import type { DiffusionExport, Part, Prompt } from './folder.js';

/** Gives an output for each item's inputs. */
type Run = (batch: readonly (readonly Float32Array[])[]) => Promise<Float32Array[]>;

function runner(compiler: Compiler, part: Part): Run {
  const session = lazy(() => compiler.compile(part, 'float32'));
  return async (batch) => {
    using scope = new Scope();
    const feed = async (values: Float32Array, port: number): Promise<Tensor> =>
      scope.own(await Tensor.of(values, at(part.inputs, port).shape));
    const feeds = await Promise.all(batch.map((item) => Promise.all(item.map(feed))));
    const outputs = scope.ownAll((await (await session()).run(feeds)).flat());
    const results = await Promise.all(outputs.map((tensor) => tensor.floats()));
    if (!results.every((values) => values.every(Number.isFinite))) throw notFinite(part.path);
    return results;
  };
}

function joined(parts: readonly Float32Array[]): Float32Array {
  const whole = new Float32Array(parts.reduce((total, { length }) => total + length, 0));
  let filled = 0;
  for (const part of parts) {
    whole.set(part, filled);
    filled += part.length;
  }
  return whole;
}

/** What an inpainting U-Net is told: where to draw, at the latent's size, and the latent of the rest of the image. */
export type Hole = readonly [mask: Float32Array, rest: Float32Array];

export class Diffusion implements Disposable {
  readonly #compiler = new Compiler();
  readonly #encoder: Run;
  readonly #decoder: Run;
  readonly #unet: Run;

  /** Each network is loaded when it is first run. */
  constructor(readonly model: DiffusionExport) {
    this.#encoder = runner(this.#compiler, model.parts.vae_encoder);
    this.#decoder = runner(this.#compiler, model.parts.vae_decoder);
    this.#unet = runner(this.#compiler, model.parts.unet);
  }

  /** The text encoder is needed only this once, so it is not kept. */
  async embed(prompts: readonly Prompt[]): Promise<Float32Array[]> {
    using compiler = new Compiler();
    const run = runner(compiler, this.model.parts.text_encoder);
    const embeddings: Float32Array[] = [];
    for (const prompt of prompts) {
      if (typeof prompt !== 'string') embeddings.push(prompt);
      else embeddings.push(...(await run([[Float32Array.from(this.model.tokenizer.encode(prompt).ids)]])));
    }
    return embeddings;
  }

  /** An upload squashed to the model's square. */
  async preprocess(pixels: Tensor): Promise<Float32Array> {
    const square = { height: this.model.side, width: this.model.side };
    const levels = { filter: BICUBIC, rescale: 1 / 255, mean: [0.5, 0.5, 0.5], deviation: [0.5, 0.5, 0.5] };
    const plan = planFor({ resize: square, crop: square, ...levels }, pixels.shape);
    using planes = at(await preprocess([{ tensor: pixels, plan }]), 0);
    return await planes.floats();
  }

  /** Standard normal noise of a latent's shape, by Box and Muller's method. */
  noise(draws: Draws): Float32Array {
    return new Float32Array(this.model.latentChannels * this.model.latentSide ** 2).map(
      () => Math.sqrt(-2 * Math.log(1 - draws.fraction())) * Math.cos(2 * Math.PI * draws.fraction()),
    );
  }

  /** The encoder gives a distribution, so this gives a way to draw latents from it. */
  async encode(image: Float32Array): Promise<(draws: Draws) => Float32Array> {
    const moments = at(await this.#encoder([[image]]), 0);
    const deviations = moments
      .subarray(moments.length / 2)
      .map((logVariance) => Math.exp(Math.max(-30, Math.min(20, logVariance)) / 2));
    return (draws) =>
      this.noise(draws).map((noise, i) => this.model.latentScale * (at(moments, i) + at(deviations, i) * noise));
  }

  async decode(latent: Float32Array): Promise<Float32Array> {
    return at(await this.#decoder([[latent.map((value) => value / this.model.latentScale)]]), 0);
  }

  /** The U-Net's prediction under each prompt. */
  predict(
    latent: Float32Array,
    hole: Hole | undefined,
    timestep: number,
    prompts: readonly Float32Array[],
  ): Promise<Float32Array[]> {
    const sample = joined([latent, ...(hole ?? [])]);
    return this.#unet(prompts.map((prompt) => [sample, Float32Array.of(timestep), prompt]));
  }

  [Symbol.dispose](): void {
    this.#compiler[Symbol.dispose]();
  }
}
