/** The headers of the formats that are a run of segments. */
import type { Source } from '../source.js';
import { type Ending, endingAt, type ReadHeader, type Size } from './header.js';

const JPEG = { scan: 0xda, end: '\xFF\xD9' } as const;
const isFrame = (marker: number): boolean => marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker);
/** A stuffed zero, a restart and the like have no length after them. */
const standsAlone = (marker: number): boolean => marker <= 1 || (marker >= 0xd0 && marker <= 0xd9);

export const jpegHeader: ReadHeader = async (source) => {
  let size: Size | undefined;
  let place = 2;
  for (;;) {
    // Cameras leave stray bytes between segments, and a marker may be padded.
    place = await source.find('\xFF', place);
    const marker = await source.byte(++place);
    if (marker === 0xff || standsAlone(marker)) continue;
    if (marker === JPEG.scan) break;
    if (isFrame(marker) && !size) {
      const frame = await source.read(place + 4, 4);
      size = { width: frame.readUInt16BE(2), height: frame.readUInt16BE(0) };
    }
    place += 1 + (await source.read(place + 1, 2)).readUInt16BE();
  }
  // Phones append data of their own, such as a clip.
  const ending = async (): Promise<Ending> =>
    (await source.endsWith(JPEG.end)) ? 'whole' : endingAt(await source.find(JPEG.end, place), source);
  return size && { ...size, ending };
};

export const pngHeader: ReadHeader = async (source) => {
  const head = await source.read(0, 24);
  if (head.toString('latin1', 12, 16) !== 'IHDR') return undefined;
  async function ending(): Promise<Ending> {
    if (await source.endsWith('IEND\xAEB`\x82')) return 'whole';
    let place = 8;
    while (place < source.size) {
      const chunk = await source.read(place, 8);
      if (chunk.toString('latin1', 4) === 'IEND') return endingAt(place + 12, source);
      place += 12 + chunk.readUInt32BE();
    }
    return place === source.size ? 'unsure' : 'cut';
  }
  return { width: head.readUInt32BE(16), height: head.readUInt32BE(20), ending };
};

export const GIF = { extension: 0x21, frameControl: 0xf9, frame: 0x2c, end: 0x3b } as const;
export const gifPaletteBytes = (flags: number): number => (flags & 0x80 ? 3 * (2 << (flags & 7)) : 0);

/** The place after a run of blocks, each of which starts with its length. */
async function afterBlocks(source: Source, start: number): Promise<number> {
  let place = start;
  for (let length = 1; length > 0; place += 1 + length) length = await source.byte(place);
  return place;
}

async function gifEnding(source: Source, firstFrame: number): Promise<Ending> {
  if (await source.endsWith('\0;')) return 'whole';
  // Some writers leave out the last byte, which only says that nothing follows.
  for (let place = firstFrame; place < source.size; ) {
    const kind = await source.byte(place);
    if (kind === GIF.extension) place = await afterBlocks(source, place + 2);
    else if (kind !== GIF.frame) return kind === GIF.end ? 'whole' : 'unsure';
    else place = await afterBlocks(source, place + 11 + gifPaletteBytes(await source.byte(place + 9)));
  }
  return 'whole';
}

export const gifHeader: ReadHeader = async (source) => {
  const screen = await source.read(0, 13);
  let place = 13 + gifPaletteBytes(screen.readUInt8(10));
  while ((await source.byte(place)) === GIF.extension) place = await afterBlocks(source, place + 2);
  if ((await source.byte(place)) !== GIF.frame) return undefined;
  // A first frame that reaches past the screen enlarges it.
  const frame = await source.read(place + 1, 8);
  const side = (at: number): number =>
    Math.max(screen.readUInt16LE(6 + at), frame.readUInt16LE(at) + frame.readUInt16LE(4 + at));
  return { width: side(0), height: side(2), ending: () => gifEnding(source, place) };
};

async function webpSize(source: Source): Promise<Size | undefined> {
  switch ((await source.read(12, 4)).toString('latin1')) {
    case 'VP8X': {
      const canvas = await source.read(24, 6);
      return { width: canvas.readUIntLE(0, 3) + 1, height: canvas.readUIntLE(3, 3) + 1 };
    }
    case 'VP8L': {
      const bits = (await source.read(21, 4)).readUInt32LE();
      return { width: (bits & 0x3fff) + 1, height: ((bits >> 14) & 0x3fff) + 1 };
    }
    case 'VP8 ': {
      const frame = await source.read(26, 4);
      return { width: frame.readUInt16LE(0) & 0x3fff, height: frame.readUInt16LE(2) & 0x3fff };
    }
    default:
      return undefined;
  }
}

export const webpHeader: ReadHeader = async (source) => {
  const size = await webpSize(source);
  return size && { ...size, ending: async () => endingAt(8 + source.head.readUInt32LE(4), source) };
};
