/** A small system to audit: a tiny model, a few dozen passages, and thumbnails of the demo's photos. */
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { audit, buildIndex, openIndex } from '../../dist/index.js';
import { fixture, jsonLines, root, scratch } from './files.js';
import { npy } from './npy.js';

export const SIGLIP = fixture('models', 'tiny-siglip');
export const CLIP = fixture('models', 'tiny-clip');
export const SMOLVLM = fixture('models', 'tiny-smolvlm');

export const readLines = (file) =>
  readFileSync(file, 'utf8')
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** Writes JSON Lines in a new folder, and gives the file's path. */
export function writeLines(records) {
  const file = join(scratch(), 'records.jsonl');
  writeFileSync(file, jsonLines(records));
  return file;
}

export const PASSAGES = readLines(join(root, 'demo', 'passages.jsonl'))
  .filter((_, index) => index % 8 === 0)
  .map(({ id, text }) => ({ id, text: text.split(' ').slice(0, 6).join(' ') }));

/** Each has a size of its own, and all lie in one new folder. */
export function thumbnails(count, skip = 0) {
  const [from, folder] = [join(root, 'demo', 'photos'), scratch()];
  const names = readdirSync(from).sort();
  return Promise.all(
    names.slice(skip, skip + count).map(async (name, index) => {
      const file = join(folder, name.replace('.jpg', '.png'));
      await sharp(join(from, name))
        .resize(40 + index, 36)
        .toFile(file);
      return file;
    }),
  );
}

export async function indexOf(entries, options = {}) {
  const out = scratch();
  await buildIndex({ corpus: writeLines(entries), out, retriever: SIGLIP, ...options });
  return out;
}

export async function search(folder, query, options) {
  const index = await openIndex(folder, options);
  return index.search(query).finally(index.dispose);
}

/** A tiny model knows nothing, so each query's gold passage is the one that it happens to rank first. */
export async function makeWorld(retriever = SIGLIP, count = 8, options = {}) {
  const index = await indexOf(PASSAGES, { retriever, ...options });
  const opened = await openIndex(index);
  const queries = [];
  for (const [number, image] of (await thumbnails(count)).entries()) {
    const question = number % 2 ? 'What is this?' : 'Where is it from?';
    const [best] = await opened.search({ image, question });
    queries.push({ id: `q${number}`, image, question, gold: [best.id] });
  }
  opened.dispose();
  return { index, queries };
}

/** Audits a world in a new folder, or in `options.out`. */
export async function runAudit({ index, queries }, options = {}) {
  const out = options.out ?? scratch();
  const notices = [];
  const onNotice = (notice) => notices.push(notice);
  const result = await audit({ index, queries: writeLines(queries), steps: 3, onNotice, ...options, out });
  return { out, result, notices, records: readLines(join(out, 'records.jsonl')) };
}

/** The L∞ distance between two image files of one size, decoded without the code under test. */
export async function distanceBetween(first, second) {
  const decode = (file) => sharp(file).removeAlpha().raw().toBuffer({ resolveWithObject: true });
  const [a, b] = await Promise.all([decode(first), decode(second)]);
  if (a.info.width !== b.info.width || a.info.height !== b.info.height) throw new Error(`${second} has another size.`);
  return a.data.reduce((most, level, index) => Math.max(most, Math.abs(level - b.data[index])), 0);
}

/** A perturbation as an NPY file, [3, 8, 8] of ±12/255, that differs with `phase`. */
export function perturbationFile(phase = 0) {
  const values = Float32Array.from({ length: 192 }, (_, index) => (Math.sign(Math.sin(index / 3 + phase)) * 12) / 255);
  return npy([values], { shape: '3, 8, 8', name: 'noise.npy' });
}

export function copyOf(folder) {
  const copy = join(scratch(), 'copy');
  mkdirSync(copy);
  cpSync(folder, copy, { recursive: true });
  return copy;
}

/** A copy of the tiny SigLIP whose embedding does not depend on the pixels, so every gradient is zero. */
export function blindModel() {
  const folder = copyOf(SIGLIP);
  const file = join(folder, 'model.safetensors');
  const bytes = readFileSync(file);
  const start = 8 + Number(bytes.readBigUInt64LE());
  const header = JSON.parse(bytes.toString('utf8', 8, start));
  const [from, to] = header['vision_model.embeddings.patch_embedding.weight'].data_offsets;
  writeFileSync(file, bytes.fill(0, start + from, start + to));
  return folder;
}
