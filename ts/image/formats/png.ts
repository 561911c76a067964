/** PNG: its chunks, where it ends, and the frames of an APNG. */
import { crc32, inflateSync } from 'node:zlib';
import { codeOf } from '../../base/errors.js';
import { checkCount, endingAt, type Layer, MOST_FRAMES, type ReadContainer, type ReadHeader } from '../format.js';

const SIGNATURE_BYTES = 8;

/** The chunks before `IEND`. Their checksums are not read. */
export function* pngChunks(bytes: Buffer): Iterable<{ readonly type: string; readonly data: Buffer }> {
  for (let place = SIGNATURE_BYTES; place + 8 <= bytes.length; ) {
    const [length, type] = [bytes.readUInt32BE(place), bytes.toString('latin1', place + 4, place + 8)];
    if (type === 'IEND') return;
    yield { type, data: bytes.subarray(place + 8, place + 8 + length) };
    place += 12 + length;
  }
}

export function pngChunk(type: string, data: Uint8Array): Buffer {
  const chunk = Buffer.concat([Buffer.alloc(4), Buffer.from(type, 'latin1'), data, Buffer.alloc(4)]);
  chunk.writeUInt32BE(data.length);
  chunk.writeUInt32BE(crc32(chunk.subarray(4, -4)), chunk.length - 4);
  return chunk;
}

export const pngHeader: ReadHeader = async (source) => ({
  async ending() {
    if (await source.endsWith('IEND\xAEB`\x82')) return 'whole';
    let place = SIGNATURE_BYTES;
    while (place < source.size) {
      const chunk = await source.read(place, 8);
      if (chunk.toString('latin1', 4) === 'IEND') return endingAt(place + 12, source);
      place += 12 + chunk.readUInt32BE();
    }
    return place === source.size ? 'unsure' : 'cut';
  },
});

const DISPOSALS = ['keep', 'clear', 'restore'] as const;
const FRAME_CONTROL_BYTES = 26;
/** The chunks that say what a frame's levels mean. */
const SHARED = ['PLTE', 'tRNS', 'iCCP'];
/** Enough for a gigabyte in chunks of the usual size. */
const MOST_CHUNKS = 1 << 17;
/** The decoder inflates every compressed text and profile, each time that it opens the file. */
const MOST_INFLATED_BYTES = 1 << 23;
const MOST_COMPRESSED_CHUNKS = 64;
/** Deflate's greatest ratio. */
const EXPANSION = 1032;

/** The zlib stream of a text or a profile, if the chunk has one. */
function compressedPart(type: string, data: Buffer): Buffer | undefined {
  if (type !== 'zTXt' && type !== 'iCCP' && type !== 'iTXt') return undefined;
  const afterName = data.indexOf(0) + 1;
  if (type !== 'iTXt') return data.subarray(afterName + 1);
  // A flag and a method come first, and then a language and a translated name.
  return data[afterName] ? data.subarray(data.indexOf(0, data.indexOf(0, afterName + 2) + 1) + 1) : undefined;
}

function inflatedBytes(stream: Buffer): number {
  try {
    return inflateSync(stream, { maxOutputLength: MOST_INFLATED_BYTES }).length;
  } catch (error) {
    // The decoder passes over a damaged one, but only once it has come to the damage.
    return codeOf(error) === 'ERR_BUFFER_TOO_LARGE' ? Infinity : EXPANSION * stream.length;
  }
}

export const pngContainer: ReadContainer = (source, bytes) => {
  const shared = new Map<string, Buffer>();
  const frames: { readonly control: Buffer; readonly data: Buffer[] }[] = [];
  let gamma: number | undefined;
  let [chunks, compressed, inflated] = [0, 0, 0];
  for (const { type, data } of pngChunks(bytes)) {
    checkCount(source, ++chunks, MOST_CHUNKS, 'chunks');
    const stream = compressedPart(type, data);
    if (stream) {
      checkCount(source, ++compressed, MOST_COMPRESSED_CHUNKS, 'compressed texts');
      inflated += inflatedBytes(stream);
      checkCount(source, inflated, MOST_INFLATED_BYTES, 'bytes of metadata');
    }
    if (SHARED.includes(type) && !shared.has(type)) shared.set(type, data);
    if (type === 'gAMA' && data.length === 4) gamma ??= data.readUInt32BE() / 100_000;
    if (type === 'fcTL') checkCount(source, frames.push({ control: data, data: [] }), MOST_FRAMES, 'frames');
    if (type === 'IDAT' && frames.length === 0) {
      // The image for viewers that do not animate is Pillow's first frame, and the animation is drawn over it.
      frames.push({ control: Buffer.alloc(FRAME_CONTROL_BYTES).fill(bytes.subarray(16, 24), 4, 12), data: [] });
    }
    if (type === 'IDAT' || type === 'fdAT') frames.at(-1)?.data.push(type === 'fdAT' ? data.subarray(4) : data);
  }

  const layers = frames.map(({ control: given, data }): Layer => {
    // One that is cut short gives a layer that cannot be decoded.
    const control = Buffer.concat([given], FRAME_CONTROL_BYTES);
    const field = (index: number): number => control.readUInt32BE(4 * index);
    const file = (): Buffer =>
      Buffer.concat([
        bytes.subarray(0, 8),
        pngChunk('IHDR', Buffer.concat([control.subarray(4, 12), bytes.subarray(24, 29)])),
        ...[...shared].map(([type, content]) => pngChunk(type, content)),
        pngChunk('IDAT', Buffer.concat(data)),
        pngChunk('IEND', Buffer.alloc(0)),
      ]);
    const area = { width: field(1), height: field(2), left: field(3), top: field(4) };
    return { ...area, disposal: DISPOSALS[control.readUInt8(24)] ?? 'keep', blends: control.readUInt8(25) === 1, file };
  });
  const [width, height] = [bytes.readUInt32BE(16), bytes.readUInt32BE(20)];
  return { pages: [{ bytes }], animation: { width, height, layers }, gamma };
};
