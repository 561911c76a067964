/** The header of HEIC and AVIF, which share a container of nested boxes. */
import type { Source } from '../source.js';
import type { Ending, ReadHeader, Size } from './header.js';

interface Box {
  readonly type: string;
  /** Of its content. */
  readonly start: number;
  readonly end: number;
}

/** Far more than any level of an image has. */
const MOST_BOXES = 1 << 16;
/** The boxes that hold or describe a picture. What phones append after them need not be a box at all. */
const NEEDED = ['meta', 'mdat', 'moov'];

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
export async function holdsSequence(source: Source): Promise<boolean> {
  const [first, ...boxes] = await boxesIn(source, 0, source.size);
  const declared = /avis|msf1|hev[cxms]/.test(source.head.toString('latin1', 8, first?.end));
  return boxes.find(({ type }) => type === 'moov' || (type === 'ftyp' && !declared))?.type === 'moov';
}

export const heifHeader: ReadHeader = async (source) => {
  const top = await boxesIn(source, 0, source.size);
  // Four bytes of version and flags come first in `meta` and `ispe`.
  const groups = await childrenOf(source, await childrenOf(source, top, 'meta', 4), 'iprp');
  // The largest of the items, since tiles, thumbnails and depth maps are smaller than their picture.
  let largest: Size | undefined;
  for (const { type, start } of await childrenOf(source, groups, 'ipco')) {
    if (type !== 'ispe') continue;
    const sides = await source.read(start + 4, 8);
    const [width, height] = [sides.readUInt32BE(0), sides.readUInt32BE(4)];
    if (!largest || width * height > largest.width * largest.height) largest = { width, height };
  }
  async function ending(): Promise<Ending> {
    if (top.some(({ type, end }) => NEEDED.includes(type) && end > source.size)) return 'cut';
    // With no `mdat`, the pixels lie within `meta`, or the file ended before them.
    return top.some(({ type }) => type === 'mdat') ? 'whole' : 'unsure';
  }
  return largest && { ...largest, ending };
};
