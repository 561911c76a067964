import type { Tensor } from '../../native/tensor.js';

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
  #entries: (Standing & { readonly picture: Tensor })[] = [];

  get pictures(): Tensor[] {
    return this.#entries.map(({ picture }) => picture);
  }

  /** `copy` is called only if the iterate is kept. A tie goes to the later one. */
  async offer({ loss, score }: Standing, copy: () => Promise<Tensor>): Promise<void> {
    if (Number.isNaN(loss) || this.#entries.some((other) => other.loss < loss && other.score <= score)) return;
    const all = [{ loss, score, picture: await copy() }, ...this.#entries];
    const front = all
      .filter((other, place) => place === 0 || other.loss < loss || other.score < score)
      .sort((a, b) => a.loss - b.loss);
    this.#entries = front.filter((_, place) => place < LONGEST - 1 || place === front.length - 1);
    for (const entry of all) if (!this.#entries.includes(entry)) entry.picture[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    for (const { picture } of this.#entries.splice(0)) picture[Symbol.dispose]();
  }
}
