import { inTurns } from './turns.js';

/**
 * Pillow's conversion, which uses no colour profile. sharp offers only the profiled one.
 * inks: [pixels, channels], starting C, M, Y, K.  Returns [pixels, 3].
 */
export async function cmykToRgb(inks: Uint8Array, channels: number): Promise<Uint8Array> {
  const pixels = inks.length / channels;
  const rgb = new Uint8Array(pixels * 3);
  await inTurns(pixels, (start, end) => convert(inks, channels, rgb, start, end));
  return rgb;
}

function convert(inks: Uint8Array, channels: number, rgb: Uint8Array, start: number, end: number): void {
  for (let pixel = start; pixel < end; pixel++) {
    const white = 255 - (inks[pixel * channels + 3] ?? 0);
    for (let colour = 0; colour < 3; colour++) {
      rgb[pixel * 3 + colour] = white - Math.round(((inks[pixel * channels + colour] ?? 0) * white) / 255);
    }
  }
}
