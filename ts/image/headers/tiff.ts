/** The first page's header, in TIFF and BigTIFF. */
import type { Ending, ReadHeader } from './header.js';

const TAGS = { width: 256, height: 257, strips: 273, stripBytes: 279, tiles: 324, tileBytes: 325 } as const;
/** Bytes, by the number of each integer type. */
const INTEGERS = new Map([
  [1, 1],
  [3, 2],
  [4, 4],
  [8, 2],
  [9, 4],
  [16, 8],
]);
/** libtiff's own limit. */
const MOST_TAGS = 4096;

export const tiffHeader: ReadHeader = async (source) => {
  const little = source.head[0] === 0x49;
  async function integer(offset: number, bytes: number): Promise<number> {
    const data = await source.read(offset, bytes);
    if (bytes === 8) return Number(little ? data.readBigUInt64LE() : data.readBigUInt64BE());
    return little ? data.readUIntLE(0, bytes) : data.readUIntBE(0, bytes);
  }
  const [word, counter] = (await integer(2, 2)) === 43 ? [8, 8] : [4, 2];
  const directory = await integer(word, word);
  const count = await integer(directory, counter);
  if (count > MOST_TAGS) return undefined;
  const entries = new Map<number, number>();
  // From the last, since the first of a repeated tag counts.
  for (let index = count - 1; index >= 0; index--) {
    const entry = directory + counter + index * (4 + 2 * word);
    entries.set(await integer(entry, 2), entry);
  }

  async function lastOf(tag: number): Promise<number | undefined> {
    const entry = entries.get(tag);
    if (entry === undefined) return undefined;
    const [bytes, values] = [INTEGERS.get(await integer(entry + 2, 2)), await integer(entry + 4, word)];
    if (!bytes || values === 0) return undefined;
    const start = bytes * values <= word ? entry + 4 + word : await integer(entry + 4 + word, word);
    return await integer(start + bytes * (values - 1), bytes);
  }
  async function ending(): Promise<Ending> {
    const [places, lengths] = entries.has(TAGS.tiles) ? [TAGS.tiles, TAGS.tileBytes] : [TAGS.strips, TAGS.stripBytes];
    const end = ((await lastOf(places)) ?? 0) + ((await lastOf(lengths)) ?? 0);
    const nextPage = await integer(directory + counter + count * (4 + 2 * word), word).catch(() => undefined);
    // Some writers overstate a strip's length, and libtiff makes up for it. It also looks at every page's header.
    return end <= source.size && nextPage === 0 ? 'whole' : 'unsure';
  }
  const [width, height] = [await lastOf(TAGS.width), await lastOf(TAGS.height)];
  return width && height ? { width, height, ending } : undefined;
};
