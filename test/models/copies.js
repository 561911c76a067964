/** Copies of the tiny models, and ways to alter them. */
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fixture, scratch } from '../helpers/files.js';

export function copyOf(name) {
  const folder = scratch();
  cpSync(fixture('models', name), folder, { recursive: true });
  return folder;
}

/** `edit` changes the parsed file in place. */
export function editJson(folder, file, edit) {
  const json = JSON.parse(readFileSync(join(folder, file), 'utf8'));
  edit(json);
  writeFileSync(join(folder, file), JSON.stringify(json));
}

/** `edit(header, data)` changes either in place, or returns new data. */
export function editWeights(folder, edit) {
  const path = join(folder, 'model.safetensors');
  const bytes = readFileSync(path);
  const start = 8 + Number(bytes.readBigUInt64LE());
  const header = JSON.parse(bytes.subarray(8, start));
  const data = bytes.subarray(start);
  const edited = edit(header, data);
  const text = Buffer.from(JSON.stringify(header));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(text.length));
  writeFileSync(path, Buffer.concat([length, text, Buffer.isBuffer(edited) ? edited : data]));
}
