/** Decodes with sharp, which gets bytes and never a path: libvips caches by name, and would miss a rewritten file. */
import sharp, { type Metadata, type Sharp } from 'sharp';
import { checkPixels, type ImageFormat } from './format.js';
import { opaqueGif } from './formats/gif.js';
import { type Decoded, inTurns, partAlpha, type Raster, withAlpha } from './image.js';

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

/**
 * Reads the header, and refuses too many pixels. Warnings, such as for stray bytes in a camera's JPEG, are let pass, as
 * in Pillow.
 */
export async function openWithSharp(
  bytes: Buffer,
  format: ImageFormat,
  name: string,
  { page = 0, profiled = false }: Reading = {},
): Promise<[Sharp, Metadata]> {
  const options = { page, autoOrient: true, ignoreIcc: !profiled, failOn: 'error', limitInputPixels: false } as const;
  const image = sharp(exposeFirstFrame(bytes, format), options);
  const metadata = await image.metadata();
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

/** libvips refuses the brand of animated AVIF, though such a file holds a still image too. This edits a copy. */
function exposeFirstFrame(bytes: Buffer, format: ImageFormat): Buffer {
  if (format !== 'avif' || bytes.toString('latin1', 8, 12) !== 'avis') return bytes;
  return Buffer.from(bytes).fill('avif', 8, 12);
}

/**
 * Pillow's conversion, which uses no colour profile. sharp offers only the profiled one.
 * inks: [pixels, channels], starting C, M, Y, K.  Returns [pixels, 3].
 */
async function cmykToRgb(inks: Uint8Array, channels: number): Promise<Uint8Array> {
  const pixels = inks.length / channels;
  const rgb = new Uint8Array(pixels * 3);
  await inTurns(pixels, (start, end) => convert(inks, channels, rgb, start, end));
  return rgb;
}

function convert(inks: Uint8Array, channels: number, rgb: Uint8Array, start: number, end: number): void {
  for (let pixel = start; pixel < end; pixel++) {
    const white = 255 - (inks[pixel * channels + 3] ?? 0);
    for (let colour = 0; colour < 3; colour++) {
      rgb[pixel * 3 + colour] = white - Math.round(((inks[pixel * channels + colour] ?? 0) * white) / 255);
    }
  }
}
