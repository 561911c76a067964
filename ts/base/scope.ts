/** Disposes of everything it was given when it ends. Native memory is invisible to the garbage collector. */
export class Scope implements Disposable {
  readonly #owned: Disposable[] = [];

  own<T extends Disposable>(item: T): T {
    this.#owned.push(item);
    return item;
  }

  ownAll<T extends Disposable>(items: T[]): T[] {
    this.#owned.push(...items);
    return items;
  }

  /** Gives up an item, which is then the caller's. */
  release<T extends Disposable>(item: T): T {
    const place = this.#owned.indexOf(item);
    if (place >= 0) this.#owned.splice(place, 1);
    return item;
  }

  [Symbol.dispose](): void {
    for (const item of this.#owned.splice(0).reverse()) item[Symbol.dispose]();
  }
}
