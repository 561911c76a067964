/** An ONNX file made whole, to be run unchanged from memory. The field numbers are those of onnx.proto. */
import { type FileHandle, open } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import protobuf from 'protobufjs/minimal.js';
import { sum } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { EXTERNAL_FIELDS, ExternalFiles, externalData, withinFolder } from '../../graph/import/external.js';
import { deeper, type FileGraph, oneLine, readPorts, withOnnx } from '../../graph/import/file.js';
import { byteLength, checkTensor, misfit } from '../../graph/import/tensors.js';
import type { Message, Span } from '../../graph/import/wire.js';
import { isArchiveOrPickle, readHead } from '../arrays/file.js';

/** Protobuf's limit on one message. */
const LARGEST = 2 ** 31 - 1;
const RAW_DATA = 9;

type Kind = 'model' | 'training' | 'function' | 'graph' | 'node' | 'attribute' | 'sparse' | 'tensor';

/** The fields of each kind of message under which a tensor may lie. ONNX Runtime would follow one that is missed. */
const NESTED: Readonly<Record<Exclude<Kind, 'tensor'>, Readonly<Record<number, Kind>>>> = {
  model: { 7: 'graph', 20: 'training', 25: 'function' },
  training: { 1: 'graph', 2: 'graph' },
  function: { 7: 'node', 11: 'attribute' },
  graph: { 1: 'node', 5: 'tensor', 15: 'sparse' },
  node: { 5: 'attribute' },
  attribute: { 5: 'tensor', 6: 'graph', 10: 'tensor', 11: 'graph', 22: 'sparse', 23: 'sparse' },
  sparse: { 1: 'tensor', 2: 'tensor' },
};

/** New bytes, or a stretch of a file, which is read only into its final place. */
type Piece = Uint8Array | (Span & { readonly path: string });

const lengthOf = (pieces: readonly Piece[]): number => sum(pieces.map(({ length }) => length));

function framed(field: number, pieces: readonly Piece[]): Piece[] {
  const head = protobuf.Writer.create().uint32((field << 3) | 2);
  return [head.uint32(lengthOf(pieces)).finish(), ...pieces];
}

/** Lays a model's messages out again, with each tensor's data inside it. */
class Inliner {
  readonly files: ExternalFiles;

  constructor(private readonly model: string) {
    this.files = new ExternalFiles(model, async (location) => {
      const path = join(dirname(model), withinFolder(location, `${model}: the decoder`));
      return { path, size: (await readHead(path, "decoder's weights file", LARGEST)).size };
    });
  }

  async pieces(message: Message, kind: Kind, outer = 0): Promise<Piece[]> {
    if (kind === 'tensor') return await this.#tensor(message);
    const depth = kind === 'graph' ? deeper(outer, this.model) : outer;
    const fields = [this.#copy(message, Object.keys(NESTED[kind]).map(Number))];
    for (const [key, inner] of Object.entries(NESTED[kind])) {
      const field = Number(key);
      fields.push(
        (await message.each(field, async (child) => framed(field, await this.pieces(child, inner, depth)))).flat(),
      );
    }
    return fields.flat();
  }

  #copy(message: Message, omitted: readonly number[]): Piece[] {
    return message.without(omitted).map((span) => ({ ...span, path: this.model }));
  }

  async #tensor(tensor: Message): Promise<Piece[]> {
    const external = await externalData(tensor);
    const inside = this.#copy(tensor, Object.values(EXTERNAL_FIELDS));
    if (!external) return await checkTensor(tensor, this.model, this.files).then(() => inside);
    const { path, size } = await this.files.find(external.location);
    // With no length given, the shape says it, or else the file's end.
    const { offset, length = byteLength(tensor) ?? Math.max(0, size - offset) } = external;
    if (offset + length > size) {
      throw new InputError(`${path}: the file ends before ${oneLine(tensor.text(8))} does. Export or copy it again.`);
    }
    if (length !== (byteLength(tensor) ?? length)) throw misfit();
    await this.files.claim(external, length);
    return [...inside, ...framed(RAW_DATA, [{ path, offset, length }])];
  }
}

async function joined(pieces: readonly Piece[]): Promise<Uint8Array> {
  const [bytes, files] = [Buffer.allocUnsafe(lengthOf(pieces)), new Map<string, FileHandle>()];
  let filled = 0;
  try {
    for (const piece of pieces) {
      if (piece instanceof Uint8Array) bytes.set(piece, filled);
      else {
        const file = files.get(piece.path) ?? (await open(piece.path));
        files.set(piece.path, file);
        const { bytesRead } = await file.read(bytes, filled, piece.length, piece.offset);
        if (bytesRead < piece.length) throw new Error('it ends before its content does');
      }
      filled += piece.length;
    }
  } finally {
    for (const file of files.values()) await file.close();
  }
  return bytes;
}

export interface OnnxFile extends Pick<FileGraph, 'inputs' | 'outputs'> {
  /** The model with all its weights inside it. */
  readonly bytes: Uint8Array;
  /** What it was read from: the model's file, and then those of its weights, by name. */
  readonly files: readonly string[];
}

export async function readOnnxFile(file: string): Promise<OnnxFile> {
  if (isArchiveOrPickle((await readHead(file, 'decoder', LARGEST)).bytes)) {
    throw new InputError(`${file}: this is a PyTorch checkpoint. Export it to ONNX, as docs/baselines.md shows.`);
  }
  return await withOnnx(file, async (model, graph) => {
    const inliner = new Inliner(file);
    const pieces = await inliner.pieces(model, 'model');
    inliner.files.checkApart();
    if (lengthOf(pieces) > LARGEST) {
      throw new InputError(`${file}: with its weights, the decoder is over 2 GB. Export the decoder alone.`);
    }
    const files = [file, ...inliner.files.paths];
    return { bytes: await joined(pieces), files, ...(await readPorts(graph)) };
  });
}
