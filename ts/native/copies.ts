import { addon, type TensorHandle } from './addon.js';
import { blameGpu } from './gpu/errors.js';
import type { Gpu } from './gpu/gpu.js';

/** A GPU, or else the host. */
export type Place = Gpu | undefined;

/** One array's copies: on the host, on a GPU, or on both. A missing one is made when it is needed, and kept. */
export class Copies implements Disposable {
  readonly #held = new Map<Place, TensorHandle>();
  #copying: Promise<void> | undefined;
  /** Counts the changes, so that a copy which was under way during one is thrown away. */
  #version = 0;

  constructor(handle: TensorHandle, place?: Place) {
    this.#held.set(place, handle);
  }

  /** The host, unless only a GPU holds it. */
  get place(): Place {
    return this.#held.has(undefined) ? undefined : this.#held.keys().next().value;
  }

  liesOn(place: Place): boolean {
    return this.#held.has(place);
  }

  handleOn(place: Place): TensorHandle {
    const handle = this.#held.get(place);
    if (!handle) throw new TypeError(`The tensor has not been brought to the ${place ? 'GPU' : 'host'}.`);
    return handle;
  }

  async bring(place: Place): Promise<void> {
    while (!this.liesOn(place)) {
      // From one GPU to another, the way is through the host.
      this.#copying ??= this.#copyTo(this.place ? undefined : place).finally(() => {
        this.#copying = undefined;
      });
      await this.#copying;
    }
  }

  async #copyTo(place: Place): Promise<void> {
    const [version, source] = [this.#version, this.handleOn(this.place)];
    const copy = await (place ? addon().upload(place.handle, source) : addon().download(source)).catch(blameGpu);
    if (version === this.#version) this.#held.set(place, copy);
    else addon().dispose(copy);
  }

  /** Frees the other copies, as it must once this one has changed. */
  keepOnly(place: Place): void {
    if (!this.liesOn(place)) return;
    this.#version++;
    for (const [other, handle] of this.#held) {
      if (other === place) continue;
      addon().dispose(handle);
      this.#held.delete(other);
    }
  }

  [Symbol.dispose](): void {
    this.#version++;
    for (const handle of this.#held.values()) addon().dispose(handle);
  }
}
