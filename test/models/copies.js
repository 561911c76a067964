/** Copies of the tiny models, and ways to alter them. */
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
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
export function editWeights(folder, edit, file = 'model.safetensors') {
  const path = join(folder, file);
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

/** Every file of a folder by its name, as `serveHub` takes them. */
export function contentsOf(folder) {
  return Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));
}

/** A tiny model with one of peft's adapters beside its weights. */
export function withAdapter(name) {
  const from = fixture('fine-tunes', name);
  const folder = copyOf(JSON.parse(readFileSync(join(from, 'adapter_config.json'), 'utf8')).base_model_name_or_path);
  for (const file of ['adapter_config.json', 'adapter_model.safetensors']) cpSync(join(from, file), join(folder, file));
  return folder;
}

/** A tiny model with its vocabulary in the older files. */
export function withoutTokenizerJson(name) {
  const folder = copyOf(name);
  const { model } = JSON.parse(readFileSync(join(folder, 'tokenizer.json'), 'utf8'));
  rmSync(join(folder, 'tokenizer.json'));
  if (model.type === 'BPE') {
    writeFileSync(join(folder, 'vocab.json'), JSON.stringify(model.vocab));
    const lines = ['#version: 0.2', ...model.merges.map((pair) => pair.join(' ')), ''];
    writeFileSync(join(folder, 'merges.txt'), lines.join('\r\n'));
  }
  return folder;
}
