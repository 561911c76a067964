/** TIFF and BigTIFF: the directories of their pages. */

import { checkCount, MOST_FRAMES, type Page, type ReadContainer, type ReadHeader } from '../format.js';
import { CutShort, type Source } from '../source.js';

const TAGS = { photometric: 262, strips: 273, stripBytes: 279, tiles: 324, tileBytes: 325, subImages: 330 } as const;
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

/** One page's tags. */
interface Directory {
  has(tag: number): boolean;
  /** Where a tag's values lie, if they are too many for its entry. */
  placeOf(tag: number): Promise<{ start: number; count: number } | undefined>;
  lastOf(tag: number): Promise<number | undefined>;
  /** In the file's byte order. */
  integer(offset: number, bytes: number): Promise<number>;
  /** Where the next page's directory lies, or 0. */
  next(): Promise<number>;
}

/** Throws `CutShort` at one that is damaged. A list that runs in a circle ends there, as it does for decoders. */
export async function* tiffDirectories(source: Source): AsyncGenerator<Directory, undefined> {
  const little = source.head[0] === 0x49;
  async function integer(offset: number, bytes: number): Promise<number> {
    const data = await source.read(offset, bytes);
    if (bytes === 8) return Number(little ? data.readBigUInt64LE() : data.readBigUInt64BE());
    return little ? data.readUIntLE(0, bytes) : data.readUIntBE(0, bytes);
  }
  const [word, counter] = (await integer(2, 2)) === 43 ? [8, 8] : [4, 2];

  async function directoryAt(start: number): Promise<Directory> {
    const count = await integer(start, counter);
    if (count > MOST_TAGS) throw new CutShort();
    const entryAt = (index: number): number => start + counter + index * (4 + 2 * word);
    const entries = new Map<number, number>();
    // From the last, since the first of a repeated tag counts.
    for (let index = count - 1; index >= 0; index--) entries.set(await integer(entryAt(index), 2), entryAt(index));
    return {
      has: (tag) => entries.has(tag),
      async placeOf(tag) {
        const entry = entries.get(tag);
        if (entry === undefined) return undefined;
        return { start: await integer(entry + 4 + word, word), count: await integer(entry + 4, word) };
      },
      async lastOf(tag) {
        const entry = entries.get(tag);
        if (entry === undefined) return undefined;
        const [bytes, values] = [INTEGERS.get(await integer(entry + 2, 2)), await integer(entry + 4, word)];
        if (!bytes || values === 0) return undefined;
        const first = bytes * values <= word ? entry + 4 + word : await integer(entry + 4 + word, word);
        return await integer(first + bytes * (values - 1), bytes);
      },
      integer,
      next: () => integer(entryAt(count), word),
    };
  }

  const seen = new Set([0]);
  for (let start = await integer(word, word); !seen.has(start); ) {
    seen.add(start);
    const directory = await directoryAt(start);
    yield directory;
    start = await directory.next();
  }
}

export const tiffHeader: ReadHeader = async (source) => ({
  async ending() {
    const { value: first } = await tiffDirectories(source).next();
    if (!first) return 'unsure';
    const { has, lastOf, next } = first;
    const [places, lengths] = has(TAGS.tiles) ? [TAGS.tiles, TAGS.tileBytes] : [TAGS.strips, TAGS.stripBytes];
    const end = ((await lastOf(places)) ?? 0) + ((await lastOf(lengths)) ?? 0);
    const nextPage = await next().catch(() => undefined);
    // Some writers overstate a strip's length, and libtiff makes up for it. It also looks at every page's header.
    return end <= source.size && nextPage === 0 ? 'whole' : 'unsure';
  },
});

const WHITE_IS_ZERO = 0;

export const tiffContainer: ReadContainer = async (source, bytes) => {
  const pages: Page[] = [];
  let undecodable: string | undefined;
  try {
    for await (const directory of tiffDirectories(source)) {
      const inverted = (await directory.lastOf(TAGS.photometric)) === WHITE_IS_ZERO;
      checkCount(source, pages.push({ bytes, page: pages.length, inverted }), MOST_FRAMES, 'pages');
      if (directory.has(TAGS.subImages)) undecodable = "it holds sub-images, as a camera's raw file does";
    }
  } catch (error) {
    if (!(error instanceof CutShort)) throw error;
    undecodable = 'its list of pages is damaged';
  }
  const [first = { bytes }, ...others] = pages;
  return { pages: [first, ...others], undecodable };
};
