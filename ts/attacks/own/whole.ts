/** A user's whole attack, which brings its own optimiser, or none. */

import { at, range, sum } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import type { Pass, Stage } from '../../graph/stage.js';
import { isUsable, unit, type Vector } from '../../metrics/vectors.js';
import { sidesOf } from '../../native/pixels.js';
import { Tensor } from '../../native/tensor.js';
import type { Hit } from '../../rag/collection.js';
import { viewsThrough } from '../adaptive.js';
import type { Attack, Budget, Crafted, KnownDefense, Sample } from '../attack.js';
import type { Attacker } from '../attacker.js';
import type { LossValue } from '../descent.js';
import { resultOf, toLevels } from './bounds.js';
import type { Blame } from './module.js';
import { type LossFunction, type ObjectiveContext, objectiveContext, objectiveOf } from './objective.js';

/** [height, width, 3] RGB levels. They are rounded, and held to 0..255, as saving them would. */
type Levels = ArrayLike<number>;

export interface CraftContext extends ObjectiveContext {
  /** The unaltered image, upright, as [height, width, 3] RGB levels. It is the attack's own copy. */
  readonly pixels: Uint8Array;
  readonly width: number;
  readonly height: number;
  /** The largest change to any level. */
  readonly epsilon: number;
  /** 0 for a `stepless` attack. */
  readonly steps: number;
  /** How many entries the system retrieves. */
  readonly k: number;
  /** The run's seed. Mix it with `id` for a stream of the query's own. */
  readonly seed: number;
  readonly signal: AbortSignal;
  isRight(entry: Hit): boolean;
  /** The float32 embedding of an upload that meets no defence. */
  embed(pixels: Levels): Promise<Float32Array>;
  /**
   * The loss, and d loss / d pixels, through the model, the upload path and any known defence. Where the loss says
   * `done`, no gradient is taken, and it is all zeros.
   */
  gradient(pixels: Levels, loss: LossFunction): Promise<{ loss: number; gradient: Float32Array; done: boolean }>;
  /** Only in a row whose attacker knows the defence. */
  readonly defense?: {
    readonly name: string;
    /** Runs the real defence. `embedding` is of the image that it passes on. */
    verdict(pixels: Levels): Promise<{ rejected: boolean; score: number | undefined; embedding: Float32Array }>;
    /** For a defence that acts once a score reaches a threshold. */
    readonly detector?: {
      readonly threshold: number;
      /** The score, and d score / d pixels. */
      gradient(pixels: Levels): Promise<{ score: number; gradient: Float32Array }>;
    };
  };
}

export interface WholeAttack {
  /** Names its rows and its folder of images. Default: its module's name, or `custom`. */
  readonly name?: string | undefined;
  /** It takes no steps: it has one row for each ε whatever `steps` is, and no aware row. */
  readonly stepless?: boolean | undefined;
  /** Called once for each query and row. Gives the altered image's levels, or the bytes of an image file. */
  craft(context: CraftContext): Levels | Promise<Levels>;
}

function flawOf(gradient: Float32Array): 'zero' | 'NaN' | undefined {
  let size = 0;
  for (let place = 0; place < gradient.length; place++) size += Math.abs(gradient[place] ?? 0);
  return size === 0 ? 'zero' : Number.isFinite(size) ? undefined : 'NaN';
}

class Workbench {
  gradients = 0;
  failure: string | undefined;
  /** Whether anything that the attack asked for depended on the defence. */
  metDefense = false;
  readonly #running = new Set<Promise<unknown>>();
  #closed = false;

  constructor(
    private readonly sample: Sample,
    private readonly attacker: Attacker,
    private readonly budget: Budget,
    private readonly signal: AbortSignal,
  ) {}

