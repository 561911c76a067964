/** Small copies of images, to embed in a page. */
import { readFile } from 'node:fs/promises';
import sharp, { type ResizeOptions, type Sharp } from 'sharp';
import { decodeImage } from '../image/decode.js';
import type { RawImage } from '../image/image.js';
import { PREVIEW_SIZE, type Preview } from './document.js';

// Noise hardly compresses, so differences would otherwise make up most of the file.
const DIFFERENCE_SIZE = 224;
/** A larger image is thinned to this as it is decoded, which leaves 16 samples for each pixel of a preview. */
const SAMPLE_SIZE = 4 * PREVIEW_SIZE;
const MID_GREY = 128;

/** A decoded image. `input` is [height, width, 3] u8. */
export interface Pixels {
  readonly input: Buffer;
  readonly raw: { readonly width: number; readonly height: number; readonly channels: 3 };
}

/** Enough of an image to draw its previews. Two images of one size keep the same pixels. */
export interface Sample extends Pixels {
  readonly fullSize: readonly [width: number, height: number];
}

export async function readSample(path: string): Promise<Sample> {
  // libvips caches by file name, and a resumed audit may have rewritten the file.
  const image = sharp(await readFile(path));
  const { width, height } = await image.metadata();
  return { ...(await toPixels(thinned(image, SAMPLE_SIZE))), fullSize: [width, height] };
}

export function sameSize(a: Sample, b: Sample): boolean {
  return a.fullSize.join() === b.fullSize.join();
}

export function photoPreview(image: Pixels, size = PREVIEW_SIZE): Promise<Preview> {
  return toPreview(open(image).resize(within(size)), 75);
}

export function previewOf({ data, width, height }: RawImage, size?: number): Promise<Preview> {
  const input = Buffer.from(data.buffer, data.byteOffset, data.length);
  return photoPreview({ input, raw: { width, height, channels: 3 } }, size);
}

/** Of a file in any format. Nothing if it cannot be read, since a page is worth more than its previews. */
export function previewAt(path: string, size?: number): Promise<Preview | undefined> {
  return decodeImage(path)
    .then((image) => previewOf(image, size))
    .catch(() => undefined);
}

/** The factor that stretches a change of ±ε over the whole 0..255 range. */
export function amplification(epsilon: number): number {
  return Math.max(1, Math.floor(MID_GREY / Math.max(1, epsilon)));
}

/**
 * `128 + factor × (attacked - clean)` for two images of one size, shrunk to a preview's. It keeps the sign:
 * an attack moves almost every value by exactly ε, and the absolute difference would be one flat colour.
 */
export async function amplifiedDifference(before: Pixels, after: Pixels, factor: number): Promise<Pixels> {
  const shrunk = (image: Pixels): Promise<Pixels> => toPixels(thinned(open(image), DIFFERENCE_SIZE));
  const [clean, attacked] = await Promise.all([shrunk(before), shrunk(after)]);
  // sharp has no subtraction, and its `difference` blend is unsigned and often one level short, which is
  // half of a change at ε = 2. A colour matrix is exact. So each image becomes one channel, [height, width × 3].
  const raw = { width: clean.raw.width * 3, height: clean.raw.height, channels: 1 } as const;
  const weights: [number, number, number] = [factor, -factor, 0];
  const input = await sharp(attacked.input, { raw })
    .joinChannel([clean.input, clean.input], { raw })
    .recomb([weights, weights, weights])
    .linear(1, MID_GREY)
    .extractChannel(0)
    .raw()
    .toBuffer();
  return { input, raw: clean.raw };
}

export async function differencePreview(clean: Pixels, attacked: Pixels, factor: number): Promise<Preview> {
  // The look of noise survives a low quality.
  return toPreview(open(await amplifiedDifference(clean, attacked, factor)), 10);
}

/** Any kernel but the nearest neighbour would average the noise away. */
function thinned(image: Sharp, size: number): Sharp {
  return image.resize({ ...within(size), kernel: 'nearest' });
}

function within(size: number): ResizeOptions {
  return { width: size, height: size, fit: 'inside', withoutEnlargement: true };
}

function open({ input, raw }: Pixels): Sharp {
  return sharp(input, { raw });
}

async function toPixels(image: Sharp): Promise<Pixels> {
  const { data, info } = await image.removeAlpha().toColourspace('srgb').raw().toBuffer({ resolveWithObject: true });
  return { input: data, raw: { width: info.width, height: info.height, channels: 3 } };
}

async function toPreview(image: Sharp, quality: number): Promise<Preview> {
  const { data, info } = await image.webp({ quality, effort: 2 }).toBuffer({ resolveWithObject: true });
  return { uri: `data:image/webp;base64,${data.toString('base64')}`, width: info.width, height: info.height };
}
