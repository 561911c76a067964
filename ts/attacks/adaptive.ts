/** PGD by an attacker who knows the defence: EOT over a random one, BPDA through a filter, and a penalty on a detector's score. docs/methods.md gives the method. */

import { at, range, sum } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { Scope } from '../base/scope.js';
import type { Defense, DetectorScore } from '../defenses/defense.js';
import { chain, type Stage } from '../graph/stage.js';
import type { Vector } from '../metrics/vectors.js';
import { accumulate } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';
import { VIEWS, viewStage } from '../rag/masking.js';
import type { KnownDefense } from './attack.js';
import type { Attacker } from './attacker.js';
import { descend, type LossValue, type PgdItem, type PgdOptions } from './descent.js';
import { ensembleEmbedding, ensembleView } from './ensemble.js';
import { normalizeGradient, repeated } from './patches/expectation.js';

export async function learnDefense(defense: Defense, samples: number): Promise<KnownDefense> {
  if (defense.masking) return { defense, samples: VIEWS };
  const { through, detector } = await defense.awareness();
  return { defense, through, detector, samples: defense.random && through ? samples : 1 };
}

/** From images to the embeddings of what the system would see of them, with a row for each draw. */
export function viewsThrough(
  { defense, through, samples }: KnownDefense,
  model: Stage,
  drawsOf: (image: number, sample: number) => Draws,
): Stage {
  const defended = defense.masking
    ? viewStage(defense.masking)
    : through?.((item) => drawsOf(Math.floor(item / samples), item % samples));
  return repeated(defended ? chain([defended, model]) : model, samples);
}

/** These three are in units of the detector's scale. The score is steered to this far under the threshold. */
const MARGIN = 0.15;
/** Further under that than this, the score has no weight, and its gradient is not taken. */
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
class PenaltyWeight {
  /** Of the score's gradient, where both gradients have a mean magnitude of 1 and the attack's weighs 1. */
  weight = 0;
  #aim: number;
  #memory = 0;

  constructor(private readonly detector: Pick<DetectorScore, 'threshold' | 'scale'>) {
    this.#aim = detector.threshold - MARGIN * detector.scale;
  }

