/** Files with several frames or with other colours, made from plain images. */
import { deflateSync } from 'node:zlib';
import sharp from 'sharp';
import { pngChunk, pngChunks } from '../../dist/image/formats/png.js';
import { open } from './setup.js';

export function words(...values) {
  const bytes = Buffer.alloc(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeUInt32BE(value, 4 * index);
  return bytes;
}

/** A PNG with these chunks after its header. */
export const withChunks = (png, ...chunks) => Buffer.concat([png.subarray(0, 33), ...chunks, png.subarray(33)]);

export const withProfile = (png, icc) =>
  withChunks(png, pngChunk('iCCP', Buffer.concat([Buffer.from('icc\0\0'), deflateSync(icc)])));

export async function profileOf(name) {
  const tagged = sharp({ create: { width: 1, height: 1, channels: 3, background: 'red' } }).withIccProfile(name);
  return (await sharp(await tagged.png().toBuffer()).metadata()).icc;
}

/** sRGB with red and green exchanged, so that cyan shows as magenta. */
export async function swappingProfile() {
  const icc = await profileOf('srgb');
  const [red, green] = ['rXYZ', 'gXYZ'].map((tag) => icc.indexOf(tag));
  return icc.fill('g', red, red + 1).fill('r', green, green + 1);
}

/** Each layer is `{ png, left, top, disposal, blend }`. With `still`, the first is only for viewers that do not animate. */
export function apng(layers, still = false) {
  let sequence = 0;
  const body = layers.flatMap(({ png, left = 0, top = 0, disposal = 0, blend = 0 }, index) => {
    const data = Buffer.concat([...pngChunks(png)].flatMap(({ type, data }) => (type === 'IDAT' ? [data] : [])));
    if (index === 0 && still) return [pngChunk('IDAT', data)];
    const control = [words(sequence++), png.subarray(16, 24), words(left, top, 0x10001), Buffer.of(disposal, blend)];
    return [
      pngChunk('fcTL', Buffer.concat(control)),
      index === 0 ? pngChunk('IDAT', data) : pngChunk('fdAT', Buffer.concat([words(sequence++), data])),
    ];
  });
  const count = pngChunk('acTL', words(layers.length - Number(still), 0));
  return Buffer.concat([layers[0].png.subarray(0, 33), count, ...body, pngChunk('IEND', Buffer.alloc(0))]);
}

export function mpo([first, ...others]) {
  const entries = 16 * (others.length + 1);
  const head = Buffer.from('ffe200004d5046004d4d002a000000080001b0020007', 'hex');
  const list = Buffer.concat([head, words(entries, 26, 0), Buffer.alloc(entries)]);
  list.writeUInt16BE(list.length - 2, 2);
  // Offsets count from the list's own header, which is 10 bytes into the file.
  let offset = first.length + list.length - 10;
  for (const [index, { length }] of others.entries()) {
    words(length, offset).copy(list, 34 + 16 * (index + 1) + 4);
    offset += length;
  }
  return Buffer.concat([first.subarray(0, 2), list, first.subarray(2), ...others]);
}

const pngs = (pictures) => Promise.all(pictures.map((picture) => open(picture).png().toBuffer()));
export const joined = async (files) => sharp(files, { join: { animated: true } });

/** By format: a file whose frames are these images, without loss. */
export const ANIMATE = {
  gif: async (pictures) => (await joined(await pngs(pictures))).gif({ keepDuplicateFrames: true }).toBuffer(),
  webp: async (pictures) => (await joined(await pngs(pictures))).webp({ lossless: true }).toBuffer(),
  tiff: async (pictures) => (await joined(await pngs(pictures))).tiff({ compression: 'lzw' }).toBuffer(),
  apng: async (pictures) => apng((await pngs(pictures)).map((png) => ({ png }))),
};
