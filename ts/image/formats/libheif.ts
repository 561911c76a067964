/** Decodes HEIC with libheif-js. Its plainer calls print their errors on stdout, and pass over the primary image. */
import { createRequire } from 'node:module';
import { at } from '../../base/arrays.js';
import type { Raster } from '../image.js';

const require = createRequire(import.meta.url);
const LIBHEIF = 'libheif-js/wasm-bundle.js';
/** libheif's own limit, as the side of a square. */
const LONGEST_SIDE = 32_768;

interface Failure {
  readonly code: unknown;
  readonly message: string;
}

interface Plane {
  readonly width: number;
  readonly height: number;
  readonly stride: number;
  readonly data: Uint8Array;
}

/** What is used of the package, which is optional and so cannot lend its types. */
interface Libheif {
  readonly heif_error_Ok: unknown;
  readonly heif_colorspace_RGB: unknown;
  readonly heif_chroma_interleaved_RGB: unknown;
  readonly heif_chroma_interleaved_RGBA: unknown;
  /** `$$.ptr` is its address, which the plain C functions take. */
  heif_context_alloc(): { readonly $$: { readonly ptr: number } };
  heif_context_set_maximum_image_size_limit(address: number, sideOfSquare: number): void;
  heif_context_read_from_memory(context: object, bytes: Uint8Array): Failure;
  heif_js_context_get_primary_image_handle(context: object): object | Failure;
  heif_js_context_get_list_of_top_level_image_IDs(context: object): number[] | Failure;
  heif_js_context_get_image_handle(context: object, id: number): object | Failure;
  heif_image_handle_has_alpha_channel(handle: object): number;
  heif_js_decode_image2(
    handle: object,
    space: unknown,
    chroma: unknown,
  ): Promise<{ image: object; channels: Plane[] } | Failure>;
  heif_image_release(image: object): void;
  heif_image_handle_release(handle: object): void;
  heif_context_free(context: object): void;
}

export function hasHeicDecoder(): boolean {
  try {
    return Boolean(require.resolve(LIBHEIF));
  } catch {
    return false;
  }
}

function succeeded<T extends object>(result: T | Failure): T {
  if ('code' in result) throw new Error(result.message);
  return result;
}

/** libheif applies the container's rotation and crop. A failure frees nothing, since it ends the thread. */
export async function decodeHeic(bytes: Buffer, maxPixels: number, page?: number): Promise<Raster> {
  const heif: Libheif = require(LIBHEIF);
  const context = heif.heif_context_alloc();
  // A grid of tiles has a size of its own, which the header may understate.
  heif.heif_context_set_maximum_image_size_limit(
    context.$$.ptr,
    Math.min(Math.ceil(Math.sqrt(maxPixels)), LONGEST_SIDE),
  );
  const opened = heif.heif_context_read_from_memory(context, bytes);
  if (opened.code !== heif.heif_error_Ok) throw new Error(opened.message);
  const ids = succeeded(heif.heif_js_context_get_list_of_top_level_image_IDs(context));
  const handle = succeeded(
    page === undefined
      ? heif.heif_js_context_get_primary_image_handle(context)
      : heif.heif_js_context_get_image_handle(context, at(ids, page)),
  );
  const channels = heif.heif_image_handle_has_alpha_channel(handle) ? 4 : 3;
  const chroma = channels === 4 ? heif.heif_chroma_interleaved_RGBA : heif.heif_chroma_interleaved_RGB;
  const decoded = succeeded(await heif.heif_js_decode_image2(handle, heif.heif_colorspace_RGB, chroma));
  const [plane] = decoded.channels;
  if (!plane) throw new Error('it holds no pixels');
  const { width, height, stride } = plane;
  const data = new Uint8Array(width * height * channels);
  for (let y = 0; y < height; y++)
    data.set(plane.data.subarray(y * stride, y * stride + width * channels), y * width * channels);
  heif.heif_image_release(decoded.image);
  heif.heif_image_handle_release(handle);
  heif.heif_context_free(context);
  return { width, height, data };
}
