/** Decodes BMP to Pillow's levels. */
import { type BmpLayout, bmpLayout } from '../headers/bmp.js';
import type { Raster } from '../picture.js';
import { CutShort } from '../source.js';

const ESCAPES = { endOfRow: 0, endOfPicture: 1, skip: 2 } as const;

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
    else if (kind === ESCAPES.endOfPicture) break;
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
