/** Shares out a fixed amount, first come first served. */
export class Budget {
  #left: number;
  readonly #waiting: { readonly amount: number; readonly admit: () => void }[] = [];

  constructor(private readonly total: number) {
    this.#left = total;
  }

  /** Waits until `wanted` is free, and holds it until disposed of. More than the total waits for all of it. */
  async take(wanted: number): Promise<Disposable> {
    const amount = Math.min(wanted, this.total);
    await new Promise<void>((admit) => {
      this.#waiting.push({ amount, admit });
      this.#admit();
    });
    return {
      [Symbol.dispose]: () => {
        this.#left += amount;
        this.#admit();
      },
    };
  }

  #admit(): void {
    for (let next = this.#waiting[0]; next && next.amount <= this.#left; next = this.#waiting[0]) {
      this.#waiting.shift();
      this.#left -= next.amount;
      next.admit();
    }
  }
}
