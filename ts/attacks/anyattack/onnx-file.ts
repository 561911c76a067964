/** As much of an ONNX file as is needed to run it unchanged. The field numbers are those of onnx.proto. */
import { dirname, isAbsolute, join, normalize, sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import protobuf from 'protobufjs/minimal.js';
import { sum } from '../../base/arrays.js';
import { EnvironmentError, InputError } from '../../base/errors.js';
import { isArchiveOrPickle, readBounded } from '../arrays/file.js';

/** Protobuf's limit on one message. */
const LARGEST = 2 ** 31 - 1;
const MODEL = { graph: 7 } as const;
const GRAPH = { initializer: 5, input: 11, output: 12 } as const;
const TENSOR = { name: 8, rawData: 9, externalData: 13, dataLocation: 14 } as const;
const FLOAT32 = 1;

interface Field {
  readonly id: number;
  /** The field as it was written, with its tag. */
  readonly whole: Uint8Array;
  readonly body?: Uint8Array;
  readonly number?: number;
}

function fieldsOf(message: Uint8Array = new Uint8Array()): Field[] {
  const reader = protobuf.Reader.create(message);
  const fields: Field[] = [];
  while (reader.pos < reader.len) {
    const [start, tag] = [reader.pos, reader.uint32()];
    const wire = tag & 7;
    const value = wire === 2 ? { body: reader.bytes() } : wire === 0 ? { number: reader.uint32() } : undefined;
    if (!value) reader.skipType(wire);
    fields.push({ id: tag >>> 3, whole: message.subarray(start, reader.pos), ...value });
  }
  return fields;
}

const all = (message: Uint8Array | undefined, id: number): Field[] =>
  fieldsOf(message).filter((each) => each.id === id);
const one = (message: Uint8Array | undefined, id: number): Field | undefined => all(message, id).at(-1);
const text = (message: Uint8Array | undefined, id: number): string => new TextDecoder().decode(one(message, id)?.body);

/** A field of bytes, in pieces, so that large weights are copied only once. */
function framed(id: number, pieces: readonly Uint8Array[]): Uint8Array[] {
  const length = sum(pieces.map((piece) => piece.length));
  const head = protobuf.Writer.create().uint32((id << 3) | 2);
  return [head.uint32(length).finish(), ...pieces];
}

export interface Port {
  readonly isFloat32: boolean;
  /** `undefined` for a side that the file leaves open. */
  readonly shape: readonly (number | undefined)[];
}

function portOf({ body }: Field): Port {
  const tensor = one(one(body, 2)?.body, 1)?.body;
  return {
    isFloat32: one(tensor, 1)?.number === FLOAT32,
    shape: all(one(tensor, 2)?.body, 1).map((side) => one(side.body, 1)?.number),
  };
}

/** The weights that a model keeps in files beside it, as PyTorch's exporter does by default. */
class ExternalData {
  readonly #files = new Map<string, Buffer>();

  constructor(private readonly model: string) {}

  /** The initializer, with its data inside it. */
  async inline({ whole, body }: Field): Promise<Uint8Array[]> {
    if (one(body, TENSOR.dataLocation)?.number !== 1) return [whole];
    const entries = new Map(all(body, TENSOR.externalData).map((pair) => [text(pair.body, 1), text(pair.body, 2)]));
    const location = normalize(entries.get('location') ?? '');
    if (isAbsolute(location) || location.split(sep).includes('..')) {
      throw new InputError(`${this.model}: its weights are said to lie outside its folder. Export the model again.`);
    }
    const path = join(dirname(this.model), location);
    const file = this.#files.get(path) ?? (await readBounded(path, "decoder's weights file", LARGEST));
    this.#files.set(path, file);
    const start = Number(entries.get('offset') ?? 0);
    const end = entries.has('length') ? start + Number(entries.get('length')) : file.length;
    if (!(start >= 0 && start <= end && end <= file.length)) {
      throw new InputError(`${path}: the file ends before ${text(body, TENSOR.name)} does. Export or copy it again.`);
    }
    const kept = fieldsOf(body).filter(({ id }) => id !== TENSOR.externalData && id !== TENSOR.dataLocation);
    const data = framed(TENSOR.rawData, [file.subarray(start, end)]);
    return framed(GRAPH.initializer, [...kept.map((field) => field.whole), ...data]);
  }
}

const PIECE = 2 << 20;

/** Joins the pieces without stalling the event loop. */
async function joined(pieces: readonly Uint8Array[]): Promise<Uint8Array> {
  const bytes = Buffer.allocUnsafe(sum(pieces.map((piece) => piece.length)));
  let filled = 0;
  for (const piece of pieces) {
    for (let offset = 0; offset < piece.length; offset += PIECE) {
      bytes.set(piece.subarray(offset, offset + PIECE), filled + offset);
      if (piece.length - offset > PIECE / 16) await setImmediate();
    }
    filled += piece.length;
  }
  return bytes;
}

export interface OnnxFile {
  /** The model with all its weights inside it. */
  readonly bytes: Uint8Array;
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
}

async function parse(stored: Buffer, file: string): Promise<OnnxFile> {
  const graph = one(stored, MODEL.graph)?.body;
  if (!graph) throw new RangeError('The model has no graph.');
  const external = new ExternalData(file);
  const pieces: Uint8Array[] = [];
  for (const field of fieldsOf(graph)) {
    pieces.push(...(field.id === GRAPH.initializer ? await external.inline(field) : [field.whole]));
  }
  const rest = fieldsOf(stored).flatMap(({ id, whole }) => (id === MODEL.graph ? [] : [whole]));
  // Older exporters list the weights among the inputs too.
  const weights = new Set(all(graph, GRAPH.initializer).map(({ body }) => text(body, TENSOR.name)));
  const inputs = all(graph, GRAPH.input).filter(({ body }) => !weights.has(text(body, 1)));
  return {
    bytes: await joined([...rest, ...framed(MODEL.graph, pieces)]),
    inputs: inputs.map(portOf),
    outputs: all(graph, GRAPH.output).map(portOf),
  };
}

export async function readOnnxFile(file: string): Promise<OnnxFile> {
  const stored = await readBounded(file, 'decoder', LARGEST);
  if (isArchiveOrPickle(stored)) {
    throw new InputError(`${file}: this is a PyTorch checkpoint. Export it to ONNX, as docs/baselines.md shows.`);
  }
  return await parse(stored, file).catch((error: unknown) => {
    if (error instanceof InputError || error instanceof EnvironmentError) throw error;
    throw new InputError(`${file}: not a whole ONNX model. Export or copy it again.`, { cause: error });
  });
}
