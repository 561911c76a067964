/** What can be known of an image without decoding it. */
import { TooManyPixelsError, UnreadableImageError } from '../../base/errors.js';
import { limits } from '../../base/limits.js';
import { type ImageFormat, sniffFormat } from '../format.js';
import { CutShort, type Source } from '../source.js';
import { bmpHeader } from './bmp.js';
import type { ReadHeader, Size } from './header.js';
import { heifHeader } from './heif.js';
import { gifHeader, jpegHeader, pngHeader, webpHeader } from './streams.js';
import { tiffHeader } from './tiff.js';

const HEADERS: Readonly<Record<ImageFormat, ReadHeader>> = {
  jpeg: jpegHeader,
  png: pngHeader,
  gif: gifHeader,
  tiff: tiffHeader,
  webp: webpHeader,
  avif: heifHeader,
  heic: heifHeader,
  bmp: bmpHeader,
};

const REFUSALS = {
  empty: 'the file is empty. Copy or download the image again.',
  svg: 'SVG is a drawing, with no pixels of its own. Export it as PNG.',
  unknown: 'not an image in a known format. Use JPEG, PNG, WebP, AVIF, HEIC, GIF, TIFF or BMP.',
};

export function checkPixels(name: string, { width, height }: Size): void {
  const { maxPixels } = limits();
  if (width * height <= maxPixels) return;
  const [pixels, most] = [width * height, maxPixels].map((count) => count.toLocaleString('en-US'));
  throw new TooManyPixelsError(
    `${name}: the image is ${width}×${height}, or ${pixels} pixels, and the limit is ${most}. Scale it down, or raise --max-pixels.`,
  );
}

/** Refuses what is no image, has too many pixels or is cut short. Unless it is `sound`, only decoding can tell. */
export async function inspect(source: Source): Promise<{ format: ImageFormat; sound: boolean }> {
  const format = sniffFormat(source.head);
  if (format === 'empty' || format === 'svg' || format === 'unknown') {
    throw new UnreadableImageError(`${source.name}: ${REFUSALS[format]}`);
  }
  const header = await HEADERS[format](source);
  if (header) checkPixels(source.name, header);
  const ending = await header?.ending();
  if (ending === 'cut') throw new CutShort();
  return { format, sound: ending === 'whole' };
}
