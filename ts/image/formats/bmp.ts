/** Decodes BMP, which sharp does not read, to Pillow's levels. Headers run from OS/2's to version 5. */

import { type Ending, endingAt, type ReadHeader } from '../format.js';
import type { Raster, Size } from '../image.js';
import { CutShort } from '../source.js';

interface BmpLayout extends Size {
  readonly bits: number;
  readonly topDown: boolean;
  readonly runLength: boolean;
  /** Of red, green, blue and, unless it is 0, alpha. For 16 bits and more. */
  readonly masks: readonly number[];
  readonly palette: { readonly start: number; readonly colours: number; readonly entryBytes: number };
  /** Of the pixels. */
  readonly start: number;
  readonly stride: number;
  /** The least length of a whole file. */
  readonly end: number;
}

const FILE_HEADER = 14;
const OS2 = 12;
const COMPRESSION = { none: 0, rle8: 1, rle4: 2, masks: 3, alphaMasks: 6 } as const;
const DEPTHS = new Map<number, readonly number[]>([
  [COMPRESSION.none, [1, 2, 4, 8, 16, 24, 32]],
  [COMPRESSION.rle8, [8]],
  [COMPRESSION.rle4, [4]],
  [COMPRESSION.masks, [16, 24, 32]],
  [COMPRESSION.alphaMasks, [16, 32]],
]);

/** Later headers have room for masks, but they count only with a compression that says so. */
function masksOf(word: (offset: number) => number, length: number, compression: number, bits: number): number[] {
  const usual = bits === 16 ? [0x7c00, 0x3e0, 0x1f] : [0xff0000, 0xff00, 0xff];
  if (compression !== COMPRESSION.masks && compression !== COMPRESSION.alphaMasks) return [...usual, 0];
  const masks = [word(54), word(58), word(62), length >= 56 || compression === COMPRESSION.alphaMasks ? word(66) : 0];
  return masks.some(Boolean) ? masks : [...usual, bits === 32 ? 0xff000000 : 0];
}

export function bmpLayout(head: Buffer): BmpLayout {
  function field(offset: number, bytes = 4): number {
    if (offset + bytes > head.length) throw new CutShort();
    return head.readUIntLE(offset, bytes);
  }
  const length = field(FILE_HEADER);
  if (length !== OS2 && length < 40) throw new Error(`a header of ${length} bytes is of no known kind`);
  const [width, signedHeight, bits, compression, declaredBytes, declaredColours] =
    length === OS2
      ? [field(18, 2), field(20, 2), field(24, 2), COMPRESSION.none, 0, 0]
      : [field(18), field(22) | 0, field(28, 2), field(30), field(34), field(46)];
  const height = Math.abs(signedHeight);
  if (width === 0 || height === 0) throw new Error('it has no pixels');
  if (!DEPTHS.get(compression)?.includes(bits)) {
    throw new Error(`${bits} bits a pixel with compression ${compression} is of no known kind`);
  }
  const colours = bits > 8 ? 0 : Math.min(declaredColours || 2 ** bits, 2 ** bits);
  const palette = { start: FILE_HEADER + length, colours, entryBytes: length === OS2 ? 3 : 4 };
  // Some writers leave the palette out of the offset, or leave it at 0.
  const start = field(10) > palette.start ? field(10) : palette.start + colours * palette.entryBytes;
  const runLength = compression === COMPRESSION.rle8 || compression === COMPRESSION.rle4;
  const stride = 4 * Math.ceil((width * bits) / 32);
  const end = start + (runLength ? declaredBytes : stride * (height - 1) + Math.ceil((width * bits) / 8));
  const masks = masksOf(field, length, compression, bits);
  return { width, height, bits, topDown: signedHeight < 0, runLength, masks, palette, start, stride, end };
}

export const bmpHeader: ReadHeader = async (source) => {
  const { width, height, runLength, start, end } = bmpLayout(source.head);
  // Runs need not declare their length truly, or at all.
  const ending = async (): Promise<Ending> =>
    runLength && (end === start || end > source.size) ? 'unsure' : endingAt(end, source);
  return { size: { width, height }, ending };
};

