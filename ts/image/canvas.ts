/** Draws an animation's layers. sharp reads no APNG, and for each frame of a GIF or a WebP it draws all the earlier ones again. */
import { at } from '../base/arrays.js';
import type { Layer } from './containers/container.js';
import type { Size } from './headers/header.js';
import type { Decoded, Raster } from './picture.js';
import { inTurns } from './turns.js';

export class Canvas {
  /** [height, width, 4]. */
  readonly #rgba: Uint8Array;
  #drawn = 0;
  /** The canvas from before the last layer, if that layer asks to have it back. */
  #saved: Uint8Array | undefined;

  constructor(
    private readonly animation: Size & { readonly layers: readonly Layer[] },
    private readonly decode: (layer: Layer) => Promise<Decoded>,
  ) {
    this.#rgba = new Uint8Array(4 * animation.width * animation.height);
  }

  /** Frames are asked for in order, and each one's data lasts until the next. After a failure, every later one fails too. */
  async frame(index: number): Promise<Raster> {
    const { width, height, layers } = this.animation;
    for (; this.#drawn <= index; this.#drawn++) {
      const layer = at(layers, this.#drawn);
      if (layer.left + layer.width > width || layer.top + layer.height > height) {
        throw new Error('it reaches past the canvas');
      }
      const pixels = await this.decode(layer);
      if (this.#drawn > 0) this.#dispose(at(layers, this.#drawn - 1));
      this.#saved = layer.disposal === 'restore' ? this.#rgba.slice() : undefined;
      await inTurns(layer.width * layer.height, (start, end) => this.#draw(layer, pixels, start, end));
    }
    return { width, height, data: this.#rgba };
  }

  #dispose({ left, top, width, height, disposal }: Layer): void {
    if (this.#saved) this.#rgba.set(this.#saved);
    if (disposal !== 'clear') return;
    for (let row = top; row < top + height; row++) {
      const start = 4 * (row * this.animation.width + left);
      this.#rgba.fill(0, start, start + 4 * width);
    }
  }

  #draw({ left, top, width, blends }: Layer, { data, alpha }: Decoded, start: number, end: number): void {
    const [rgba, stride] = [this.#rgba, this.animation.width];
    for (let pixel = start; pixel < end; pixel++) {
      const place = 4 * ((top + Math.floor(pixel / width)) * stride + left + (pixel % width));
      const own = alpha?.[pixel] ?? 255;
      const behind = blends ? ((rgba[place + 3] ?? 0) * (255 - own)) / 255 : 0;
      // With nothing behind, the colours are kept even under zero alpha, since a reader that drops the alpha sees them.
      const share = behind === 0 ? 1 : own / (own + behind);
      for (let colour = 0; colour < 3; colour++) {
        rgba[place + colour] =
          share * (data[3 * pixel + colour] ?? 0) + (1 - share) * (rgba[place + colour] ?? 0) + 0.5;
      }
      rgba[place + 3] = own + behind + 0.5;
    }
  }
}
