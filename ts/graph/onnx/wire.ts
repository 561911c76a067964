/**
 * Reads protobuf messages from a file a little at a time, stepping over whatever is long and not asked for. protobufjs's
 * own decoder would hold all the weights in memory, and has no limit on the fields of a hostile file.
 */

import type { FileHandle } from 'node:fs/promises';
import protobuf from 'protobufjs/minimal.js';
import { range, sum } from '../../base/arrays.js';
import { pacer } from '../../base/pace.js';
import type { Field } from './schema.js';

/** A payload up to this long is read along with its message. */
const WINDOW = 1 << 16;
/** A tag and a varint. */
const LONGEST_HEADER = 15;
/** A graph has one for each node, and the largest have tens of thousands. Two bytes of file cost 200 of memory. */
const MOST_FIELDS = 1 << 17;
const MOST_FIELDS_IN_FILE = 1 << 21;
const WIRE = { varint: 0, fixed64: 1, delimited: 2, fixed32: 5 } as const;

/** A field's payload: where it lies in the file, and its bytes unless it is long. */
export interface Span {
  readonly offset: number;
  readonly length: number;
  readonly bytes?: Buffer | undefined;
}

export interface FileSpan extends Span {
  readonly path: string;
}

/** A payload, and where its field's tag begins. */
interface Payload extends Span {
  readonly tagOffset: number;
}

/** Of the fields read so far from one file. */
interface Tally {
  fields: number;
}

function signed(reader: protobuf.Reader): number {
  const value: number | protobuf.Long = reader.int64();
  return typeof value === 'number' ? value : value.high * 2 ** 32 + (value.low >>> 0);
}

/** A repeated field reads the same whether it was packed into one payload or written as many. */
export function varints(bytes: Buffer): number[] {
  const [reader, values] = [protobuf.Reader.create(bytes), [] as number[]];
  while (reader.pos < reader.len) values.push(signed(reader));
  return values;
}

export class Message {
  private constructor(
    private readonly file: FileHandle,
    private readonly fields: ReadonlyMap<number, Payload[]>,
    private readonly tally: Tally,
  ) {}

  /** Throws a plain error if the bytes are not a message. */
  static async read(file: FileHandle, { offset, length, bytes }: Span, tally: Tally = { fields: 0 }): Promise<Message> {
    const [fields, end] = [new Map<number, Payload[]>(), offset + length];
    let [window, start] = [bytes ?? Buffer.alloc(0), offset];
    const slide = async (to: number): Promise<void> => {
      [window, start] = [await readSpan(file, { offset: to, length: Math.min(WINDOW, end - to) }), to];
    };
    for (let place = offset, count = 0; place < end; count++) {
      if (count === MOST_FIELDS) throw new Error(`the message at byte ${offset} has over ${MOST_FIELDS} fields`);
      if (++tally.fields > MOST_FIELDS_IN_FILE) throw new Error(`it has over ${MOST_FIELDS_IN_FILE} fields`);
      if (Math.min(place + LONGEST_HEADER, end) > start + window.length) await slide(place);
      const reader = protobuf.Reader.create(window);
      reader.pos = place - start;
      const tag = reader.uint32();
      if (tag >>> 3 === 0 || !Object.values<number>(WIRE).includes(tag & 7))
        throw new Error(`a bad tag at byte ${place}`);
      const declared = (tag & 7) === WIRE.delimited ? signed(reader) : undefined;
      const [tagOffset, from] = [place, start + reader.pos];
      if (declared === undefined) reader.skipType(tag & 7);
      const size = declared ?? start + reader.pos - from;
      place = from + size;
      if (size < 0 || place > end) throw new Error('it ends before its content does');
      if (size <= WINDOW && place > start + window.length) await slide(from);
      const spans = fields.get(tag >>> 3) ?? [];
      spans.push({
        tagOffset,
        offset: from,
        length: size,
        bytes: size <= WINDOW ? window.subarray(from - start, place - start) : undefined,
      });
      fields.set(tag >>> 3, spans);
    }
    return new Message(file, fields, tally);
  }

  spans(field: Field): readonly Span[] {
    return this.fields.get(field.id) ?? [];
  }

  /** Where the other fields lie, tags included, for a copy of the message that leaves these out. */
  without(omitted: readonly Field[]): Span[] {
    return [...this.fields]
      .flatMap(([id, spans]) => (omitted.some((field) => field.id === id) ? [] : spans))
      .map(({ tagOffset, offset, length }) => ({ offset: tagOffset, length: offset + length - tagOffset }));
  }

  /** Of all the field's payloads. */
  lengthOf(field: Field): number {
    return sum(this.spans(field).map(({ length }) => length));
  }

  /** The field's payloads, joined, however long. */
  async bytes(field: Field): Promise<Buffer> {
    const parts: Buffer[] = [];
    for (const span of this.spans(field)) parts.push(span.bytes ?? (await readSpan(this.file, span)));
    return Buffer.concat(parts);
  }

  texts(field: Field): string[] {
    return this.spans(field).map((span) => shortBytes(span).toString());
  }

  text(field: Field): string {
    return this.texts(field).at(-1) ?? '';
  }

  integers(field: Field): number[] {
    return this.#short(field).flatMap(varints);
  }

  integer(field: Field): number {
    return this.integers(field).at(-1) ?? 0;
  }

  floats(field: Field): number[] {
    return this.#short(field).flatMap((bytes) => range(bytes.length / 4).map((index) => bytes.readFloatLE(4 * index)));
  }

  /** The payloads of a list of numbers, which must be short as a whole. */
  #short(field: Field): Buffer[] {
    const spans = this.spans(field);
    if (this.lengthOf(field) > WINDOW) throw new Error(`a list at byte ${spans[0]?.offset} is too long`);
    return spans.map(shortBytes);
  }

  async each<T>(field: Field, read: (message: Message) => T | Promise<T>): Promise<T[]> {
    const [results, pace] = [[] as T[], pacer()];
    for (const span of this.spans(field)) {
      await pace();
      results.push(await read(await Message.read(this.file, span, this.tally)));
    }
    return results;
  }

  async child(field: Field): Promise<Message | undefined> {
    const span = this.spans(field).at(-1);
    return span && Message.read(this.file, span, this.tally);
  }
}

/** Names come from the file, and a message is one line. */
export const withoutBreaks = (text: string): string => text.replace(/[\p{Cc}\s]+/gu, ' ');

function shortBytes({ bytes, offset }: Span): Buffer {
  if (!bytes) throw new Error(`a name or list at byte ${offset} is too long`);
  return bytes;
}

export async function readSpan(file: FileHandle, { offset, length }: Span): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
  if (bytesRead < length) throw new Error('it ends before its content does');
  return buffer;
}