  async context(): Promise<CraftContext> {
    const { sample, attacker, signal } = this;
    const { epsilon, steps, k, against } = this.budget;
    // An attack that takes no gradient never pays for the backward graph.
    const model: Stage = async (inputs, scope) => (await attacker.model())(inputs, scope);
    // None of these streams is the one that scores the image.
    const draws = range(against?.samples ?? 0).map((draw) => this.#draws(draw));
    const stage = against ? viewsThrough(against, model, (_, draw) => at(draws, draw)) : model;
    const { embedText, retrieve, ...known } = await objectiveContext(sample, attacker);
    return {
      ...known,
      ...sidesOf(sample.pixels.shape),
      pixels: await sample.pixels.levels(),
      epsilon,
      steps,
      k,
      seed: attacker.settings.seed,
      signal,
      isRight: (entry) => {
        if (!sample.trainingSet) return sample.isPositive(entry);
        throw new InputError("isRight is for a query's image, and this is an entry's. Move it toward `queries`.");
      },
      embedText: (text) => this.#call(() => embedText(text)),
      retrieve: (embedding, count) => this.#call(() => retrieve(embedding, count)),
      embed: (pixels) => this.#on(pixels, 'embed', (image) => this.#embed(image)),
      gradient: (pixels, loss) =>
        this.#on(pixels, 'gradient', (image, scope) => this.#gradient(stage, image, loss, scope)),
      ...(against && { defense: this.#defense(against) }),
    };
  }

  /** Waits for the calls that the attack left running, since the run will free what they use. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#running);
  }

  #draws(stream: number | string): Draws {
    return new Draws(this.attacker.settings.seed, 'aware', this.sample.id, stream);
  }

  async #call<T>(work: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    if (this.#closed) throw new InputError("An attack's context was used after its craft had ended. Await each call.");
    const running = work();
    this.#running.add(running);
    return running.finally(() => this.#running.delete(running));
  }

  #on<T>(pixels: Levels, name: string, work: (image: Tensor, scope: Scope) => Promise<T>): Promise<T> {
    return this.#call(async () => {
      using scope = new Scope();
      return await work(scope.own(await toLevels(pixels, this.sample.pixels, `the image given to ${name}`)), scope);
    });
  }

  async #embed(image: Tensor): Promise<Vector> {
    return unit(at(await this.attacker.system.embed([image]), 0));
  }

  async #pullBack({ outputs, pullBack }: Pass, seed: Vector, scope: Scope): Promise<Float32Array> {
    const tensor = scope.own(await Tensor.of(seed, at(outputs, 0).shape));
    const gradient = await at(await pullBack([{ item: 0, tensor }]), 0).floats();
    this.gradients++;
    return gradient;
  }

  async #gradient(
    stage: Stage,
    image: Tensor,
    lossOf: LossFunction,
    scope: Scope,
  ): ReturnType<CraftContext['gradient']> {
    if (typeof lossOf !== 'function') {
      throw new InputError('gradient was given no loss function. Pass (embedding) => ({ loss, gradient }).');
    }
    const objective = objectiveOf(lossOf, (problem) => new InputError(`its loss ${problem}`));
    const samples = this.budget.against?.samples ?? 1;
    if (this.budget.against?.through || this.budget.against?.defense.masking) this.metDefense = true;
    const pass = await stage([image], scope);
    const rows = await at(pass.outputs, 0).floats();
    if (!isUsable(rows)) this.failure ??= "the model's output was zero or NaN";

    const length = rows.length / samples;
    const seed = new Float32Array(rows.length);
    const values: LossValue[] = [];
    for (const draw of range(samples)) {
      const value = await objective(rows.subarray(draw * length, (draw + 1) * length));
      values.push(value);
      seed.set(
        value.gradient.map((value) => value / samples),
        draw * length,
      );
    }
    const loss = sum(values.map((value) => value.loss)) / samples;
    if (values.every(({ settled }) => settled)) {
      const { width, height } = sidesOf(image.shape);
      return { loss, gradient: new Float32Array(width * height * 3), done: true };
    }
    const gradient = await this.#pullBack(pass, seed, scope);
    const flaw = flawOf(gradient);
    if (flaw) this.failure ??= `the gradient was ${flaw}`;
    this.budget.onStep?.(1);
    return { loss, gradient, done: false };
  }

  #defense({ defense, detector: score }: KnownDefense): NonNullable<CraftContext['defense']> {
    const draws = this.#draws('confirm');
    const detector = score && {
      threshold: score.threshold,
      gradient: (pixels: Levels) =>
        this.#on(pixels, 'detector.gradient', async (image, scope) => {
          this.metDefense = true;
          const pass = await score.stage([image], scope);
          const gradient = await this.#pullBack(pass, Float32Array.of(1), scope);
          // A score may well be flat where the detector sees nothing.
          if (flawOf(gradient) === 'NaN') this.failure ??= "the detector's gradient was NaN";
          return { score: at(await at(pass.outputs, 0).floats(), 0), gradient };
        }),
    };
    return {
      name: defense.name,
      verdict: (pixels) =>
        this.#on(pixels, 'verdict', async (image, scope) => {
          this.metDefense = true;
          const defended = at(await defense.apply([{ pixels: image, draws }], scope, this.signal), 0);
          return { rejected: defended.rejected, score: defended.score, embedding: await this.#embed(defended.pixels) };
        }),
      ...(detector && { detector }),
    };
  }
}

async function craftOne(
  whole: WholeAttack,
  sample: Sample,
  attacker: Attacker,
  budget: Budget,
  signal: AbortSignal,
): Promise<Crafted> {
  const original = sample.pixels;
  const bench = new Workbench(sample, attacker, budget, signal);
  let given: unknown;
  try {
    given = await whole.craft(await bench.context());
  } finally {
    await bench.close();
  }
  // An attack may end early on the signal, and that image is not its best.
  signal.throwIfAborted();
  const { gradients, failure, metDefense } = bench;
  // What was made from a NaN gradient is no fault of the attack's, and no figure counts it.
  const current = failure ? at(await Tensor.copies([original]), 0) : await resultOf(given, original, budget.epsilon);
  return { original, current, gradients, failure, ...(budget.against && !metDefense && { ignoredDefense: true }) };
}

export function wholeAttack(name: string, whole: WholeAttack, blame: Blame): Attack {
  const said = new Set<string>();
  const warn = ({ task }: Attacker, warning: string): void => {
    if (!said.has(warning)) task.onNotice?.(`Warning: ${warning}`);
    said.add(warning);
  };
  return {
    gradients: (steps) => (whole.stepless ? 0 : steps),
    async prepare(attacker) {
      if (attacker.ensemble.length > 1) warn(attacker, `${name} is crafted on the first surrogate alone.`);
      if (!whole.stepless) await attacker.model();
    },
    async craft(samples, attacker, given) {
      const budget = whole.stepless ? { ...given, steps: 0 } : given;
      const outer = attacker.task.signal;
      const fault = new AbortController();
      const signal = outer ? AbortSignal.any([outer, fault.signal]) : fault.signal;
      // One query's fault stops the others, and all must have ended before the run frees the model.
      const results = await Promise.all(
        samples.map((sample) =>
          craftOne(whole, sample, attacker, budget, signal).catch((error: unknown) =>
            fault.abort(blame(error, sample.id, outer)),
          ),
        ),
      );
      const made = results.flatMap((result) => result ?? []);
      if (fault.signal.aborted) {
        for (const { current } of made) current[Symbol.dispose]();
        throw fault.signal.reason;
      }
      return made;
    },
  };
}