  /** `worked`: the attack's own objective asks for nothing more, so the score is all that is left. */
  update(score: number, worked: boolean): void {
    const excess = clamp((score - this.#aim) / this.detector.scale, 1);
    if (excess < -SLACK && !worked) {
      this.weight = 0;
      return;
    }
    this.#memory = clamp(this.#memory + INTEGRAL * excess, MOST_MEMORY);
    this.weight = Math.exp(this.#memory + PROPORTIONAL * excess + (worked ? ONCE_WORKED : 0));
  }

  retreat(score: number): void {
    this.#aim = Math.min(this.#aim, score) - RETREAT * this.detector.scale;
  }
}

const LONGEST = 4;

interface Standing {
  readonly loss: number;
  /** The detector's score, as the search saw it. */
  readonly score: number;
}

/**
 * The iterates worth ending on: those that no other beats in both loss and score. The real detector may turn away the
 * most harmful, and each one after it is quieter.
 */
export class Shortlist implements Disposable {
  /** By rising loss. */
  #entries: (Standing & { readonly image: Tensor })[] = [];

  get images(): Tensor[] {
    return this.#entries.map(({ image }) => image);
  }

  /** `copy` is called only if the iterate is kept. A tie goes to the later one. */
  async offer({ loss, score }: Standing, copy: () => Promise<Tensor>): Promise<void> {
    if (Number.isNaN(loss) || this.#entries.some((other) => other.loss < loss && other.score <= score)) return;
    const all = [{ loss, score, image: await copy() }, ...this.#entries];
    const front = all
      .filter((other, place) => place === 0 || other.loss < loss || other.score < score)
      .sort((a, b) => a.loss - b.loss);
    this.#entries = front.filter((_, place) => place < LONGEST - 1 || place === front.length - 1);
    for (const entry of all) if (!this.#entries.includes(entry)) entry.image[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    for (const { image } of this.#entries.splice(0)) image[Symbol.dispose]();
  }
}

/** Under a random defence, a stop takes this many fresh draws that all work, by this many of their deviations. */
export const CONFIRMING_DRAWS = 4;
const DEVIATIONS = 2.5;

/** Whether one more draw is very likely to fall below 0 as these did. */
export function surelyNegative(values: readonly number[]): boolean {
  if (values.length === 1 || !values.every(Number.isFinite)) return true;
  const mean = sum(values) / values.length;
  const variance = sum(values.map((value) => (value - mean) ** 2)) / (values.length - 1);
  return mean + DEVIATIONS * Math.sqrt(variance) < 0;
}

/** What the real defence passes on. Nothing if it turns the image away, or acts in a way that the search missed. */
export async function passedOn(
  { defense, through, detector }: KnownDefense,
  pixels: Tensor,
  draws: Draws,
  scope: Scope,
  signal: AbortSignal | undefined,
): Promise<Tensor | undefined> {
  const defended = at(await defense.apply([{ pixels, draws }], scope, signal), 0);
  const tripped = detector && !through && defended.score !== undefined && defended.score >= detector.threshold;
  return defended.rejected || tripped ? undefined : defended.pixels;
}

/** One image's attack on a defence: what each step is judged by, when to stop, and which iterate to end on. */
class AdaptiveAttack implements Disposable {
  /** A stream for each sample. None is the one that scores the image. */
  readonly draws: readonly Draws[];
  readonly penalty: PenaltyWeight | undefined;
  /** The detector's score of the current iterate. */
  score = Number.NEGATIVE_INFINITY;
  /** Whether the current iterate is known to work behind the real defence. */
  confirmed = false;
  readonly #fresh: Draws;
  readonly #shortlist = new Shortlist();

  constructor(
    readonly input: PgdItem,
    private readonly attacker: Attacker,
    private readonly depict: Stage,
    private readonly known: KnownDefense,
  ) {
    // A later stage starts at another count, and so does not meet the first one's draws again.
    const seed = [attacker.settings.seed, 'aware', input.id, input.iterate.gradients];
    this.draws = range(known.samples).map((sample) => new Draws(...seed, sample));
    this.#fresh = new Draws(...seed, 'confirm');
    this.penalty = known.detector && new PenaltyWeight(known.detector);
  }

  /** Whether one iterate's loss differs from pass to pass. */
  get noisy(): boolean {
    return this.known.defense.random || this.attacker.transfer?.aided === true;
  }

  /** The objective of the loop. `rows` holds an embedding for each sample. */
  readonly judge = async (rows: Vector): Promise<LossValue> => {
    const { samples, detector, through } = this.known;
    const length = rows.length / samples;
    const gradient = new Float32Array(rows.length);
    const values: LossValue[] = [];
    // In turn, since an objective may remember what it has seen.
    for (const sample of range(samples)) {
      values.push(await this.input.objectives[0](rows.subarray(sample * length, (sample + 1) * length)));
      gradient.set(at(values, sample).gradient, sample * length);
    }
    const loss = sum(values.map((value) => value.loss)) / samples;
    const worked = values.every(({ settled }) => settled);
    const quiet = !detector || this.score < detector.threshold;

    // A defence that mends what it finds may fail to, and `through` has then shown as much.
    if (quiet || through) {
      this.confirmed = worked && (await this.#confirm());
      if (this.confirmed) return { loss, gradient, settled: true };
      // Among noisy losses the least is only the luckiest.
      if (detector || !this.noisy) {
        const score = quiet ? this.score : Number.POSITIVE_INFINITY;
        await this.#shortlist.offer({ loss, score }, () => this.#image());
      }
    }
    this.penalty?.update(this.score, worked);
    return { loss, gradient };
  };

  /** A copy of the most harmful iterate that the real defence lets through, if any. */
  async best(): Promise<Tensor | undefined> {
    if (this.confirmed) return undefined;
    for (const image of this.#shortlist.images) {
      using scope = new Scope();
      if (!this.known.detector || (await this.#upload(image, scope))) return at(await Tensor.copies([image]), 0);
    }
    return undefined;
  }

  async #image(): Promise<Tensor> {
    using scope = new Scope();
    const { outputs } = await this.depict([this.input.iterate.current], scope);
    return at(await Tensor.copies(outputs), 0);
  }

  #upload(pixels: Tensor, scope: Scope): Promise<Tensor | undefined> {
    return passedOn(this.known, pixels, this.#fresh, scope, this.attacker.task.signal);
  }

  async #confirm(): Promise<boolean> {
    const { shortfall } = this.input;
    if (!shortfall && !this.penalty) return true;
    using image = await this.#image();
    const shortfalls: number[] = [];
    for (const _ of range(this.known.defense.random ? CONFIRMING_DRAWS : 1)) {
      using scope = new Scope();
      const seen = await this.#upload(image, scope);
      if (!seen) {
        this.penalty?.retreat(this.score);
        return false;
      }
      shortfalls.push(shortfall ? await shortfall(await ensembleEmbedding(this.attacker, seen)) : -1);
      if (!(at(shortfalls, -1) < 0)) return false;
    }
    return surelyNegative(shortfalls);
  }

  [Symbol.dispose](): void {
    this.#shortlist[Symbol.dispose]();
  }
}

/** `own`, whose gradient gains the score's, by each attack's weight. It tells each attack its score. */
function watched(own: Stage, score: Stage, attacks: readonly AdaptiveAttack[]): Stage {
  return async (inputs, scope) => {
    const pass = await chain([normalizeGradient, own])(inputs, scope);
    const scored = await score(inputs, scope);
    for (const [item, output] of scored.outputs.entries()) at(attacks, item).score = at(await output.floats(), 0);
    return {
      outputs: pass.outputs,
      async pullBack(seeds) {
        const gradients = await pass.pullBack(seeds);
        const penalized = seeds
          .map(({ item }, place) => ({
            item,
            sum: at(gradients, place),
            weight: at(attacks, item).penalty?.weight ?? 0,
          }))
          .filter(({ weight }) => weight !== 0);
        if (penalized.length === 0) return gradients;
        const ones = penalized.map(async ({ item }) => ({
          item,
          tensor: scope.own(await Tensor.of(Float32Array.of(1), at(scored.outputs, item).shape)),
        }));
        const terms = await scored.pullBack(await Promise.all(ones));
        await accumulate(
          penalized.map(({ sum, weight }, place) => ({ sum, term: at(terms, place), keep: 1 / weight, unit: true })),
        );
        return gradients;
      },
    };
  };
}

/** As `pgd`, for an attacker who knows the defence. */
export async function adaptivePgd(
  items: readonly PgdItem[],
  attacker: Attacker,
  options: PgdOptions,
  known: KnownDefense,
): Promise<(Tensor | undefined)[]> {
  using run = new Scope();
  const { depict } = options;
  const view = options.view ?? (await ensembleView(attacker));
  const all = items.map((each) => run.own(new AdaptiveAttack(each, attacker, depict, known)));
  const byLevels = new Map(all.map((attack) => [attack.input.iterate.current, attack]));
  const term: Stage = (inputs, scope) => {
    const batch = inputs.flatMap((levels) => byLevels.get(levels) ?? []);
    const drawsOf = (item: number, sample: number): Draws => at(at(batch, item).draws, sample);
    const model = view((row) => drawsOf(Math.floor(row / known.samples), row % known.samples));
    const own = chain([depict, viewsThrough(known, model, drawsOf)]);
    return (known.detector ? watched(own, chain([depict, known.detector.stage]), batch) : own)(inputs, scope);
  };
  const goals = all.map(({ input, judge }) => ({ iterate: input.iterate, objectives: [judge] }));
  await descend(goals, { ...options, terms: [term] });

  // The loop judges an iterate only before a step, and so not its last.
  const open = all.filter(({ confirmed, input }) => !confirmed && !input.iterate.failure);
  if (open.length > 0 && (known.detector || !at(open, 0).noisy)) {
    using scope = new Scope();
    const { outputs } = await term(
      open.map(({ input }) => input.iterate.current),
      scope,
    );
    for (const [item, attack] of open.entries()) await attack.judge(await at(outputs, item).floats());
  }
  return await Promise.all(all.map((attack) => attack.best()));
}
