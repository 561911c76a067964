/** Large indexes' files and their use, at a small size. */

import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { EnvironmentError, InputError } from '../../dist/index.js';
import { Encoder } from '../../dist/models/encoder.js';
import { notedPart, noteParts, readIndexManifest, writePart } from '../../dist/rag/folder/format.js';
import { effortFor } from '../../dist/rag/folder/graph.js';
import { indexSettings } from '../../dist/rag/folder/options.js';
import { openKnowledgeBase } from '../../dist/rag/folder/read.js';
import { writeIndex } from '../../dist/rag/folder/write.js';
import { randomFloats } from '../graph/numbers.js';
import { scratch } from '../helpers/files.js';
import { copyOf, SIGLIP, search, thumbnails } from '../helpers/world.js';

process.env.XDG_CACHE_HOME = scratch();

const [COUNT, WIDTH] = [4500, 48];
const rowsOf = (values) => range(values.length / WIDTH).map((row) => values.slice(row * WIDTH, (row + 1) * WIDTH));
const [VECTORS, QUERIES] = [rowsOf(randomFloats(COUNT * WIDTH, 1)), rowsOf(randomFloats(30 * WIDTH, 2))];
const ENTRIES = range(COUNT).map((row) => ({ id: `é${row}`, text: `Passage\n${row} \u2028 ${'🙂'.repeat(row % 3)}` }));
const encoder = await Encoder.load(SIGLIP, {});
const text = {
  sha256: 'random',
  async *vectors() {
    yield* VECTORS;
  },
};

async function build({ folder = scratch(), entries = ENTRIES, search = 'hnsw', ...task } = {}) {
  await writeIndex(folder, encoder, entries, indexSettings({ search }), task, { imports: { text }, leastMapped: 100 });
  return folder;
}

async function open(t, folder) {
  const base = await openKnowledgeBase(folder, await readIndexManifest(folder));
  t.teardown(() => base[Symbol.dispose]());
  return base;
}

const [mapped, exact] = [await build(), await build({ search: 'exact' })];

test("a text's vector is the stored one to the last bit, mapped or not", async (t) => {
  for (const folder of [mapped, exact]) {
    const base = await open(t, folder);
    for (const row of [...range(20), COUNT - 1]) t.deepEqual(await base.textVector(ENTRIES[row].id), VECTORS[row]);
  }
});

async function recallOf(t, folder) {
  const found = await (await open(t, folder)).entries.search(QUERIES, 10);
  const truth = await (await open(t, exact)).entries.search(QUERIES, 10);
  const same = found.flatMap((hits, query) =>
    hits.filter((hit) => truth[query].some((best) => JSON.stringify(best) === JSON.stringify(hit))),
  );
  return same.length / (10 * QUERIES.length);
}

test('a mapped index gives the hits of exact search, with their scores and texts', async (t) => {
  t.true((await recallOf(t, mapped)) >= 0.95);
  const { walk, files } = await readIndexManifest(mapped);
  t.true(walk.recall >= 0.98 && walk.recall <= 1);
  t.deepEqual(Object.keys(files), ['entries', 'text', 'graph', 'codes', 'lookup']);
  const [image] = await thumbnails(1);
  t.deepEqual(await search(mapped, { image, k: 100 }), await search(exact, { image, k: 100 }));
});

test('a longer list gets more effort, and an exact search stays exact', (t) => {
  t.deepEqual([effortFor(1, 256), effortFor(10, 256), effortFor(40, 256), effortFor(40, 0)], [256, 256, 1024, 0]);
});

test('every entry is found by its id', async (t) => {
  const base = await open(t, mapped);
  const ids = ENTRIES.map(({ id }) => id);
  t.deepEqual(await base.entries.texts([...ids, 'none', '']), [
    ...ENTRIES.map(({ text }) => text),
    undefined,
    undefined,
  ]);
  t.deepEqual(await base.entries.vectors([ids.at(-1), ids[0]]), [VECTORS.at(-1), VECTORS[0]]);
  await t.throwsAsync(base.entries.vectors(['none']));
  t.deepEqual(await base.list(), ENTRIES);
});

test('texts and images are searched apart, as in memory', async (t) => {
  const pictures = await thumbnails(3);
  const entries = ENTRIES.slice(0, 120).map((entry, row) =>
    row % 50 === 7 ? { ...entry, image: pictures.pop() } : entry,
  );
  const [large, small] = [
    await open(t, await build({ entries })),
    await open(t, await build({ entries, search: 'exact' })),
  ];
  for (const part of ['texts', 'images']) {
    t.deepEqual(await (await large[part]()).search(QUERIES, 5), await (await small[part]()).search(QUERIES, 5));
  }
});

test('linking goes on from where it was stopped', async (t) => {
  const [folder, stop, seen] = [scratch(), new AbortController(), []];
  const onProgress = ({ label, done }) => label === 'Linking the graph' && seen.push(done) === 2 && stop.abort();
  await t.throwsAsync(build({ folder, onProgress, signal: stop.signal }), { name: 'AbortError', any: true });
  await build({ folder, onProgress });
  t.deepEqual(seen, [0, 4096, 4096, COUNT]);
  t.true((await recallOf(t, folder)) >= 0.95);
});

test('a changed byte in any file is found on opening', async (t) => {
  for (const { name } of Object.values((await readIndexManifest(mapped)).files)) {
    const folder = copyOf(mapped);
    const bytes = readFileSync(join(folder, name));
    writeFileSync(join(folder, name), bytes.with(100, bytes[100] ^ 1));
    await t.throwsAsync(open(t, folder), {
      instanceOf: InputError,
      message: new RegExp(`${name}: the index is damaged`),
    });
  }
});

test('a file that is cut short while it is mapped is an error, and not a crash', async (t) => {
  const { files } = await readIndexManifest(mapped);
  for (const { name } of [files.text, files.graph, files.codes]) {
    const folder = copyOf(mapped);
    const { entries } = await open(t, folder);
    truncateSync(join(folder, name), 10);
    const message = new RegExp(`${name}: this file was written to`);
    await t.throwsAsync(entries.search(QUERIES, 5), { instanceOf: EnvironmentError, message });
  }
});

test('an open index outlives its replacement', async (t) => {
  const folder = copyOf(mapped);
  const { entries } = await open(t, folder);
  const before = await entries.search(QUERIES, 5);
  await build({ folder, entries: ENTRIES.slice(0, 20), search: 'exact' });
  t.is(readdirSync(folder).length, 3);
  t.deepEqual(await entries.search(QUERIES, 5), before);
});

test('a large file is hashed again only once it has been written to', async (t) => {
  const [folder, bytes] = [scratch(), Buffer.alloc(4 << 20)];
  // No file has this checksum, so only the note can pass it.
  const part = { ...(await writePart(folder, 'codes.bin', [bytes])), sha256: '0'.repeat(64) };
  await t.throwsAsync(notedPart(folder, part), { message: /damaged/ });
  await noteParts(folder, { files: { part } });
  await t.notThrowsAsync(notedPart(folder, part));
  writeFileSync(join(folder, part.name), bytes);
  await t.throwsAsync(notedPart(folder, part), { message: /damaged/ });
});
