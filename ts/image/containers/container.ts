/** What a file holds besides the image that `decodeImage` gives. Reading it also refuses what is slow to decode. */
import { TooManyPixelsError } from '../../base/errors.js';
import type { Size } from '../headers/header.js';
import type { Source } from '../source.js';

/** One step of an animation: a still image, and where and how it is drawn on the canvas. */
export interface Layer extends Size {
  readonly left: number;
  readonly top: number;
  /** Whether the canvas shows through its transparent pixels, which otherwise replace it. */
  readonly blends: boolean;
  /** What becomes of its area before the next layer is drawn. */
  readonly disposal: 'keep' | 'clear' | 'restore';
  /** The layer as a file of its own, in the animation's format. */
  file(): Buffer;
}

/** A still image within a file. */
export interface Page {
  readonly bytes: Buffer;
  /** Its place among the pages that the decoder finds in `bytes`. */
  readonly page?: number;
  /** The size that is decoded, where the file may crop it. */
  readonly coded?: Size | undefined;
  /** For a grey TIFF: whether level 0 is white. */
  readonly inverted?: boolean;
}

export interface Container {
  /** The first is the one that `decodeImage` gives. */
  readonly pages: readonly [Page, ...Page[]];
  /** The first layer is the first page. */
  readonly animation?: Size & { readonly layers: readonly Layer[] };
  /** PNG's encoding exponent. */
  readonly gamma?: number | undefined;
  /** Says what else it holds that cannot be decoded here. */
  readonly undecodable?: string | undefined;
}

export type ReadContainer = (source: Source, bytes: Buffer) => Container | Promise<Container>;

/** Decoders go through every frame's header before they give the first, and WebP's takes quadratic time over it. */
export const MOST_FRAMES = 4096;

export function checkCount({ name }: Source, count: number, most: number, what: string): void {
  if (count <= most) return;
  throw new TooManyPixelsError(
    `${name}: the image has over ${most.toLocaleString('en-US')} ${what}, which is too costly to screen. Save it again as a plain PNG or JPEG.`,
  );
}
