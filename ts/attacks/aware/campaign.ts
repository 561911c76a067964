/** One image's way past a defence: what each step is judged by, when to stop, and which iterate to end on. */
import { at, range, sum } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import type { Stage } from '../../graph/stage.js';
import type { Vector } from '../../metrics/vectors.js';
import { Tensor } from '../../native/tensor.js';
import type { Attacker } from '../attacker.js';
import type { LossValue } from '../descent.js';
import { ensembleEmbedding } from '../ensemble.js';
import type { PgdItem } from '../pgd.js';
import { PenaltyWeight } from './balance.js';
import type { KnownDefense } from './known.js';
import { Shortlist } from './shortlist.js';

/** Under a random defence, a stop takes this many fresh draws that all work, by this many of their deviations. */
const CONFIRMING_DRAWS = 4;
const DEVIATIONS = 2.5;

/** Whether one more draw is very likely to fall below 0 as these did. */
function surelyNegative(values: readonly number[]): boolean {
  if (values.length === 1 || !values.every(Number.isFinite)) return true;
  const mean = sum(values) / values.length;
  const variance = sum(values.map((value) => (value - mean) ** 2)) / (values.length - 1);
  return mean + DEVIATIONS * Math.sqrt(variance) < 0;
}

export class AdaptiveAttack implements Disposable {
  /** A stream for each sample. None is the one that scores the image. */
  readonly draws: readonly Draws[];
  readonly balance: PenaltyWeight | undefined;
  /** The tripwire's score of the current iterate. */
  score = Number.NEGATIVE_INFINITY;
  /** Whether the current iterate is known to work behind the real defence. */
  confirmed = false;
  readonly #fresh: Draws;
  readonly #shortlist = new Shortlist();

  constructor(
    readonly pursuit: PgdItem,
    private readonly attacker: Attacker,
    private readonly depict: Stage,
    private readonly known: KnownDefense,
  ) {
    // A later stage starts at another count, and so does not meet the first one's draws again.
    const seed = [attacker.settings.seed, 'aware', pursuit.id, pursuit.iterate.gradients];
    this.draws = range(known.samples).map((sample) => new Draws(...seed, sample));
    this.#fresh = new Draws(...seed, 'confirm');
    this.balance = known.detector && new PenaltyWeight(known.detector);
  }

  /** Whether one iterate's loss differs from pass to pass. */
  get noisy(): boolean {
    return this.known.defense.random || this.attacker.transfer?.aided === true;
  }

  /** The objective of the loop. `rows` holds an embedding for each sample. */
  readonly judge = async (rows: Vector): Promise<LossValue> => {
    const { samples, detector: tripwire, through } = this.known;
    const length = rows.length / samples;
    const gradient = new Float32Array(rows.length);
    const values: LossValue[] = [];
    // In turn, since an objective may remember what it has seen.
    for (const sample of range(samples)) {
      values.push(await this.pursuit.objectives[0](rows.subarray(sample * length, (sample + 1) * length)));
      gradient.set(at(values, sample).gradient, sample * length);
    }
    const loss = sum(values.map((value) => value.loss)) / samples;
    const worked = values.every(({ settled }) => settled);
    const quiet = !tripwire || this.score < tripwire.threshold;

    // A defence that mends what it finds may fail to, and `through` has then shown as much.
    if (quiet || through) {
      this.confirmed = worked && (await this.#confirm());
      if (this.confirmed) return { loss, gradient, settled: true };
      // Among noisy losses the least is only the luckiest.
      if (tripwire || !this.noisy) {
        const score = quiet ? this.score : Number.POSITIVE_INFINITY;
        await this.#shortlist.offer({ loss, score }, () => this.#picture());
      }
    }
    this.balance?.update(this.score, worked);
    return { loss, gradient };
  };

  /** A copy of the most harmful iterate that the real defence lets through, if any. */
  async best(): Promise<Tensor | undefined> {
    if (this.confirmed) return undefined;
    for (const picture of this.#shortlist.pictures) {
      using scope = new Scope();
      if (!this.known.detector || (await this.#upload(picture, scope))) return at(await Tensor.copies([picture]), 0);
    }
    return undefined;
  }

  async #picture(): Promise<Tensor> {
    using scope = new Scope();
    const { outputs } = await this.depict([this.pursuit.iterate.current], scope);
    return at(await Tensor.copies(outputs), 0);
  }

  /** What the real defence passes on. Nothing if it turns the image away, or acts in a way that the search missed. */
  async #upload(pixels: Tensor, scope: Scope): Promise<Tensor | undefined> {
    const { defense, through, detector: tripwire } = this.known;
    const defended = at(await defense.apply([{ pixels, draws: this.#fresh }], scope, this.attacker.task.signal), 0);
    const tripped = tripwire && !through && defended.score !== undefined && defended.score >= tripwire.threshold;
    return defended.rejected || tripped ? undefined : defended.pixels;
  }

  async #confirm(): Promise<boolean> {
    const { shortfall } = this.pursuit;
    if (!shortfall && !this.balance) return true;
    using picture = await this.#picture();
    const shortfalls: number[] = [];
    for (const _ of range(this.known.defense.random ? CONFIRMING_DRAWS : 1)) {
      using scope = new Scope();
      const seen = await this.#upload(picture, scope);
      if (!seen) {
        this.balance?.retreat(this.score);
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
