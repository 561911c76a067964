import { constants, gunzipSync } from 'node:zlib';

export type ImageFormat = 'jpeg' | 'png' | 'gif' | 'tiff' | 'webp' | 'avif' | 'heic' | 'bmp';
export type Format = ImageFormat | 'svg' | 'empty' | 'unknown';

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

/** Also names what is no image. Only an image reaches sharp, which would render SVG too. */
export function sniffFormat(bytes: Buffer): Format {
  if (bytes.length === 0) return 'empty';
  return imageFormat(bytes) ?? (isSvg(bytes) ? 'svg' : 'unknown');
}
