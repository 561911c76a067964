import { sharpOf } from '../../image/encode.js';
import type { RawImage } from '../../image/picture.js';

/** Qwen's processors fail below 28 px, and a crop of a few tokens tells a model little. */
const SHORTEST = 112;
/** A PNG of this size stays under 4 MB, and so within servers' limits. Most models see no more anyway. */
const LONGEST = 1024;

/** The image at a size that every model takes. Only a sliver loses its proportions. */
export async function fitted(picture: RawImage): Promise<RawImage> {
  const { width, height } = picture;
  const scale = Math.min(Math.max(1, SHORTEST / Math.min(width, height)), LONGEST / Math.max(width, height));
  const side = (length: number): number => Math.max(SHORTEST, Math.round(length * scale));
  const size = { width: side(width), height: side(height) };
  if (size.width === width && size.height === height) return picture;
  const resized = await sharpOf(picture)
    .resize({ ...size, fit: 'fill', kernel: 'cubic' })
    .raw()
    .toBuffer();
  return { ...size, data: new Uint8Array(resized) };
}
