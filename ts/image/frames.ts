/** Every frame or page of a file, in each of the colours that a decoder may give it. */
import type { Metadata } from 'sharp';
import { lazy } from '../base/lazy.js';
import { partAlpha } from './alpha.js';
import { Canvas } from './canvas.js';
import { type Colours, clipped, coloursOf, underGamma, underProfile } from './colours.js';
import type { Container, Page, ReadContainer } from './containers/container.js';
import { gifContainer } from './containers/gif.js';
import { heifContainer } from './containers/heif.js';
import { jpegContainer } from './containers/jpeg.js';
import { pngContainer } from './containers/png.js';
import { tiffContainer } from './containers/tiff.js';
import { webpContainer } from './containers/webp.js';
import { decodePage, withImage } from './decode.js';
import type { ImageFormat } from './format.js';
import { bmpLayout } from './headers/bmp.js';
import type { Size } from './headers/header.js';
import { checkPixels } from './headers/inspect.js';
import type { Decoded } from './picture.js';
import { Source } from './source.js';
import { decodeWithSharp, openWithSharp, turnedLike, upright } from './vips.js';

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
interface File extends Container {
  readonly name: string;
  readonly format: ImageFormat;
}

async function openPage({ name, format, gamma = 0 }: File, { bytes, page, coded, inverted }: Page): Promise<Frame> {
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

function laterLayers(file: File, first: Frame): Frames['later'] {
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
