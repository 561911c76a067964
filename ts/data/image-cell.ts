/** The images that one value names or holds: paths, URLs and embedded bytes, alone or in a list. */
import { imageFormat, SIGNATURE_BYTES } from '../image/format.js';
import { looksLikeList, parseListCell } from './list-cell.js';

export interface ImageRef {
  /** Its path or URL, or the image itself. */
  readonly source: string | Uint8Array;
  /** What its record goes by if that has no id. Empty for bytes that came without a path. */
  readonly name: string;
}

export function isUrl(written: string): boolean {
  return /^(https?:\/\/|s3:\/\/|gs:\/\/|data:)/i.test(written);
}

const EXTENSION = String.raw`\.(?:jpe?g|jpe|jfif|a?png|webp|avif|gif|tiff?|bmp|hei[cf]|svg|jxl)`;
const HAS_EXTENSION = new RegExp(String.raw`${EXTENSION}($|[?#,;|'")\]]|\s+\S+\.\w+$)`, 'i');
/** A name may hold a comma, and so may a URL, so a list is parted only after an extension or before a URL. */
const BETWEEN = new RegExp(String.raw`(?<=${EXTENSION}|\.pdf) ?[,;|\n]|[\s,;|](?=https?://)`, 'i');

/** Whether it is an image's path or URL, or a list of them, by their extensions. */
export function hasImageExtension(written: string): boolean {
  return HAS_EXTENSION.test(written);
}

/** A signed URL has its secret in the query string. */
export function withoutSecrets(url: string): string {
  return url.replace(/\/\/[^/?#]*@/, '//').replace(/[?#].*/s, '');
}

function fromBase64(text: string): Uint8Array | undefined {
  const head = text.slice(0, 2 * SIGNATURE_BYTES);
  const isImage = head.length >= 32 && /^[\w+/=\s-]+$/.test(head) && imageFormat(Buffer.from(head, 'base64'));
  return isImage ? Buffer.from(text, 'base64') : undefined;
}

/** As JSON has to write them: in base64, or as numbers. */
function bytesOf(value: unknown): Uint8Array | undefined {
  if (value instanceof Uint8Array) return value;
  if (Array.isArray(value)) return Uint8Array.from(value, Number);
  return typeof value === 'string' ? Buffer.from(value, 'base64') : undefined;
}

function fromText(text: string, depth: number): ImageRef[] | undefined {
  const prefix = /^data:[^,]*;base64,/i.exec(text)?.[0];
  const bytes = prefix === undefined ? fromBase64(text) : bytesOf(text.slice(prefix.length));
  if (bytes) return [{ source: bytes, name: '' }];
  const parsed = looksLikeList(text) || /^b['"]/.test(text) ? parseListCell(text) : undefined;
  if (parsed !== undefined) return imagesIn(parsed, depth + 1);
  const parts = text.replaceAll('\0', '').split(BETWEEN);
  return parts
    .map((part) => (parts.length > 1 ? part.replace(/^[\s,;|]+|[\s,;|]$/g, '') : part).trim())
    .filter((part) => part !== '')
    .map((source) => ({ source, name: isUrl(source) ? withoutSecrets(source) : source }));
}

/** `undefined` if the value is something else. */
export function imagesIn(value: unknown, depth = 0): ImageRef[] | undefined {
  if (value === null || value === undefined) return [];
  if (depth > 3) return undefined;
  if (value instanceof Uint8Array) return [{ source: value, name: '' }];
  if (typeof value !== 'object') return fromText(String(value).trim(), depth);
  if (Array.isArray(value)) {
    const items = value.map((item) => imagesIn(item, depth + 1));
    return items.includes(undefined) ? undefined : items.flatMap((item) => item ?? []);
  }
  // Hugging Face's image has `bytes` and `path`. `file` is where the Parquet reader has saved the bytes.
  const { bytes, file, path, src, url } = value as Record<string, unknown>;
  const source = typeof file === 'string' ? file : bytesOf(bytes);
  if (source?.length) return [{ source, name: typeof path === 'string' ? withoutSecrets(path) : '' }];
  const place = [path, src, url].find((each) => each !== undefined);
  return place === undefined ? undefined : imagesIn(place, depth + 1);
}
