/** The colours that other decoders give an image's stored levels. */
import sharp, { type Metadata, type Sharp } from 'sharp';
import type { Decoded, RawImage } from './image.js';
import { inTurns, withAlpha } from './image.js';

/** Under its colour profile, as sharp shows it; under PNG's gamma, as a browser does; or deep grey as Pillow clips it. */
export type Colours = 'profile' | 'gamma' | 'clipped';

const DISPLAY_GAMMA = 2.2;
/** libpng takes a gamma this near the display's for the display's. */
const GAMMA_TOLERANCE = 0.05;

/** Those that may differ from the stored levels, as far as the header shows. */
export async function coloursOf({ icc, space, depth, channels }: Metadata, gamma?: number): Promise<Colours[]> {
  const isGrey = channels <= 2;
  const isPlainRgb = !isGrey && space === 'srgb' && depth === 'uchar';
  const colours: Colours[] = [];
  // sharp has a profile of its own for CMYK that comes without one.
  if (space === 'cmyk' || (icc && !(isPlainRgb && (await isSrgb(icc))))) colours.push('profile');
  if (gamma && Math.abs(gamma * DISPLAY_GAMMA - 1) > GAMMA_TOLERANCE) colours.push('gamma');
  if (isGrey && depth !== 'uchar') colours.push('clipped');
  return colours;
}

/** Whether no level differs by more than the rounding of a conversion from sRGB to itself. */
export async function sameColours({ data: one }: RawImage, { data: other }: RawImage): Promise<boolean> {
  let same = one.length === other.length;
  await inTurns(one.length / 3, (start, end) => {
    for (let place = 3 * start; same && place < 3 * end; place++) {
      same = Math.abs((one[place] ?? 0) - (other[place] ?? 0)) <= 1;
    }
  });
  return same;
}

/** Every level of each channel, with the other two at 0, 128 and 255. */
const RAMPS: RawImage = {
  width: 256,
  height: 27,
  data: Uint8Array.from({ length: 3 * 256 * 27 }, (_, place) => {
    const [channel, level, row] = [place % 3, Math.floor(place / 3) % 256, Math.floor(place / 768)];
    const turn = (channel + row) % 3;
    return turn === 0 ? level : Math.min(255, 128 * (Math.floor(row / 3 ** turn) % 3));
  }),
};

/** Saves most photos a second decode. Ramps show all that curves and a matrix do, but a table can change any one colour. */
async function isSrgb(profile: Buffer): Promise<boolean> {
  if (profile.includes('A2B') || profile.includes('D2B')) return false;
  return await sameColours(RAMPS, await underProfile(RAMPS, profile));
}

/** sharp takes a profile only from a file, so the pixels are wrapped as an uncompressed TIFF. */
export async function underProfile({ width, height, data, alpha }: Decoded, profile: Buffer): Promise<Decoded> {
  const [start, LONG, BYTES] = [128, 4, 7];
  const tags = [
    [256, LONG, 1, width],
    [257, LONG, 1, height],
    [258, LONG, 1, 8], // bits a sample
    [262, LONG, 1, 2], // RGB
    [273, LONG, 1, start],
    [277, LONG, 1, 3], // samples a pixel
    [279, LONG, 1, data.length],
    [34675, BYTES, profile.length, start + data.length],
  ] as const;
  const head = Buffer.alloc(start);
  head.write('II*\0\x08', 'latin1');
  let place = head.writeUInt16LE(tags.length, 8);
  for (const [tag, type, count, value] of tags) {
    place = head.writeUInt16LE(type, head.writeUInt16LE(tag, place));
    place = head.writeUInt32LE(value, head.writeUInt32LE(count, place));
  }
  const file = Buffer.concat([head, data, profile]);
  const shown = await sharp(file, { limitInputPixels: false, failOn: 'error' }).raw().toBuffer();
  return withAlpha({ width, height, data: shown }, alpha);
}

export async function underGamma({ width, height, data, alpha }: Decoded, gamma: number): Promise<Decoded> {
  const exponent = 1 / (gamma * DISPLAY_GAMMA);
  const levels = Uint8ClampedArray.from({ length: 256 }, (_, level) => 255 * (level / 255) ** exponent);
  const shown = new Uint8Array(data.length);
  await inTurns(width * height, (start, end) => {
    for (let place = 3 * start; place < 3 * end; place++) shown[place] = levels[data[place] ?? 0] ?? 0;
  });
  return withAlpha({ width, height, data: shown }, alpha);
}

/** Pillow takes grey of over 8 bits for levels from 0 to 255. It does not invert a 16-bit TIFF whose 0 is white, as sharp does. */
export async function clipped(image: Sharp, { space }: Metadata, inverted = false): Promise<RawImage> {
  const grey = image.toColourspace(space).extractChannel(0);
  const { data: bytes, info } = await grey.raw({ depth: 'float' }).toBuffer({ resolveWithObject: true });
  const { width, height } = info;
  const values = new Float32Array(bytes.buffer, bytes.byteOffset, width * height);
  const data = new Uint8Array(3 * values.length);
  const flips = inverted && space === 'grey16';
  await inTurns(values.length, (start, end) => {
    for (let pixel = start; pixel < end; pixel++) {
      const value = values[pixel] ?? 0;
      const level = Math.min(Math.max(flips ? 0xffff - value : value, 0), 255);
      for (let colour = 0; colour < 3; colour++) data[3 * pixel + colour] = level;
    }
  });
  return { width, height, data };
}
