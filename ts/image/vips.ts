/** Decodes with sharp, which gets bytes and never a path: libvips caches by name, and would miss a rewritten file. */
import sharp, { type Metadata, type Sharp } from 'sharp';
import { partAlpha, withAlpha } from './alpha.js';
import { cmykToRgb } from './cmyk.js';
import { exposeFirstFrame, opaqueGif } from './first-frame.js';
import type { ImageFormat } from './format.js';
import { checkPixels } from './headers/inspect.js';
import type { Decoded } from './picture.js';

/** EXIF's orientations 2 to 8: whether to mirror, and then how far to turn clockwise. */
const TURNS: Readonly<Record<string, readonly [boolean, number]>> = {
  2: [true, 0],
  3: [false, 180],
  4: [true, 180],
  5: [true, 270],
  6: [false, 90],
  7: [true, 90],
  8: [false, 270],
};

/** Mere warnings, such as stray bytes in a camera's JPEG, do not stop Pillow either. */
export async function openWithSharp(bytes: Buffer, format: ImageFormat, name: string): Promise<[Sharp, Metadata]> {
  const options = { autoOrient: true, ignoreIcc: true, failOn: 'error', limitInputPixels: false } as const;
  const image = sharp(exposeFirstFrame(bytes, format), options);
  const metadata = await image.metadata();
  // The decoder may read a header otherwise than `inspect` did.
  checkPixels(name, metadata);
  return [image, metadata];
}

/** Where EXIF has no orientation, Pillow takes XMP's. AVIF's container has the last word. */
function upright(image: Sharp, { orientation, xmp }: Metadata, format: ImageFormat): Sharp {
  if (orientation !== undefined || format === 'avif') return image;
  const turn = TURNS[/tiff:Orientation(?:="|>)(\d)/.exec(xmp?.toString('latin1') ?? '')?.[1] ?? ''];
  return turn ? image.flop(turn[0]).rotate(turn[1]) : image;
}

async function decodeOnce(bytes: Buffer, format: ImageFormat, name: string): Promise<Decoded> {
  const [image, metadata] = await openWithSharp(bytes, format, name);
  const isCmyk = metadata.space === 'cmyk';
  const pipeline = upright(isCmyk ? image.pipelineColourspace('cmyk').toColourspace('cmyk') : image, metadata, format);
  const { data, info } = await pipeline.raw().toBuffer({ resolveWithObject: true });
  return await partAlpha({ ...info, data: isCmyk ? await cmykToRgb(data, info.channels) : data });
}

export async function decodeWithSharp(bytes: Buffer, format: ImageFormat, name: string): Promise<Decoded> {
  const decoded = await decodeOnce(bytes, format, name);
  const opaque = format === 'gif' && decoded.alpha && opaqueGif(bytes);
  return opaque ? withAlpha(await decodeOnce(opaque, format, name), decoded.alpha) : decoded;
}
