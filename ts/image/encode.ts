import { extname } from 'node:path';
import { constants, deflateRawSync } from 'node:zlib';
import sharp, { type Sharp } from 'sharp';
import { range } from '../base/arrays.js';
import { badArgument, InputError, messageOf } from '../base/errors.js';
import { writeWhole } from '../store/write.js';
import type { RawImage } from './image.js';

interface Format {
  readonly lossy: boolean;
  readonly encode: (image: Sharp, levels: Uint8Array) => Sharp;
}

/** About 2 megapixels. */
const LARGE_BYTES = 6 << 20;
const [SAMPLES, SAMPLE_BYTES] = [8, 1 << 14];

/** Deflating a camera's photo, and inflating it again, takes longer than attacking it, and does not halve the file. */
function isWorthDeflating(levels: Uint8Array): boolean {
  if (levels.length < LARGE_BYTES) return true;
  const starts = range(SAMPLES).map((part) => Math.floor(((part + 0.5) * levels.length) / SAMPLES));
  const sample = Buffer.concat(starts.map((start) => levels.subarray(start, start + SAMPLE_BYTES)));
  return deflateRawSync(sample, { level: 1, strategy: constants.Z_FIXED }).length < sample.length / 2;
}

const PNG: Format = {
  lossy: false,
  encode: (image, levels) => image.png({ compressionLevel: isWorthDeflating(levels) ? 1 : 0 }),
};
const TIFF: Format = { lossy: false, encode: (image) => image.tiff({ compression: 'lzw' }) };
const WEBP: Format = { lossy: false, encode: (image) => image.webp({ lossless: true, effort: 1 }) };
const JPEG: Format = { lossy: true, encode: (image) => image.jpeg({ quality: 95, chromaSubsampling: '4:4:4' }) };

const FORMATS = new Map(
  Object.entries({ '.png': PNG, '.tif': TIFF, '.tiff': TIFF, '.webp': WEBP, '.jpg': JPEG, '.jpeg': JPEG }),
);

export async function encodePng(image: RawImage): Promise<Uint8Array> {
  return PNG.encode(sharpOf(image), image.data).toBuffer();
}

/** Saves in the format that the extension names. After a lossy save, the file no longer holds these very pixels. */
export async function saveImage(path: string, image: RawImage): Promise<{ lossy: boolean }> {
  const { lossy, encode } = formatOf(path);
  const bytes = await encode(sharpOf(image), image.data)
    .toBuffer()
    .catch((error: unknown) => {
      const cause = messageOf(error).split('\n')[0];
      throw new InputError(`${path}: cannot save the image in this format (${cause}). Save it as .png.`);
    });
  await writeWhole(path, bytes);
  return { lossy };
}

export function isLossy(path: string): boolean {
  return formatOf(path).lossy;
}

/** Throws if `saveImage` would refuse the extension, so that a long job can fail before it starts. */
export function checkOutputFormat(path: string): void {
  formatOf(path);
}

function formatOf(path: string): Format {
  const extension = extname(path).toLowerCase();
  const format = FORMATS.get(extension);
  if (format !== undefined) return format;
  const cause = extension === '' ? 'the name has no extension' : `cannot save an image as ${extension}`;
  throw new InputError(`${path}: ${cause}. End the name in .png, .tiff or .webp (lossless), or .jpg (lossy).`);
}

/** The limit on pixels was held to when the image was decoded, and sharp's own must not undercut it. */
export function sharpOf({ width, height, data }: RawImage): Sharp {
  if (data.length !== width * height * 3) {
    throw badArgument(`a ${width}×${height} RGB image`, `${width * height * 3} bytes`, data.length);
  }
  return sharp(data, { raw: { width, height, channels: 3 }, limitInputPixels: false });
}
