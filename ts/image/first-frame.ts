import type { ImageFormat } from './format.js';
import { GIF, gifPaletteBytes } from './headers/streams.js';

/** libvips refuses the brand of animated AVIF, though such a file holds a still image too. This edits a copy. */
export function exposeFirstFrame(bytes: Buffer, format: ImageFormat): Buffer {
  if (format !== 'avif' || bytes.toString('latin1', 8, 12) !== 'avis') return bytes;
  return Buffer.from(bytes).fill('avif', 8, 12);
}

/**
 * A copy of a GIF whose first frame has no transparent colour, or undefined if it had none.
 * A transparent pixel is black to libvips, but has its palette colour in Pillow.
 */
export function opaqueGif(bytes: Buffer): Buffer | undefined {
  const byte = (offset: number): number => bytes[offset] ?? 0;
  let copy: Buffer | undefined;
  for (let offset = 13 + gifPaletteBytes(byte(10)); byte(offset) === GIF.extension; offset++) {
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
