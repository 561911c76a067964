/** An index of the paper's size, made from an NPY file by `buildIndex`, and opened in a fresh process. */
import { readdir, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { at, range, sum } from '../dist/base/arrays.js';
import { packagePath } from '../dist/base/package.js';
import { readCorpus } from '../dist/data/corpus.js';
import { embedTexts } from '../dist/models/embed.js';
import { Encoder } from '../dist/models/encoder.js';
import { readIndexManifest } from '../dist/rag/folder/format.js';
import { sampleOf } from '../dist/rag/folder/imports.js';
import { type Context, percent, short } from './context.js';
import type { Cost, Opened, Searched } from './open-process.js';
import { inProcess } from './process.js';
import { synthetic } from './synthetic.js';

const QUERIES = 1000;
const ROWS_A_WRITE = 4096;
const WORDS_A_PASSAGE = 20;

function npyHeader(rows: number, dimensions: number): Buffer {
  const text = `{'descr': '<f4', 'fortran_order': False, 'shape': (${rows}, ${dimensions}), }`.padEnd(117);
  return Buffer.from(`\x93NUMPY\x01\x00\x76\x00${text}\n`, 'latin1');
}

/** The rows that `buildIndex` checks are the model's own embeddings. The rest, and the queries, are synthetic. */
async function writeInputs(
  retriever: string,
  count: number,
  files: { corpus: string; embeddings: string; queries: string },
): Promise<void> {
  const words = (await readCorpus(packagePath('demo', 'passages.jsonl'))).flatMap(({ text }) => text.split(' '));
  const textAt = (row: number): string => {
    const first = row % (words.length - WORDS_A_PASSAGE);
    return `${row} ${words.slice(first, first + WORDS_A_PASSAGE).join(' ')}`;
  };
  using encoder = await Encoder.load(retriever, {});
  const { dimensions } = encoder.architecture;
  const checked = sampleOf(count);
  const real = await embedTexts(encoder, checked.map(textAt), { precision: 'float32', what: 'passages' });
  const next = synthetic(dimensions);
  const blocks = range(Math.ceil(count / ROWS_A_WRITE)).map((block) => block * ROWS_A_WRITE);
  const rowsFrom = (first: number): number => Math.min(ROWS_A_WRITE, count - first);

  function* lines(): Iterable<string> {
    const line = (row: number): string => `${JSON.stringify({ id: `p${row}`, text: textAt(row) })}\n`;
    for (const first of blocks)
      yield range(rowsFrom(first))
        .map((row) => line(first + row))
        .join('');
  }
  function* vectors(): Iterable<Uint8Array> {
    yield npyHeader(count, dimensions);
    for (const first of blocks) {
      const values = next(rowsFrom(first));
      for (const [index, row] of checked.entries()) {
        if (row >= first && row < first + ROWS_A_WRITE)
          values.set(at(real.embeddings, index), (row - first) * dimensions);
      }
      yield new Uint8Array(values.buffer);
    }
  }
  await writeFile(files.corpus, lines());
  await writeFile(files.embeddings, vectors());
  await writeFile(files.queries, next(QUERIES));
}

const timeOf = ({ seconds, cpuSeconds }: Cost): string => `${short(seconds)} s, ${short(cpuSeconds)} CPU s`;
const eachOf = ({ seconds, cpuSeconds }: Cost): string =>
  `${short(1000 * seconds)} ms, ${short(1000 * cpuSeconds)} CPU ms`;

export async function twoMillion({ scratch, retriever, threads, print }: Context, count: number): Promise<void> {
  const inScratch = (name: string): string => join(scratch, `large-${name}`);
  const [corpus, embeddings, queries] = [inScratch('corpus.jsonl'), inScratch('vectors.npy'), inScratch('queries.f32')];
  const out = inScratch('index');
  await writeInputs(retriever, count, { corpus, embeddings, queries });

  const job = { corpus, embeddings, out, retriever, threads, search: 'hnsw' };
  const built = await inProcess<Cost & { bytes: number }>('index-process.js', job);
  await rm(embeddings);
  const { dimensions, walk } = await readIndexManifest(out);
  const sizes = await Promise.all((await readdir(out)).map(async (name) => (await stat(join(out, name))).size));
  print({
    name: `index of ${count.toLocaleString('en')} × ${dimensions}, imported`,
    text: `${timeOf(built)}, ${short(built.bytes / 1e9)} GB at most, for ${short(sum(sizes) / 1e9)} GB on disk`,
    figures: { ...built, indexBytes: sum(sizes), ...walk },
  });
  if (walk)
    print({
      name: 'its own calibration',
      text: `${percent(walk.recall)} with ${walk.effort} candidates`,
      figures: walk,
    });

  // An empty cache has no note that the files were checked, as on a machine that the index was copied to.
  const opening = { folder: out, threads, cache: inScratch('cache') };
  const first = await inProcess<Opened>('open-process.js', opening);
  const later = await inProcess<Opened & Searched>('open-process.js', { ...opening, queries });
  for (const [name, { open, before, bytes }] of [
    ['opening it first, with checksums', first],
    ['opening it again', later],
  ] as const) {
    const text = `${timeOf(open)}, ${short(bytes / 1e6)} MB resident, from ${short(before / 1e6)}`;
    print({ name, text, figures: { ...open, before, bytes } });
  }
  print({ name: 'top-10 with texts, one query at a time', text: eachOf(later.query), figures: later.query });
  print({ name: 'the same, exact', text: eachOf(later.exact), figures: later.exact });
  for (const { k, recall } of later.recalls) {
    print({ name: `recall of the exact top-${k}, ${QUERIES} queries`, text: percent(recall), figures: { recall } });
  }
}
