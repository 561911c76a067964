/** Checks and decodes an image file. */

import { EnvironmentError, InputError, messageOf, UnreadableImageError } from '../base/errors.js';
import { limits } from '../base/limits.js';
import { pageOf } from '../store/pages.js';
import { encodePng } from './encode.js';
import { checkPixels, type ImageFormat, type ReadHeader, sniffFormat } from './format.js';
import { bmpHeader } from './formats/bmp.js';
import { gifHeader } from './formats/gif.js';
import { heifHeader } from './formats/heif.js';
import { jpegHeader } from './formats/jpeg.js';
import { hasHeicDecoder } from './formats/libheif.js';
import { pngHeader } from './formats/png.js';
import { tiffHeader } from './formats/tiff.js';
import { webpHeader } from './formats/webp.js';
import { type Decoded, partAlpha } from './image.js';
import { checkPage, renderPage } from './pdf.js';
import { CutShort, isReadFailure, Source } from './source.js';
import { inThread } from './threads.js';
import { decodeWithSharp, openWithSharp } from './vips.js';

/**
 * Decodes a file, or its bytes, to the pixels of Pillow's `ImageOps.exif_transpose(Image.open(f)).convert('RGB')`,
 * since that is what most deployed retrievers see. A page of a PDF is rendered.
 */
export async function decodeImage(input: string | Uint8Array): Promise<Decoded> {
  const page = typeof input === 'string' && (await pageOf(input));
  return await (page ? renderPage(page) : withImage(input, decode));
}

/** Throws what `decodeImage` would, as far as the header and the file's length show. Damage within goes unseen. */
export async function checkImage(path: string): Promise<void> {
  const page = await pageOf(path);
  if (page) return await checkPage(page);
  await withImage(path, async (source, format, sound) => {
    if (!sound) await decode(source, format);
    if (!sound || format === 'bmp' || format === 'heic') return;
    // TIFF may keep its header at the end, and WebP is opened whole.
    if (!(await opensByHead(source, format))) await openWithSharp(await source.whole(), format, path);
  });
}

async function decode(source: Source, format: ImageFormat): Promise<Decoded> {
  return await decodePage(await source.whole(), format, source.name);
}

/** With no `page`, it is the first, or a HEIC's primary image. A decoder's failure is not worded. */
export async function decodePage(bytes: Buffer, format: ImageFormat, name: string, page?: number): Promise<Decoded> {
  if (format !== 'bmp' && format !== 'heic') return await decodeWithSharp(bytes, format, name, { page });
  const { maxPixels } = limits();
  return await partAlpha(await inThread(name, () => ({ format, bytes: new Uint8Array(bytes), page, maxPixels })));
}

/** Lends `use` a file, bytes, or a page of a PDF as a PNG. */
export async function withSource<T>(input: string | Uint8Array, use: (source: Source) => Promise<T>): Promise<T> {
  const page = typeof input === 'string' && (await pageOf(input));
  if (!page) return await Source.with(input, use);
  return await use(Source.of(input, Buffer.from(await encodePng(await renderPage(page)))));
}

/**
 * Lends `use` a file in a known format, and words a decoder's failure. Where only sharp can tell the file's size,
 * `openWithSharp` holds it to the limit on pixels.
 */
export function withImage<T>(
  input: string | Uint8Array,
  use: (source: Source, format: ImageFormat, sound: boolean) => Promise<T>,
): Promise<T> {
  return withSource(input, async (source) => {
    try {
      const { format, sound } = await inspect(source);
      if (format === 'heic' && !hasHeicDecoder()) {
        throw new UnreadableImageError(
          `${source.name}: HEIC needs the optional package libheif-js. Run "npm install libheif-js", or convert the image to PNG or JPEG.`,
        );
      }
      return await use(source, format, sound);
    } catch (error) {
      const worded = error instanceof InputError || error instanceof EnvironmentError;
      throw worded || isReadFailure(error) ? error : undecodable(error, source.name);
    }
  });
}

/** A decoder's failure as one line. It may quote the file's own bytes. */
export function decodingFault(error: unknown): string {
  return (messageOf(error).split('\n')[0] ?? '').replace(/\p{Cc}/gu, ' ').replace(/[:\s]+$/, '');
}

function undecodable(error: unknown, name: string): InputError {
  const cause = decodingFault(error);
  return new UnreadableImageError(`${name}: the image is cut short or damaged (${cause}). Copy or export it again.`, {
    cause: error,
  });
}

/** Whether the whole file decodes. */
export function isReadable(file: string): Promise<boolean> {
  return decodeImage(file).then(
    () => true,
    () => false,
  );
}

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
  pdf: 'a PDF is not one image. Name a page of the file by adding #page=1 to its path, or export the page as PNG.',
  unknown: 'not an image in a known format. Use JPEG, PNG, WebP, AVIF, HEIC, GIF, TIFF or BMP.',
};

/** A file longer than this is not read whole if its start already shows too many pixels. */
const LONG_FILE_BYTES = 1 << 26;

/** Whether sharp finds a header in the file's first bytes, whose size is then held to the limit. */
async function opensByHead({ head, name }: Source, format: ImageFormat): Promise<boolean> {
  try {
    await openWithSharp(head, format, name);
    return true;
  } catch (error) {
    if (error instanceof InputError) throw error;
    return false;
  }
}

/** Refuses what is no image, or is cut short. Unless it is `sound`, only decoding can tell. */
async function inspect(source: Source): Promise<{ format: ImageFormat; sound: boolean }> {
  const format = sniffFormat(source.head);
  if (format === 'empty' || format === 'svg' || format === 'pdf' || format === 'unknown') {
    throw new UnreadableImageError(`${source.name}: ${REFUSALS[format]}`);
  }
  const header = await HEADERS[format](source);
  if (header.size) checkPixels(source.name, header.size);
  else if (source.size > LONG_FILE_BYTES) await opensByHead(source, format);
  const ending = await header.ending();
  if (ending === 'cut') throw new CutShort();
  return { format, sound: ending === 'whole' };
}
