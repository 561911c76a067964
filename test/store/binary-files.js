/** Valid files of each binary format, built so that a test can make any part lie. */
import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import protobuf from 'protobufjs/minimal.js';
import { readOnnx } from '../../dist/graph/onnx/read.js';
import { withinFolder } from '../../dist/graph/onnx/tensors.js';
import { onnxBytes } from '../graph/onnx-files.js';
import { scratch } from '../helpers/files.js';

export function safetensors(header, data = Buffer.alloc(24), claimed = undefined) {
  const text = Buffer.from(typeof header === 'string' ? header : JSON.stringify(header));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(claimed ?? BigInt(text.length));
  return Buffer.concat([length, text, data]);
}

export function npy(shape, { claimed, padding = 0 } = {}) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': ${shape}, }${' '.repeat(padding)}\n`;
  const head = Buffer.from('\x93NUMPY\x02\0....', 'latin1');
  head.writeUInt32LE(claimed ?? header.length, 8);
  return Buffer.concat([head, Buffer.from(header), Buffer.from(Float32Array.of(1, -1, 1).buffer)]);
}

/** A model that adds up these tensors. */
export const sumOf = (...tensors) => onnxBytes({ nodes: [['Sum', tensors, 'y']], outputs: { y: {} } });

/** One length-delimited field. */
export const field = (id, ...parts) =>
  Buffer.from(
    protobuf.Writer.create()
      .uint32((id << 3) | 2)
      .bytes(Buffer.concat(parts.map((part) => Buffer.from(part))))
      .finish(),
  );

/** Writes the files into a folder, and gives the first one's path. */
export function placed(files, folder = scratch()) {
  for (const [name, bytes] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), bytes);
  }
  return join(folder, Object.keys(files)[0]);
}

/** Reads a model as a retriever's is read. */
export function importOnnx(file) {
  return readOnnx(file, async (location) => {
    const path = join(dirname(file), withinFolder(location, file));
    return { path, size: statSync(path).size };
  });
}
