/** Every frame or page of a file, in each of the colours that a decoder may give it. */

import type { Metadata } from 'sharp';
import { at } from '../base/arrays.js';
import { lazy } from '../base/lazy.js';
import { type Colours, clipped, coloursOf, underGamma, underProfile } from './colours.js';
import { decodePage, withImage } from './decode.js';
import { type Container, checkPixels, type ImageFormat, type Layer, type Page, type ReadContainer } from './format.js';
import { bmpLayout } from './formats/bmp.js';
import { gifContainer } from './formats/gif.js';
import { heifContainer } from './formats/heif.js';
import { jpegContainer } from './formats/jpeg.js';
import { pngContainer } from './formats/png.js';
import { tiffContainer } from './formats/tiff.js';
import { webpContainer } from './formats/webp.js';
import { type Decoded, inTurns, partAlpha, type Raster, type Size } from './image.js';
import { Source } from './source.js';
import { decodeWithSharp, openWithSharp, turnedLike, upright } from './vips.js';

// Draws an animation's layers. sharp reads no APNG, and for each frame of a GIF or a WebP it draws all the earlier ones again.

class Canvas {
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

/** Its size is as stored, before any rotation. */
export interface Frame extends Size, Pick<Page, 'coded'> {
  /** Those that may differ from its stored levels. */
  readonly colours: readonly Colours[];
  /** The stored levels. An animation's frames are decoded in order. */
  decode(): Promise<Decoded>;
  /** `stored` is what `decode` gave. */
  recolour(colours: Colours, stored: Decoded): Promise<Decoded>;
}

export interface Frames extends Pick<Container, 'undecodable'> {
  readonly name: string;
  /** The one that `decodeImage` gives. */
  readonly first: Frame;
  /** Each reads its frame's header, and may fail. */
  readonly later: readonly (() => Promise<Frame>)[];
}

const CONTAINERS: Readonly<Record<ImageFormat, ReadContainer>> = {
  jpeg: jpegContainer,
  png: pngContainer,
  gif: gifContainer,
  tiff: tiffContainer,
  webp: webpContainer,
  avif: heifContainer,
  heic: heifContainer,
  bmp: (_, bytes) => ({ pages: [{ bytes }] }),
};

/** What a file's frames have in common. */
interface ImageFile extends Container {
  readonly name: string;
  readonly format: ImageFormat;
}

async function openPage(
  { name, format, gamma = 0 }: ImageFile,
  { bytes, page, coded, inverted }: Page,
): Promise<Frame> {
  const decode = (): Promise<Decoded> => decodePage(bytes, format, name, page);
  if (format === 'bmp') {
    const { width, height } = bmpLayout(bytes);
    return { width, height, colours: [], decode, recolour: decode };
  }
  const [image, metadata] = await openWithSharp(bytes, format, name, { page });
  const { width, height, icc } = metadata;
  function recolour(colours: Colours, stored: Decoded): Promise<Decoded> {
    if (colours === 'gamma') return underGamma(stored, gamma);
    if (colours === 'clipped') return clipped(upright(image.clone(), metadata, format), metadata, inverted);
    if (format === 'heic' && icc) return underProfile(stored, icc);
    return decodeWithSharp(bytes, format, name, { page, profiled: true });
  }
  return { width, height, coded, colours: await coloursOf(metadata, gamma), decode, recolour };
}

function laterLayers(file: ImageFile, first: Frame): Frames['later'] {
  const { name, format, animation, pages } = file;
  if (!animation) return [];
  const { width, height, layers } = animation;
  const header = lazy(async (): Promise<Metadata> => (await openWithSharp(pages[0].bytes, format, name))[1]);
  const canvases = new Map<Colours | undefined, Canvas>();
  const canvasIn = (colours: Colours | undefined): Canvas =>
    new Canvas(animation, async (layer) => {
      const still = await openPage(file, { bytes: layer.file() });
      if (still.width !== layer.width || still.height !== layer.height) throw new Error('it misstates its size');
      const stored = await still.decode();
      return colours ? await still.recolour(colours, stored) : stored;
    });
  return layers.slice(1).map((_, before) => async () => {
    checkPixels(name, animation);
    async function draw(colours?: Colours): Promise<Decoded> {
      const canvas = canvases.get(colours) ?? canvasIn(colours);
      canvases.set(colours, canvas);
      return await partAlpha(await turnedLike(await canvas.frame(before + 1), await header(), format));
    }
    return { width, height, colours: first.colours, decode: () => draw(), recolour: draw };
  });
}

/** A failure within `use` is worded as `decodeImage` words it. The frames may be kept after it. */
export function withFrames<T>(input: string | Uint8Array, use: (frames: Frames) => Promise<T>): Promise<T> {
  return withImage(input, async (source, format) => {
    const { name } = source;
    const bytes = await source.whole();
    const file = { name, format, ...(await CONTAINERS[format](Source.of(name, bytes), bytes)) };
    const [page, ...others] = file.pages;
    const first = await openPage(file, page);
    const later = [...others.map((other) => () => openPage(file, other)), ...laterLayers(file, first)];
    return await use({ name, first, later, undecodable: file.undecodable });
  });
}
