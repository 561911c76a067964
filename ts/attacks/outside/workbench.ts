/** The model and the defence, as one call of a user's `craft` holds them. */
import { at, range, sum } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import type { Pass, Stage } from '../../graph/stage.js';
import { isUsable, unit, type Vector } from '../../metrics/vectors.js';
import { sidesOf } from '../../native/filters.js';
import { Tensor } from '../../native/tensor.js';
import type { Budget, Sample } from '../attack.js';
import type { Attacker } from '../attacker.js';
import { type KnownDefense, viewsThrough } from '../aware/known.js';
import { type LossFunction, objectiveContext, objectiveOf } from '../custom.js';
import type { LossValue } from '../descent.js';
import { toLevels } from './levels.js';
import type { CraftContext, Levels } from './types.js';

function flawOf(gradient: Float32Array): 'zero' | 'NaN' | undefined {
  let size = 0;
  for (let place = 0; place < gradient.length; place++) size += Math.abs(gradient[place] ?? 0);
  return size === 0 ? 'zero' : Number.isFinite(size) ? undefined : 'NaN';
}

export class Workbench {
  gradients = 0;
  failure: string | undefined;
  /** Whether anything that the attack asked for depended on the defence. */
  metDefense = false;
  readonly #running = new Set<Promise<unknown>>();
  #closed = false;

  constructor(
    private readonly victim: Sample,
    private readonly attacker: Attacker,
    private readonly budget: Budget,
    private readonly signal: AbortSignal,
  ) {}

  async context(): Promise<CraftContext> {
    const { victim, attacker, signal } = this;
    const { epsilon, steps, k, against } = this.budget;
    // An attack that takes no gradient never pays for the backward graph.
    const model: Stage = async (inputs, scope) => (await attacker.model())(inputs, scope);
    // None of these streams is the one that scores the image.
    const draws = range(against?.samples ?? 0).map((sample) => this.#draws(sample));
    const stage = against ? viewsThrough(against, model, (_, sample) => at(draws, sample)) : model;
    const { embedText, retrieve, ...known } = objectiveContext(victim, attacker);
    return {
      ...known,
      ...sidesOf(victim.pixels.shape),
      pixels: await victim.pixels.levels(),
      epsilon,
      steps,
      k,
      seed: attacker.settings.seed,
      signal,
      isRight: victim.isPositive,
      embedText: (text) => this.#call(() => embedText(text)),
      retrieve: (embedding, count) => this.#call(() => retrieve(embedding, count)),
      embed: (pixels) => this.#on(pixels, 'embed', (picture) => this.#embed(picture)),
      gradient: (pixels, loss) =>
        this.#on(pixels, 'gradient', (picture, scope) => this.#gradient(stage, picture, loss, scope)),
      ...(against && { defense: this.#defense(against) }),
    };
  }

  /** Waits for the calls that the attack left running, since the run will free what they use. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#running);
  }

  #draws(stream: number | string): Draws {
    return new Draws(this.attacker.settings.seed, 'aware', this.victim.id, stream);
  }

  async #call<T>(work: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    if (this.#closed) throw new InputError("An attack's context was used after its craft had ended. Await each call.");
    const running = work();
    this.#running.add(running);
    return running.finally(() => this.#running.delete(running));
  }

  #on<T>(pixels: Levels, name: string, work: (picture: Tensor, scope: Scope) => Promise<T>): Promise<T> {
    return this.#call(async () => {
      using scope = new Scope();
      return await work(scope.own(await toLevels(pixels, this.victim.pixels, `the image given to ${name}`)), scope);
    });
  }

  async #embed(picture: Tensor): Promise<Vector> {
    return unit(at(await this.attacker.system.embed([picture]), 0));
  }

  async #pullBack({ outputs, pullBack }: Pass, seed: Vector, scope: Scope): Promise<Float32Array> {
    const tensor = scope.own(await Tensor.of(seed, at(outputs, 0).shape));
    const gradient = await at(await pullBack([{ item: 0, tensor }]), 0).floats();
    this.gradients++;
    return gradient;
  }

  async #gradient(
    stage: Stage,
    picture: Tensor,
    lossOf: LossFunction,
    scope: Scope,
  ): ReturnType<CraftContext['gradient']> {
    if (typeof lossOf !== 'function') {
      throw new InputError('gradient was given no loss function. Pass (embedding) => ({ loss, gradient }).');
    }
    const objective = objectiveOf(lossOf, (problem) => new InputError(`its loss ${problem}`));
    const samples = this.budget.against?.samples ?? 1;
    if (this.budget.against?.through) this.metDefense = true;
    const pass = await stage([picture], scope);
    const rows = await at(pass.outputs, 0).floats();
    if (!isUsable(rows)) this.failure ??= "the model's output was zero or NaN";

    const length = rows.length / samples;
    const seed = new Float32Array(rows.length);
    const values: LossValue[] = [];
    for (const sample of range(samples)) {
      const value = await objective(rows.subarray(sample * length, (sample + 1) * length));
      values.push(value);
      seed.set(
        value.gradient.map((value) => value / samples),
        sample * length,
      );
    }
    const loss = sum(values.map((value) => value.loss)) / samples;
    if (values.every(({ settled }) => settled)) {
      const { width, height } = sidesOf(picture.shape);
      return { loss, gradient: new Float32Array(width * height * 3), done: true };
    }
    const gradient = await this.#pullBack(pass, seed, scope);
    const flaw = flawOf(gradient);
    if (flaw) this.failure ??= `the gradient was ${flaw}`;
    this.budget.onStep?.(1);
    return { loss, gradient, done: false };
  }

  #defense({ defense, detector: tripwire }: KnownDefense): NonNullable<CraftContext['defense']> {
    const draws = this.#draws('confirm');
    const detector = tripwire && {
      threshold: tripwire.threshold,
      gradient: (pixels: Levels) =>
        this.#on(pixels, 'detector.gradient', async (picture, scope) => {
          this.metDefense = true;
          const pass = await tripwire.stage([picture], scope);
          const gradient = await this.#pullBack(pass, Float32Array.of(1), scope);
          // A score may well be flat where the detector sees nothing.
          if (flawOf(gradient) === 'NaN') this.failure ??= "the detector's gradient was NaN";
          return { score: at(await at(pass.outputs, 0).floats(), 0), gradient };
        }),
    };
    return {
      name: defense.name,
      verdict: (pixels) =>
        this.#on(pixels, 'verdict', async (picture, scope) => {
          this.metDefense = true;
          const defended = at(await defense.apply([{ pixels: picture, draws }], scope, this.signal), 0);
          return { rejected: defended.rejected, score: defended.score, embedding: await this.#embed(defended.pixels) };
        }),
      ...(detector && { detector }),
    };
  }
}
