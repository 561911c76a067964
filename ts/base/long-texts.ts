/** A passage may be megabytes long, and an attack meets it at every step. What is worked out from it is kept. */
import { LRUCache } from 'lru-cache';

/** From this many characters or bytes, a passage costs more to fetch again than to keep. */
export const LONG_TEXT = 2 ** 14;
/** How many characters of passages one cache stands for. */
export const KEPT_TEXT = 2 ** 26;
/** What a cache's own records take for each text, as if in characters. */
const OVERHEAD = 256;

/** `derive`, run once for each of the texts that were met last. */
export function oncePerText<T extends object | string>(derive: (text: string) => T): (text: string) => T {
  const known = new LRUCache<string, T>({
    maxSize: KEPT_TEXT,
    sizeCalculation: (_, text) => text.length + OVERHEAD,
    memoMethod: derive,
  });
  return (text) => known.memo(text);
}
