const GIF_EXTENSION = 0x21;
const GIF_FRAME_CONTROL = 0xf9;

/** Edits a copy of a header where libvips would otherwise read the first frame unlike Pillow, or not at all. */
export function exposeFirstFrame(bytes: Buffer): Buffer {
  const head = bytes.toString('latin1', 0, 12);
  if (head.startsWith('GIF8')) return opaqueGif(bytes);
  // libvips refuses the brand of animated AVIF, though such a file holds a still image too.
  if (head.endsWith('ftypavis')) return Buffer.from(bytes).fill('avif', 8, 12);
  return bytes;
}

/** A transparent GIF pixel is black to libvips, but has its palette colour in Pillow. */
function opaqueGif(bytes: Buffer): Buffer {
  const byte = (offset: number) => bytes[offset] ?? 0;
  const paletteBytes = byte(10) & 0x80 ? 3 * (2 << (byte(10) & 7)) : 0;
  const copy = Buffer.from(bytes);
  for (let offset = 13 + paletteBytes; byte(offset) === GIF_EXTENSION; offset++) {
    // The lowest bit of a frame's flags turns transparency on.
    if (byte(offset + 1) === GIF_FRAME_CONTROL) copy[offset + 3] = byte(offset + 3) & ~1;
    offset += 2;
    while (byte(offset) > 0) offset += byte(offset) + 1;
  }
  return copy;
}