const ESCAPES = { endOfRow: 0, endOfImage: 1, skip: 2 } as const;

/** The `index`th value of `bits` bits from `start` on, highest bits first. */
function packed(bytes: Buffer, start: number, index: number, bits: number): number {
  const bit = index * bits;
  return ((bytes[start + Math.floor(bit / 8)] ?? 0) >> (8 - bits - (bit % 8))) & ((1 << bits) - 1);
}

/** Palette indices, [height, width] in the stored order of rows. Pixels that the runs skip have the first colour. */
function expandRuns(bytes: Buffer, { width, height, bits, start }: BmpLayout): Uint8Array {
  const indices = new Uint8Array(width * height);
  let [x, y, place] = [0, 0, start];
  function take(count: number): number {
    if (place + count > bytes.length) throw new CutShort();
    place += count;
    return place - count;
  }
  function draw(count: number, from: number, period: number): void {
    for (let step = 0; step < count && x < width; step++)
      indices[y * width + x++] = packed(bytes, from, step % period, bits);
  }
  while (y < height - 1 || (y < height && x < width)) {
    const code = take(2);
    const [count, kind] = [bytes.readUInt8(code), bytes.readUInt8(code + 1)];
    if (count > 0) draw(count, code + 1, 8 / bits);
    else if (kind === ESCAPES.endOfImage) break;
    else if (kind === ESCAPES.endOfRow) [x, y] = [0, y + 1];
    else if (kind === ESCAPES.skip) [x, y] = [x + bytes.readUInt8(take(1)), y + bytes.readUInt8(take(1))];
    else draw(kind, take(2 * Math.ceil((kind * bits) / 16)), kind);
  }
  return indices;
}

/** Writes the stored row `y` into `row`. */
type ReadRow = (y: number, row: Uint8Array) => void;

function paletteRows(bytes: Buffer, layout: BmpLayout): ReadRow {
  const { width, bits, start, stride, palette } = layout;
  // An index past the palette is black.
  const colours = new Uint8Array(3 * 256).map((_, at) => {
    const [index, channel] = [Math.floor(at / 3), at % 3];
    return index < palette.colours ? (bytes[palette.start + index * palette.entryBytes + 2 - channel] ?? 0) : 0;
  });
  const runs = layout.runLength ? expandRuns(bytes, layout) : undefined;
  return (y, row) => {
    for (let x = 0; x < width; x++) {
      const index = runs ? (runs[y * width + x] ?? 0) : packed(bytes, start + y * stride, x, bits);
      for (let channel = 0; channel < 3; channel++) row[3 * x + channel] = colours[3 * index + channel] ?? 0;
    }
  };
}

function maskedRows(bytes: Buffer, { width, bits, start, stride, masks }: BmpLayout, channels: number): ReadRow {
  const size = bits / 8;
  return (y, row) => {
    for (const [channel, mask] of masks.slice(0, channels).entries()) {
      const shift = 31 - Math.clz32(mask & -mask);
      const top = mask >>> shift || 1;
      for (let x = 0, place = start + y * stride; x < width; x++, place += size) {
        // The mask leaves out whatever follows a pixel of fewer than four bytes.
        const low = (bytes[place] ?? 0) | ((bytes[place + 1] ?? 0) << 8);
        const word = low | ((bytes[place + 2] ?? 0) << 16) | ((bytes[place + 3] ?? 0) << 24);
        row[channels * x + channel] = (((word & mask) >>> shift) * 255) / top;
      }
    }
  };
}

export function decodeBmp(bytes: Buffer): Raster {
  const layout = bmpLayout(bytes);
  const { width, height, bits, topDown, masks } = layout;
  if (!layout.runLength && layout.end > bytes.length) throw new CutShort();
  const channels = bits > 8 && masks[3] ? 4 : 3;
  const readRow = bits > 8 ? maskedRows(bytes, layout, channels) : paletteRows(bytes, layout);
  const data = new Uint8Array(width * height * channels);
  for (let y = 0; y < height; y++) readRow(y, data.subarray((topDown ? y : height - 1 - y) * width * channels));
  return { width, height, data };
}
