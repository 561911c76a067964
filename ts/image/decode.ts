import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { decode as parseBmp } from 'bmp-ts';
import sharp, { type Sharp } from 'sharp';
import { fileError, InputError, messageOf } from '../base/errors.js';
import { cmykToRgb } from './cmyk.js';
import { exposeFirstFrame } from './first-frame.js';
import { sniffFormat } from './format.js';
import type { Picture } from './picture.js';

export { listImages } from './list.js';

const HEADER_BYTES = 1 << 16;

const REFUSALS = {
  empty: 'the file is empty. Copy or download the image again.',
  svg: 'SVG is a drawing, with no pixels of its own. Export it as PNG.',
  heic: 'HEIC images are not supported. Convert it to PNG or JPEG.',
  unknown: 'not an image in a known format. Use JPEG, PNG, WebP, AVIF, GIF, TIFF or BMP.',
};

/**
 * Decodes a file, or its bytes, to the pixels of Pillow's `ImageOps.exif_transpose(Image.open(f)).convert('RGB')`,
 * since that is what most deployed retrievers see.
 */
export async function decodeImage(input: string | Uint8Array): Promise<Picture> {
  const { name, bytes } = await load(input);
  const decode = accept(bytes, name) === 'bmp' ? decodeBmp : decodeRaster;
  return decode(bytes).catch((error: unknown) => {
    throw undecodable(error, name);
  });
}

/** The opacity of each of `decodeImage`'s pixels, if the file has any. */
export async function decodeAlpha(input: string | Uint8Array): Promise<Uint8Array | undefined> {
  const { name, bytes } = await load(input);
  if (accept(bytes, name) === 'bmp') return undefined;
  try {
    const image = open(bytes);
    if (!(await image.metadata()).hasAlpha) return undefined;
    const { data, info } = await image.toColourspace('srgb').raw().toBuffer({ resolveWithObject: true });
    return new Uint8Array(await sharp(data, { raw: info }).extractChannel('alpha').raw().toBuffer());
  } catch (error) {
    throw undecodable(error, name);
  }
}

async function load(input: string | Uint8Array): Promise<{ name: string; bytes: Buffer }> {
  if (typeof input === 'string') return { name: input, bytes: await read(input) };
  return { name: 'image data', bytes: Buffer.from(input.buffer, input.byteOffset, input.byteLength) };
}

/** Throws what `decodeImage` would, as far as the header shows. Damage further in goes unseen. */
export async function checkImage(path: string): Promise<void> {
  const head = await read(path, HEADER_BYTES);
  if (accept(head, path) === 'bmp') return;
  // TIFF may keep its header at the end, and WebP is opened whole.
  await open(head)
    .metadata()
    .catch(async () => open(await read(path)).metadata())
    .catch((error: unknown) => {
      throw undecodable(error, path);
    });
}

/** sharp gets bytes, never a path: libvips caches by file name, and would return a rewritten file's old pixels. */
async function read(path: string, limit?: number): Promise<Buffer> {
  try {
    return await (limit === undefined ? readFile(path) : buffer(createReadStream(path, { end: limit - 1 })));
  } catch (error) {
    throw fileError(error, path, 'image');
  }
}

function accept(bytes: Buffer, name: string): 'raster' | 'bmp' {
  const format = sniffFormat(bytes);
  if (format === 'raster' || format === 'bmp') return format;
  throw new InputError(`${name}: ${REFUSALS[format]}`);
}

function undecodable(error: unknown, name: string): InputError {
  const cause =
    messageOf(error)
      .split('\n')[0]
      ?.replace(/[:\s]+$/, '') ?? '';
  if (/pixel limit|maximum resolution/.test(cause)) {
    return new InputError(`${name}: the image has too many pixels to decode. Scale it down.`);
  }
  return new InputError(`${name}: the image is cut short or damaged (${cause}). Copy or export it again.`);
}

/** Mere warnings, such as stray bytes in a camera's JPEG, do not stop Pillow either. */
function open(bytes: Buffer): Sharp {
  return sharp(exposeFirstFrame(bytes), { autoOrient: true, ignoreIcc: true, failOn: 'error' });
}

async function decodeRaster(bytes: Buffer): Promise<Picture> {
  const image = open(bytes);
  const isCmyk = (await image.metadata()).space === 'cmyk';
  const pipeline = isCmyk ? image.pipelineColourspace('cmyk').toColourspace('cmyk') : image.removeAlpha();
  const { data, info } = await pipeline.raw().toBuffer({ resolveWithObject: true });
  return toPicture(info, isCmyk ? await cmykToRgb(data, info.channels) : data);
}

async function decodeBmp(bytes: Buffer): Promise<Picture> {
  const { width, height, data } = parseBmp(bytes, { toRGBA: true });
  const rgba = sharp(data, { raw: { width, height, channels: 4 } });
  return toPicture({ width, height }, await rgba.removeAlpha().raw().toBuffer());
}

function toPicture({ width, height }: { width: number; height: number }, rgb: Uint8Array): Picture {
  if (rgb.length !== width * height * 3) throw new Error('its channels are not grey, RGB or CMYK');
  // Not a Buffer, whose `slice` shares memory where a caller would expect a copy.
  return { width, height, data: new Uint8Array(rgb.buffer, rgb.byteOffset, rgb.length) };
}
