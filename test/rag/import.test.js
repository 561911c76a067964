import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { buildIndex, InputError } from '../../dist/index.js';
import { unit } from '../../dist/metrics/vectors.js';
import { readIndexManifest } from '../../dist/rag/folder/format.js';
import { fixture, scratch } from '../helpers/files.js';
import { npy } from '../helpers/npy.js';
import { indexOf, PASSAGES, SIGLIP, search, writeLines } from '../helpers/world.js';
import { MIXED, PICTURES, reference, stored, TEXTS, VECTORS } from './embedded.js';

const WIDTH = VECTORS[0].length;

async function vectorsOf(folder, part) {
  const { files } = await readIndexManifest(folder);
  const values = new Float32Array(Uint8Array.from(readFileSync(join(folder, files[part].name))).buffer);
  return Array.from({ length: values.length / WIDTH }, (_, row) => values.slice(row * WIDTH, (row + 1) * WIDTH));
}

async function refuses(t, entries, options, message) {
  const out = join(scratch(), 'index');
  const building = buildIndex({ corpus: writeLines(entries), out, retriever: SIGLIP, ...options });
  const error = await t.throwsAsync(building, { instanceOf: InputError, message });
  t.deepEqual(existsSync(out) ? readdirSync(out) : [], []);
  return error.message;
}

for (const [type, tolerance] of Object.entries({ float16: 2e-3, float32: 0, float64: 0 })) {
  test(`an NPY of ${type} is stored as it is, and no passage is embedded for the index`, async (t) => {
    const [labels, notices] = [new Set(), []];
    const task = { onProgress: ({ label }) => labels.add(label), onNotice: (notice) => notices.push(notice) };
    const folder = await indexOf(TEXTS, { embeddings: stored(`${type}.npy`), ...task });
    const gaps = (await vectorsOf(folder, 'text')).flatMap((row, at) => [...row].map((x, i) => x - VECTORS[at][i]));
    t.is(gaps.length, 4 * WIDTH);
    t.true(Math.max(...gaps.map(Math.abs)) <= tolerance);
    t.deepEqual([...labels], ['Reading embeddings']);
    t.regex(notices.join(), /reproduces 4 of 4 sampled texts \(median cosine 1\.0000/);
    t.deepEqual((await readIndexManifest(folder)).imported, ['text']);
  });
}

test('one Parquet file gives both kinds by id, and the index ranks as an embedded one does', async (t) => {
  const file = stored('both.parquet');
  const folder = await indexOf(MIXED, { embeddings: file, imageEmbeddings: file });
  t.deepEqual(await vectorsOf(folder, 'text'), VECTORS);
  const images = reference.images.slice(0, 2).map(({ embedding }) => Float32Array.from(embedding));
  t.deepEqual(await vectorsOf(folder, 'image'), images);
  const ranked = async (index) => (await search(index, { image: PICTURES[1] })).map(({ id }) => id);
  t.deepEqual(await ranked(folder), await ranked(await indexOf(MIXED)));
  t.false(readdirSync(folder).some((name) => name.startsWith('.')));
});

test('an NPY has a row for every entry or only for those of its kind, and the other kind is embedded', async (t) => {
  const entries = [TEXTS[0], { id: 'bare', image: PICTURES[0] }, MIXED[1], { ...TEXTS[2], image: PICTURES[0] }];
  const embedded = await indexOf(entries);
  const [texts, images] = [await vectorsOf(embedded, 'text'), await vectorsOf(embedded, 'image')];
  const blank = new Float32Array(WIDTH);
  for (const options of [
    { embeddings: npy(texts.with(1, blank)) },
    { embeddings: npy(texts.toSpliced(1, 1)) },
    { imageEmbeddings: npy([blank, ...images]) },
    { imageEmbeddings: npy(images) },
  ]) {
    const { files } = await readIndexManifest(await indexOf(entries, options));
    t.deepEqual(files, (await readIndexManifest(embedded)).files);
  }
});

test('a wrong file, shape or count is named', async (t) => {
  for (const [embeddings, message] of [
    [join(scratch(), 'none.npy'), /none\.npy: embeddings file not found/],
    [writeLines(TEXTS), /not an NPY or a Parquet file/],
    [scratch(), /not an NPY or a Parquet file/],
    [npy(VECTORS.slice(1)), /it has 3 rows, but the corpus has 4 entries\./],
    [npy(VECTORS.map((row) => row.slice(1))), /its rows have 47 dimensions, but .* gives 48/],
    [npy(VECTORS, { shape: `${4 * WIDTH},` }), /its shape is \[192\]/],
    [npy(VECTORS, { shape: `5, ${WIDTH}` }), /not a whole NPY file/],
    [npy(VECTORS, { descr: '<i4' }), /whole numbers/],
    [npy(VECTORS, { descr: '>f4' }), /big-endian/],
    [npy(VECTORS, { order: 'True' }), /column by column/],
    [fixture('parquet', 'passages-none.parquet'), /no column named "text_embedding"/],
  ]) {
    await refuses(t, TEXTS, { embeddings }, message);
  }
  await refuses(t, TEXTS, { imageEmbeddings: npy(VECTORS) }, /the corpus has no images/);
});

test('one error lists the rows that cannot be used', async (t) => {
  const rows = [VECTORS[0], VECTORS[1].with(5, Number.NaN), new Float32Array(WIDTH), VECTORS[3].map((x) => x * 1e30)];
  const listed = /row 2: "1"'s embedding holds NaN.*row 3: "2"'s embedding is all zeros.*row 4: "3"'s embedding is /;
  t.regex(await refuses(t, TEXTS, { embeddings: npy(rows) }, listed), /too long or too short/);
  const message = await refuses(t, TEXTS, { embeddings: stored('faulty.parquet') }, listed);
  t.regex(message, /not a list of 48.*row 5: id "0" is already used in row 1.*row 6: id "stray" is not in the corpus/);
  const more = [...TEXTS, { id: 'new', text: 'A pan' }];
  await refuses(t, more, { embeddings: stored('both.parquet') }, /no row for 1 of the corpus's 5 texts, such as "new"/);
});

test("another model's embeddings and rows that slipped are refused, and one changed text is only named", async (t) => {
  const own = await vectorsOf(await indexOf(PASSAGES), 'text');
  const mismatch = /gives other embeddings for \d+ of 24 sampled texts \(median cosine -?\d\.\d{4}, least/;
  await refuses(t, PASSAGES, { embeddings: npy(own.map((row) => row.toReversed())) }, mismatch);
  await refuses(t, PASSAGES, { embeddings: npy([...own.slice(1), own[0]]) }, mismatch);
  const notices = [];
  await indexOf(PASSAGES, { embeddings: npy(own.with(0, own.at(-1))), onNotice: (notice) => notices.push(notice) });
  t.regex(notices.join(), new RegExp(`reproduces 23 of 24 .* for "${PASSAGES[0].id}"\\)\\. Check`));
});

test('embeddings of unit length matter only to raw fusion', async (t) => {
  const [embeddings, notices] = [npy(VECTORS.map(unit)), []];
  const onNotice = (notice) => notices.push(notice);
  await indexOf(MIXED, { embeddings, onNotice });
  t.notRegex(notices.join(), /times as long/);
  await indexOf(TEXTS, { embeddings, fusion: 'raw', onNotice });
  t.regex(notices.join(), /0\.\d+ times as long as the model gives them\. Search is the same/);
  await refuses(t, MIXED, { embeddings, fusion: 'raw' }, /Use --fusion normalized/);
  await t.notThrowsAsync(indexOf(MIXED, { embeddings: npy(VECTORS), fusion: 'raw' }));
});
