/** Decoded images, and their transparency. */
import { setImmediate } from 'node:timers/promises';

export interface Size {
  readonly width: number;
  readonly height: number;
}

/** An upright 8-bit image. */
export interface RawImage {
  readonly width: number;
  readonly height: number;
  /** [height, width, 3], RGB. */
  readonly data: Uint8Array;
}

/** An image as its file holds it. */
export interface Decoded extends RawImage {
  /**
   * [height, width], if any pixel is less than opaque.
   * It is not enumerable, so that a copy which is given other pixels does not inherit it.
   */
  readonly alpha?: Uint8Array;
}

/** What a decoder gives. */
export interface Raster {
  readonly width: number;
  readonly height: number;
  /** [height, width, 3] of RGB, or [height, width, 4] of RGBA. */
  readonly data: Uint8Array;
}

const PIXELS_PER_TURN = 1 << 18;

/** Works through an image's pixels a few milliseconds at a time, so that the event loop keeps turning. */
export async function inTurns(pixels: number, work: (start: number, end: number) => void): Promise<void> {
  for (let start = 0; start < pixels; start += PIXELS_PER_TURN) {
    work(start, Math.min(start + PIXELS_PER_TURN, pixels));
    await setImmediate();
  }
}

const LEVELS = { white: 255, black: 0 } as const;
export type Background = keyof typeof LEVELS;
export const BACKGROUNDS = Object.keys(LEVELS) as readonly Background[];

/** Drops the alpha from the colours without blending, as Pillow does. */
export async function partAlpha({ width, height, data }: Raster): Promise<Decoded> {
  const pixels = width * height;
  // Not a Buffer, whose `slice` shares memory where a caller would expect a copy.
  if (data.length === 3 * pixels)
    return { width, height, data: new Uint8Array(data.buffer, data.byteOffset, data.length) };
  if (data.length !== 4 * pixels) throw new Error('its channels are not grey, RGB or CMYK');
  const [rgb, alpha] = [new Uint8Array(3 * pixels), new Uint8Array(pixels)];
  let common = 255;
  await inTurns(pixels, (start, end) => {
    common &= part(data, rgb, alpha, start, end);
  });
  return withAlpha({ width, height, data: rgb }, common === 255 ? undefined : alpha);
}

export function withAlpha(image: RawImage, alpha: Uint8Array | undefined): Decoded {
  return alpha ? Object.defineProperty({ ...image }, 'alpha', { value: alpha }) : image;
}

/** Returns the bits that all these pixels' alphas have. */
function part(rgba: Uint8Array, rgb: Uint8Array, alpha: Uint8Array, start: number, end: number): number {
  let common = 255;
  for (let pixel = start; pixel < end; pixel++) {
    for (let colour = 0; colour < 3; colour++) rgb[3 * pixel + colour] = rgba[4 * pixel + colour] ?? 0;
    const opacity = rgba[4 * pixel + 3] ?? 0;
    alpha[pixel] = opacity;
    common &= opacity;
  }
  return common;
}

/** The image laid over a plain background, as Pillow's `paste` blends it. Undefined if that changes no level. */
export async function flatten(image: Decoded, background: Background): Promise<RawImage | undefined> {
  const { width, height, data, alpha } = image;
  if (!alpha) return undefined;
  const flat = new Uint8Array(data.length);
  let changed = false;
  await inTurns(alpha.length, (start, end) => {
    blend(data, alpha, LEVELS[background], flat, start, end);
    changed ||= Buffer.compare(data.subarray(3 * start, 3 * end), flat.subarray(3 * start, 3 * end)) !== 0;
  });
  return changed ? { width, height, data: flat } : undefined;
}

function blend(rgb: Uint8Array, alpha: Uint8Array, level: number, flat: Uint8Array, start: number, end: number): void {
  for (let pixel = start; pixel < end; pixel++) {
    const opacity = alpha[pixel] ?? 0;
    const behind = level * (255 - opacity) + 127;
    for (let place = 3 * pixel; place < 3 * pixel + 3; place++)
      flat[place] = ((rgb[place] ?? 0) * opacity + behind) / 255;
  }
}
