import { GIF, gifPaletteBytes } from '../headers/streams.js';
import { checkCount, type Layer, MOST_FRAMES, type ReadContainer } from './container.js';

const DISPOSALS = ['keep', 'keep', 'clear', 'restore'] as const;
const SCREEN_BYTES = 13;
const DESCRIPTOR_BYTES = 10;

export const gifContainer: ReadContainer = (source, bytes) => {
  const byte = (place: number): number => bytes[place] ?? 0;
  const word = (place: number): number => byte(place) | (byte(place + 1) << 8);
  function afterBlocks(start: number): number {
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
      place = afterBlocks(place + 2);
    } else if (byte(place) === GIF.frame) {
      const end = afterBlocks(place + DESCRIPTOR_BYTES + gifPaletteBytes(byte(place + 9)) + 1);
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
