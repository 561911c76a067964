import { crc32 } from 'node:zlib';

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
