/** Decodes with sharp, which gets bytes and never a path: libvips caches by name, and would miss a rewritten file. */
import sharp, { type Metadata, type Sharp } from 'sharp';
import { partAlpha, withAlpha } from './alpha.js';
import { cmykToRgb } from './cmyk.js';
import { exposeFirstFrame, opaqueGif } from './first-frame.js';
import type { ImageFormat } from './format.js';
import { checkPixels } from './headers/inspect.js';
import type { Decoded, Raster } from './picture.js';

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

interface Reading {
  readonly page?: number | undefined;
  /** Whether to apply the colour profile, as sharp does unless told otherwise. */
  readonly profiled?: boolean;
}

/** Mere warnings, such as stray bytes in a camera's JPEG, do not stop Pillow either. */
export async function openWithSharp(
  bytes: Buffer,
  format: ImageFormat,
  name: string,
  { page = 0, profiled = false }: Reading = {},
): Promise<[Sharp, Metadata]> {
  const options = { page, autoOrient: true, ignoreIcc: !profiled, failOn: 'error', limitInputPixels: false } as const;
  const image = sharp(exposeFirstFrame(bytes, format), options);
  const metadata = await image.metadata();
  // The decoder may read a header otherwise than `inspect` did.
  checkPixels(name, metadata);
  return [image, metadata];
}

/** Where EXIF has no orientation, Pillow takes XMP's. AVIF's container has the last word. */
function xmpTurn({ orientation, xmp }: Metadata, format: ImageFormat): readonly [boolean, number] | undefined {
  if (orientation !== undefined || format === 'avif') return undefined;
  return TURNS[/tiff:Orientation(?:="|>)(\d)/.exec(xmp?.toString('latin1') ?? '')?.[1] ?? ''];
}

/** For an image from `openWithSharp`, which follows EXIF by itself. */
export function upright(image: Sharp, metadata: Metadata, format: ImageFormat): Sharp {
  const turn = xmpTurn(metadata, format);
  return turn ? image.flop(turn[0]).rotate(turn[1]) : image;
}

/** An RGBA frame, turned as the file with this metadata is. */
export async function turnedLike(frame: Raster, metadata: Metadata, format: ImageFormat): Promise<Raster> {
  const turn = TURNS[metadata.orientation ?? 1] ?? xmpTurn(metadata, format);
  if (!turn) return frame;
  const raw = { width: frame.width, height: frame.height, channels: 4 } as const;
  const image = sharp(frame.data, { raw, limitInputPixels: false }).flop(turn[0]).rotate(turn[1]);
  const { data, info } = await image.raw().toBuffer({ resolveWithObject: true });
  return { ...info, data };
}

async function decodeOnce(bytes: Buffer, format: ImageFormat, name: string, reading: Reading): Promise<Decoded> {
  const [image, metadata] = await openWithSharp(bytes, format, name, reading);
  const isCmyk = metadata.space === 'cmyk' && !reading.profiled;
  const pipeline = upright(isCmyk ? image.pipelineColourspace('cmyk').toColourspace('cmyk') : image, metadata, format);
  const { data, info } = await pipeline.raw().toBuffer({ resolveWithObject: true });
  return await partAlpha({ ...info, data: isCmyk ? await cmykToRgb(data, info.channels) : data });
}

export async function decodeWithSharp(
  bytes: Buffer,
  format: ImageFormat,
  name: string,
  reading: Reading,
): Promise<Decoded> {
  const decoded = await decodeOnce(bytes, format, name, reading);
  const opaque = format === 'gif' && decoded.alpha && opaqueGif(bytes);
  return opaque ? withAlpha(await decodeOnce(opaque, format, name, reading), decoded.alpha) : decoded;
}
