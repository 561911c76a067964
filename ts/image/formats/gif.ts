/** GIF: its screen, where it ends, and its frames. */
import { checkCount, type Ending, type Layer, MOST_FRAMES, type ReadContainer, type ReadHeader } from '../format.js';
import type { Source } from '../source.js';

const SCREEN_BYTES = 13;
const DESCRIPTOR_BYTES = 10;
const GIF = { extension: 0x21, frameControl: 0xf9, frame: 0x2c, end: 0x3b } as const;
const gifPaletteBytes = (flags: number): number => (flags & 0x80 ? 3 * (2 << (flags & 7)) : 0);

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
    else
      place = await afterBlocks(source, place + DESCRIPTOR_BYTES + 1 + gifPaletteBytes(await source.byte(place + 9)));
  }
  return 'whole';
}

/** sharp ignores a screen of over 2,048 pixels a side, which Pillow allocates whole. */
export const gifHeader: ReadHeader = async (source) => {
  const screen = await source.read(0, SCREEN_BYTES);
  let place = SCREEN_BYTES + gifPaletteBytes(screen.readUInt8(10));
  while ((await source.byte(place)) === GIF.extension) place = await afterBlocks(source, place + 2);
  if ((await source.byte(place)) !== GIF.frame) return { ending: async () => 'unsure' };
  // A first frame that reaches past the screen enlarges it.
  const frame = await source.read(place + 1, 8);
  const side = (at: number): number =>
    Math.max(screen.readUInt16LE(6 + at), frame.readUInt16LE(at) + frame.readUInt16LE(4 + at));
  return { size: { width: side(0), height: side(2) }, ending: () => gifEnding(source, place) };
};

const DISPOSALS = ['keep', 'keep', 'clear', 'restore'] as const;

export const gifContainer: ReadContainer = (source, bytes) => {
  const byte = (place: number): number => bytes[place] ?? 0;
  const word = (place: number): number => byte(place) | (byte(place + 1) << 8);
  function skipBlocks(start: number): number {
    let place = start;
    while (byte(place) > 0) place += 1 + byte(place);
    return place + 1;
  }
  const head = bytes.subarray(0, SCREEN_BYTES + gifPaletteBytes(byte(10)));

  /** `control` is the place of the extension that gives the frame's disposal and transparent colour. */
  function layerAt(start: number, end: number, control: number | undefined): Layer {
    const [left, top, width, height] = [word(start + 1), word(start + 3), word(start + 5), word(start + 7)];
    const settings = control === undefined ? Buffer.alloc(4) : bytes.subarray(control + 3, control + 7);
    function file(): Buffer {
      const extension = Buffer.of(GIF.extension, GIF.frameControl, settings.length, ...settings, 0);
      const made = Buffer.concat([head, extension, bytes.subarray(start, end), Buffer.of(GIF.end)]);
      made.writeUInt16LE(width, 6);
      made.writeUInt16LE(height, 8);
      made.writeUInt32LE(0, head.length + extension.length + 1);
      return made;
    }
    const disposal = DISPOSALS[((settings[0] ?? 0) >> 2) & 7] ?? 'restore';
    return { left, top, width, height, blends: true, disposal, file };
  }

  const layers: Layer[] = [];
  let control: number | undefined;
  for (let place = head.length; place < bytes.length && byte(place) !== GIF.end; ) {
    if (byte(place) === GIF.extension) {
      if (byte(place + 1) === GIF.frameControl) control = place;
      place = skipBlocks(place + 2);
    } else if (byte(place) === GIF.frame) {
      const end = skipBlocks(place + DESCRIPTOR_BYTES + gifPaletteBytes(byte(place + 9)) + 1);
      checkCount(source, layers.push(layerAt(place, end, control)), MOST_FRAMES, 'frames');
      [place, control] = [end, undefined];
    } else {
      // Pillow reads on past a stray byte.
      place++;
    }
  }
  // Pillow enlarges the canvas for a frame that reaches past it.
  const width = Math.max(word(6), ...layers.map((layer) => layer.left + layer.width));
  const height = Math.max(word(8), ...layers.map((layer) => layer.top + layer.height));
  return { pages: [{ bytes }], animation: { width, height, layers } };
};

/**
 * A copy of a GIF whose first frame has no transparent colour, or undefined if it had none.
 * A transparent pixel is black to libvips, but has its palette colour in Pillow.
 */
export function opaqueGif(bytes: Buffer): Buffer | undefined {
  const byte = (offset: number): number => bytes[offset] ?? 0;
  let copy: Buffer | undefined;
  for (let offset = SCREEN_BYTES + gifPaletteBytes(byte(10)); byte(offset) === GIF.extension; offset++) {
    // The lowest bit of a frame's flags turns transparency on.
    if (byte(offset + 1) === GIF.frameControl && byte(offset + 3) & 1) {
      copy ??= Buffer.from(bytes);
      copy[offset + 3] = byte(offset + 3) & ~1;
    }
    offset += 2;
    while (byte(offset) > 0) offset += byte(offset) + 1;
  }
  return copy;
}
