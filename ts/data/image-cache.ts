/** Images that records embed or give as URLs, as files in the cache. Each is named for its content. */
import { readFile, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import pLimit from 'p-limit';
import type { TaskOptions } from '../base/task.js';
import { imageFormat } from '../image/format.js';
import { sha256 } from '../store/checksum.js';
import { cacheFolder, writeWhole } from '../store/write.js';

export const FETCH_DEFAULTS = { fetchTimeout: 30, fetchMaxBytes: 32 * 2 ** 20, fetchConcurrency: 8 };

export interface FetchOptions extends TaskOptions {
  readonly privateHosts?: readonly string[] | undefined;
  readonly fetchTimeout?: number | undefined;
  readonly fetchMaxBytes?: number | undefined;
  readonly fetchConcurrency?: number | undefined;
}

/** A file in the cache, or the cause and the remedy of there being none. */
export type Fetched = { readonly path: string } | { readonly failure: string };

const inCache = (...names: string[]): string => join(cacheFolder(), 'images', ...names);
const sizeOf = async (path: string): Promise<number | undefined> => (await stat(path).catch(() => undefined))?.size;

/** The image's file, or `undefined` if the bytes are no image. */
export async function cacheImage(bytes: Uint8Array): Promise<string | undefined> {
  const format = imageFormat(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length));
  if (format === undefined) return undefined;
  const path = inCache(`${sha256(bytes)}.${format}`);
  if ((await sizeOf(path)) !== bytes.length) await writeWhole(path, bytes);
  return path;
}

/** A note for each URL names its image. It goes by the URL's digest, since that may be signed. */
const noteOf = (url: string): string => inCache('urls', sha256(url));

async function cached(url: string): Promise<string | undefined> {
  const name = await readFile(noteOf(url), 'utf8').catch(() => '');
  const path = inCache(basename(name));
  return name !== '' && (await sizeOf(path)) ? path : undefined;
}

/** By URL. Those that were fetched before need no network. */
export async function fetchImages(urls: ReadonlySet<string>, options: FetchOptions): Promise<Map<string, Fetched>> {
  const fetched = new Map<string, Fetched>();
  const wanted: string[] = [];
  for (const url of urls) {
    options.signal?.throwIfAborted();
    const path = await cached(url);
    if (path === undefined) wanted.push(url);
    else fetched.set(url, { path });
  }
  if (wanted.length === 0) return fetched;

  const { Downloader } = await import('../remote/download.js');
  const stop = new AbortController();
  const downloader = new Downloader({
    privateHosts: options.privateHosts ?? [],
    seconds: options.fetchTimeout ?? FETCH_DEFAULTS.fetchTimeout,
    mostBytes: options.fetchMaxBytes ?? FETCH_DEFAULTS.fetchMaxBytes,
    signal: AbortSignal.any([stop.signal, ...(options.signal ? [options.signal] : [])]),
    onNotice: options.onNotice,
  });
  async function fetchOne(url: string): Promise<Fetched> {
    const reply = await downloader.get(url);
    if ('failure' in reply) return reply;
    const path = await cacheImage(reply.bytes);
    if (path === undefined) return { failure: "the reply is not an image. Give the image's own URL, and not a page's" };
    await writeWhole(noteOf(url), basename(path));
    return { path };
  }

  let done = 0;
  await pLimit(options.fetchConcurrency ?? FETCH_DEFAULTS.fetchConcurrency)
    .map(wanted, async (url) => {
      fetched.set(url, await fetchOne(url));
      options.onProgress?.({ label: 'Fetching images', done: ++done, total: wanted.length, unit: 'images' });
    })
    .finally(() => stop.abort());
  return fetched;
}
