/** The formats: their signatures, what the files of `formats/` read of each, and the limits on it. */
import { constants, gunzipSync } from 'node:zlib';
import { TooManyPixelsError } from '../base/errors.js';
import { limits } from '../base/limits.js';
import type { Size } from './image.js';
import type { Source } from './source.js';

export type ImageFormat = 'jpeg' | 'png' | 'gif' | 'tiff' | 'webp' | 'avif' | 'heic' | 'bmp';
type Format = ImageFormat | 'svg' | 'pdf' | 'empty' | 'unknown';

/** Enough for any signature. */
export const SIGNATURE_BYTES = 256;
/** How far into a text its first element is looked for. */
const PROLOG_BYTES = 1 << 16;
/** Deflate expands these to 4 MB at most. */
const GZIP_BYTES = 1 << 12;

const SIGNATURES: readonly (readonly [ImageFormat, readonly string[]])[] = [
  ['jpeg', ['\xFF\xD8\xFF']],
  ['png', ['\x89PNG']],
  ['gif', ['GIF8']],
  ['tiff', ['II*\0', 'MM\0*', 'II+\0', 'MM\0+']],
];

/** Tells an image's format from its first bytes. */
export function imageFormat(bytes: Buffer): ImageFormat | undefined {
  const head = bytes.toString('latin1', 0, SIGNATURE_BYTES);
  const signed = SIGNATURES.find(([, magics]) => magics.some((magic) => head.startsWith(magic)));
  if (signed) return signed[0];
  if (head.startsWith('RIFF') && head.startsWith('WEBP', 8)) return 'webp';
  if (head.startsWith('BM') && head.startsWith('\0\0\0', 15)) return 'bmp';
  if (!head.startsWith('ftyp', 4)) return undefined;
  const brands = head.slice(8, bytes.readUInt32BE(0));
  if (/avi[fs]/.test(brands)) return 'avif';
  return /hei[cxms]|hev[cx]|mif1|msf1/.test(brands) ? 'heic' : undefined;
}

function unzipped(bytes: Buffer): Buffer {
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return bytes;
  try {
    return gunzipSync(bytes.subarray(0, GZIP_BYTES), { finishFlush: constants.Z_SYNC_FLUSH });
  } catch {
    return bytes;
  }
}

function isSvg(bytes: Buffer): boolean {
  // Without its zeros, UTF-16 markup reads as ASCII.
  const text = unzipped(bytes).toString('latin1', 0, PROLOG_BYTES).replaceAll('\0', '');
  const root = /<([a-z][\w.:-]*)/i.exec(text.replace(/<!--[\s\S]*?(?:-->|$)/g, ''))?.[1] ?? '';
  return /(^|:)svg$/i.test(root);
}

/** How far into a file PDFium looks for a PDF's signature, and its length. */
export const PDF_SIGNATURE_BYTES = 1024 + 5;

export function isPdf(bytes: Buffer): boolean {
  return bytes.subarray(0, PDF_SIGNATURE_BYTES).includes('%PDF-');
}

/** Also names what is no image. Only an image reaches sharp, which would render SVG too. */
export function sniffFormat(bytes: Buffer): Format {
  if (bytes.length === 0) return 'empty';
  return imageFormat(bytes) ?? (isPdf(bytes) ? 'pdf' : isSvg(bytes) ? 'svg' : 'unknown');
}

/** `unsure` leaves it to the decoder. */
export type Ending = 'whole' | 'cut' | 'unsure';

/** What sharp's metadata cannot tell of a file. */
interface Header {
  /** Whether the file is as long as its content, as far as that shows without decoding. */
  ending(): Promise<Ending>;
  /** As stored, before any rotation. Only where sharp gives no size, or one that understates the pixels decoded. */
  readonly size?: Size | undefined;
}

export type ReadHeader = (source: Source) => Promise<Header>;

export const endingAt = (end: number, { size }: Source): Ending => (end <= size ? 'whole' : 'cut');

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

/** What a file holds besides the image that `decodeImage` gives. Reading it also refuses what is slow to decode. */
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

export function checkPixels(name: string, { width, height }: Size): void {
  const { maxPixels } = limits();
  if (width * height <= maxPixels) return;
  const [pixels, most] = [width * height, maxPixels].map((count) => count.toLocaleString('en-US'));
  throw new TooManyPixelsError(
    `${name}: the image is ${width}×${height}, or ${pixels} pixels, and the limit is ${most}. Scale it down, or raise --max-pixels.`,
  );
}
