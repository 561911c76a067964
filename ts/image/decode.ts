import { EnvironmentError, InputError, messageOf, UnreadableImageError } from '../base/errors.js';
import { partAlpha } from './alpha.js';
import type { ImageFormat } from './format.js';
import { inspect } from './headers/inspect.js';
import type { Decoded } from './picture.js';
import { isReadFailure, Source } from './source.js';
import { decodeWithSharp, openWithSharp } from './vips.js';
import { hasHeicDecoder } from './workers/heic.js';
import { decodeInThread } from './workers/pool.js';

export { listImages } from './list.js';

/**
 * Decodes a file, or its bytes, to the pixels of Pillow's `ImageOps.exif_transpose(Image.open(f)).convert('RGB')`,
 * since that is what most deployed retrievers see.
 */
export function decodeImage(input: string | Uint8Array): Promise<Decoded> {
  return withImage(input, decode);
}

/** Throws what `decodeImage` would, as far as the header and the file's length show. Damage within goes unseen. */
export function checkImage(path: string): Promise<void> {
  return withImage(path, async (source, format, sound) => {
    if (!sound) await decode(source, format);
    if (!sound || format === 'bmp' || format === 'heic') return;
    // TIFF may keep its header at the end, and WebP is opened whole.
    await openWithSharp(source.head, format, path).catch(async () => openWithSharp(await source.whole(), format, path));
  });
}

async function decode(source: Source, format: ImageFormat): Promise<Decoded> {
  return await decodePage(await source.whole(), format, source.name);
}

/** With no `page`, it is the first, or a HEIC's primary image. A decoder's failure is not worded. */
export async function decodePage(bytes: Buffer, format: ImageFormat, name: string, page?: number): Promise<Decoded> {
  if (format !== 'bmp' && format !== 'heic') return await decodeWithSharp(bytes, format, name, { page });
  return await partAlpha(await decodeInThread(format, bytes, name, page));
}

/** Lends `use` an image whose header is within the limits. A decoder's failure is worded here. */
export function withImage<T>(
  input: string | Uint8Array,
  use: (source: Source, format: ImageFormat, sound: boolean) => Promise<T>,
): Promise<T> {
  return Source.with(input, async (source) => {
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
