/** BMP's headers, from OS/2's to version 5. */
import { CutShort } from '../source.js';
import { type Ending, endingAt, type ReadHeader, type Size } from './header.js';

export interface BmpLayout extends Size {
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
  return { width, height, ending };
};
