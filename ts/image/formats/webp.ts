/** WebP: its canvas, where it ends, and its frames. */
import { checkCount, endingAt, type Layer, MOST_FRAMES, type ReadContainer, type ReadHeader } from '../format.js';
import type { Size } from '../image.js';

/** The canvas of an extended file, from its first 30 bytes. sharp refuses one of over 16,383 pixels a side, and gives no size. */
function canvasOf(head: Buffer): Size {
  return { width: head.readUIntLE(24, 3) + 1, height: head.readUIntLE(27, 3) + 1 };
}

export const webpHeader: ReadHeader = async (source) => {
  const isExtended = (await source.read(12, 4)).toString('latin1') === 'VP8X';
  return {
    size: isExtended ? canvasOf(await source.read(0, 30)) : undefined,
    ending: async () => endingAt(8 + source.head.readUInt32LE(4), source),
  };
};

const FRAME_HEADER_BYTES = 16;
const FLAGS = { alpha: 0x10, profile: 0x20 } as const;

function chunk(type: string, ...parts: Buffer[]): Buffer {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  const made = Buffer.concat([Buffer.from(`${type}\0\0\0\0`), ...parts, Buffer.alloc(length % 2)]);
  made.writeUInt32LE(length, 4);
  return made;
}

function layerOf(frame: Buffer, profile: Buffer | undefined): Layer {
  const field = (index: number): number => frame.readUIntLE(3 * index, 3);
  const flags = frame.readUInt8(FRAME_HEADER_BYTES - 1);
  function file(): Buffer {
    const features = Buffer.of(FLAGS.alpha | (profile ? FLAGS.profile : 0), 0, 0, 0);
    const head = [chunk('VP8X', features, frame.subarray(6, 12)), ...(profile ? [chunk('ICCP', profile)] : [])];
    return chunk('RIFF', Buffer.from('WEBP'), ...head, frame.subarray(FRAME_HEADER_BYTES));
  }
  const area = { left: 2 * field(0), top: 2 * field(1), width: field(2) + 1, height: field(3) + 1 };
  return { ...area, blends: !(flags & 2), disposal: flags & 1 ? 'clear' : 'keep', file };
}

export const webpContainer: ReadContainer = (source, bytes) => {
  const layers: Layer[] = [];
  let profile: Buffer | undefined;
  const end = Math.min(bytes.length, 8 + bytes.readUInt32LE(4));
  for (let place = 12, chunks = 1; place + 8 <= end; chunks++) {
    checkCount(source, chunks, MOST_FRAMES, 'frames and other chunks');
    const [type, length] = [bytes.toString('latin1', place, place + 4), bytes.readUInt32LE(place + 4)];
    const data = bytes.subarray(place + 8, place + 8 + length);
    if (type === 'ICCP') profile ??= data;
    if (type === 'ANMF') layers.push(layerOf(data, profile));
    place += 8 + length + (length % 2);
  }
  if (layers.length === 0) return { pages: [{ bytes }] };
  return { pages: [{ bytes }], animation: { ...canvasOf(bytes), layers } };
};
