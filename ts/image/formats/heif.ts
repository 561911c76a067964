/** HEIC and AVIF, which share a container of nested boxes: their tiles, images and tracks. */
import { range, sum } from '../../base/arrays.js';
import { type Ending, imageFormat, type ReadContainer, type ReadHeader } from '../format.js';
import type { Size } from '../image.js';
import type { Source } from '../source.js';
import { openWithSharp } from '../vips.js';

interface Box {
  readonly type: string;
  /** Of its content. */
  readonly start: number;
  readonly end: number;
}

/** Far more than any level of an image has. */
const MOST_BOXES = 1 << 16;
/** The boxes that hold or describe an image. What phones append after them need not be a box at all. */
const NEEDED = ['meta', 'mdat', 'moov'];
/** Tiles reach past an image's edge, and an HDR image is made of two whole ones. */
const TILE_SLACK = { factor: 3, pixels: 2 ** 22 } as const;

async function boxesIn(source: Source, from: number, to: number): Promise<Box[]> {
  const boxes: Box[] = [];
  for (let place = from; place + 8 <= Math.min(to, source.size) && boxes.length < MOST_BOXES; ) {
    const head = await source.read(place, 8);
    const declared = head.readUInt32BE();
    const long = declared === 1 && place + 16 <= source.size;
    const length = long ? Number((await source.read(place + 8, 8)).readBigUInt64BE()) : declared || to - place;
    const box = { type: head.toString('latin1', 4), start: place + (long ? 16 : 8), end: place + length };
    if (box.end < box.start) break;
    boxes.push(box);
    place = box.end;
  }
  return boxes;
}

async function childrenOf(source: Source, boxes: readonly Box[], type: string, skip = 0): Promise<Box[]> {
  const parent = boxes.find((box) => box.type === type);
  return parent ? await boxesIn(source, parent.start + skip, parent.end) : [];
}

/** Whether it has a track of frames. The clip that a phone appends is a file of its own, which no image decoder reads. */
async function holdsSequence(source: Source): Promise<boolean> {
  const [first, ...boxes] = await boxesIn(source, 0, source.size);
  const declared = /avis|msf1|hev[cxms]/.test(source.head.toString('latin1', 8, first?.end));
  return boxes.find(({ type }) => type === 'moov' || (type === 'ftyp' && !declared))?.type === 'moov';
}

/** The entries of `ipma`: each item's properties, by their places in `ipco`. */
async function propertiesOf(source: Source, { start }: Box): Promise<[item: number, properties: number[]][]> {
  const head = await source.read(start, 8);
  const [idBytes, indexBytes] = [head[0] === 0 ? 2 : 4, 1 + (head.readUInt8(3) & 1)];
  const items: [number, number[]][] = [];
  for (let place = start + 8; items.length < head.readUInt32BE(4); ) {
    const entry = await source.read(place, idBytes + 1);
    const list = await source.read(place + entry.length, entry.readUInt8(idBytes) * indexBytes);
    // The highest bit marks a property as essential.
    const indexAt = (index: number): number =>
      list.readUIntBE(index * indexBytes, indexBytes) % 2 ** (8 * indexBytes - 1);
    items.push([entry.readUIntBE(0, idBytes), range(list.length / indexBytes).map((index) => indexAt(index) - 1)]);
    place += entry.length + list.length;
  }
  return items;
}

/** For each item that is put together from others, such as a grid from its tiles: those others. */
async function partsOf(source: Source, meta: readonly Box[]): Promise<Map<number, number[]>> {
  const parts = new Map<number, number[]>();
  const references = meta.find(({ type }) => type === 'iref');
  const idBytes = references && (await source.byte(references.start)) > 0 ? 4 : 2;
  for (const { type, start } of await childrenOf(source, meta, 'iref', 4)) {
    if (type !== 'dimg') continue;
    const head = await source.read(start, idBytes + 2);
    const item = head.readUIntBE(0, idBytes);
    const own = parts.get(item) ?? [];
    for (let index = 0; index < head.readUInt16BE(idBytes); index++) {
      own.push((await source.read(start + head.length + index * idBytes, idBytes)).readUIntBE(0, idBytes));
    }
    parts.set(item, own);
  }
  return parts;
}

/** The most pixels that are decoded for one item. The decoder compares a grid with its stated size only afterwards. */
function mostDecoded(areas: ReadonlyMap<number, number>, parts: ReadonlyMap<number, readonly number[]>): number {
  const known = new Map<number, number>();
  function decoded(item: number): number {
    const before = known.get(item);
    if (before !== undefined) return before;
    // So that an item which is a part of itself counts as endless.
    known.set(item, Infinity);
    const pixels = Math.max(areas.get(item) ?? 0, sum((parts.get(item) ?? []).map(decoded)));
    known.set(item, pixels);
    return pixels;
  }
  return [...parts.keys()].reduce((most, item) => Math.max(most, decoded(item)), 0);
}

/** sharp gives an image's size after its crop, and says nothing of the tiles that are decoded for it. */
export const heifHeader: ReadHeader = async (source) => {
  const top = await boxesIn(source, 0, source.size);
  // Four bytes of version and flags come first in `meta`, `iref` and `ispe`.
  const meta = await childrenOf(source, top, 'meta', 4);
  const groups = await childrenOf(source, meta, 'iprp');
  // The largest of the items, since tiles, thumbnails and depth maps are smaller than their image.
  let largest: Size | undefined;
  const stated = new Map<number, number>();
  for (const [index, { type, start }] of (await childrenOf(source, groups, 'ipco')).entries()) {
    if (type !== 'ispe') continue;
    const sides = await source.read(start + 4, 8);
    const [width, height] = [sides.readUInt32BE(0), sides.readUInt32BE(4)];
    stated.set(index, width * height);
    if (!largest || width * height > largest.width * largest.height) largest = { width, height };
  }
  const areas = new Map<number, number>();
  for (const box of groups.filter(({ type }) => type === 'ipma')) {
    for (const [item, properties] of await propertiesOf(source, box)) {
      areas.set(item, Math.max(areas.get(item) ?? 0, ...properties.map((index) => stated.get(index) ?? 0)));
    }
  }
  const allowed = TILE_SLACK.factor * (largest ? largest.width * largest.height : 0) + TILE_SLACK.pixels;
  if (mostDecoded(areas, await partsOf(source, meta)) > allowed) throw new Error('its tiles are far larger than it is');
  async function ending(): Promise<Ending> {
    if (top.some(({ type, end }) => NEEDED.includes(type) && end > source.size)) return 'cut';
    // With no `mdat`, the pixels lie within `meta`, or the file ended before them.
    return largest && top.some(({ type }) => type === 'mdat') ? 'whole' : 'unsure';
  }
  return { size: largest, ending };
};

/** sharp reads a HEIC's header too, though not its pixels. libheif itself bounds the number of images. */
export const heifContainer: ReadContainer = async (source, bytes) => {
  const format = imageFormat(bytes) === 'avif' ? 'avif' : 'heic';
  const [, { pages = 1, pagePrimary = 0 }] = await openWithSharp(bytes, format, source.name);
  const first = format === 'heic' ? pagePrimary : 0;
  const others = range(pages).filter((page) => page !== first);
  const { size: coded } = await heifHeader(source);
  return {
    pages: [{ bytes, page: first, coded }, ...others.map((page) => ({ bytes, page, coded }))],
    undecodable: (await holdsSequence(source)) ? 'it holds a video track, whose frames cannot be decoded' : undefined,
  };
};
