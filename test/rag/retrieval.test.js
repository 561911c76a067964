import { readFileSync } from 'node:fs';
import test from 'ava';
import { readPixels } from '../../dist/image/pixels.js';
import { buildIndex, InputError, loadRetriever, openIndex } from '../../dist/index.js';
import { Encoder } from '../../dist/models/encoder.js';
import { readIndexManifest } from '../../dist/rag/folder/format.js';
import { openKnowledgeBase } from '../../dist/rag/folder/read.js';
import { assertClose, cosine, plus } from '../helpers/algebra.js';
import { scratch } from '../helpers/files.js';
import { CLIP, indexOf as defaultIndexOf, PASSAGES, SIGLIP, search, thumbnails, writeLines } from '../helpers/world.js';

/** These tests compare with float32 by hand, to its last digits. */
const indexOf = (entries, options) => defaultIndexOf(entries, { precision: 'float32', ...options });

const [image, ...pictures] = await thumbnails(5);
const question = 'What is this?';
const TEXTS = PASSAGES.slice(0, 8);
const BASES = {
  text: TEXTS,
  'image-text': TEXTS.map((entry, row) => ({ ...entry, image: pictures[row % 4] })),
  mixed: TEXTS.map((entry, row) => (row % 3 === 1 ? { ...entry, image: pictures[row % 4] } : entry)),
};

async function unitTowers(model) {
  const retriever = await loadRetriever(model);
  return {
    image: async (file) => (await retriever.embedImages([file]))[0],
    text: async (text) => (await retriever.embedTexts([text]))[0],
  };
}

async function rawTowers(model) {
  const encoder = await Encoder.load(model);
  return {
    image: async (file) => (await encoder.embedPixels([await readPixels(file)], 'float32'))[0],
    text: async (text) => (await encoder.embedTokens([encoder.tokenize(text)], 'float32'))[0],
  };
}

async function assertByHand(t, hits, entries, towers, { questionWeight = 0.1, textWeight = 1 } = {}) {
  const query = plus(await towers.image(image), await towers.text(question), questionWeight);
  const expected = [];
  for (const entry of entries) {
    const text = await towers.text(entry.text);
    const vector = entry.image ? plus(await towers.image(entry.image), text, textWeight) : text;
    expected.push({ ...entry, score: cosine(query, vector) });
  }
  expected.sort((a, b) => b.score - a.score);
  t.deepEqual(
    hits.map(({ id, text }) => [id, text]),
    expected.map(({ id, text }) => [id, text]),
  );
  assertClose(
    t,
    hits.map(({ score }) => score),
    expected.map(({ score }) => score),
  );
}

const asked = { image, question, k: 8 };

for (const [family, retriever] of Object.entries({ SigLIP: SIGLIP, CLIP })) {
  for (const [kind, entries] of Object.entries(BASES)) {
    test(`a stored ${kind} base scores as a fusion by hand does (${family})`, async (t) => {
      const hits = await search(await indexOf(entries, { retriever }), asked);
      await assertByHand(t, hits, entries, await unitTowers(retriever));
    });
  }
}

test("raw fusion adds the model's own lengths, and the query follows the index", async (t) => {
  const hits = await search(await indexOf(BASES.mixed, { fusion: 'raw' }), asked, { questionWeight: 1 });
  await assertByHand(t, hits, BASES.mixed, await rawTowers(SIGLIP), { questionWeight: 1 });
});

test('raw fusion can be asked of a text index that was made without it', async (t) => {
  await assertByHand(t, await search(await indexOf(TEXTS), asked, { fusion: 'raw' }), TEXTS, await rawTowers(SIGLIP));
});

test('both weights are settable', async (t) => {
  const weights = { questionWeight: 2, textWeight: 0.25 };
  const hits = await search(await indexOf(BASES.mixed, weights), asked, weights);
  await assertByHand(t, hits, BASES.mixed, await unitTowers(SIGLIP), weights);
});

test("with no question, a blank one or a weight of 0, the image's path or bytes alone are the query", async (t) => {
  const folder = await indexOf(TEXTS);
  const hits = await search(folder, asked, { questionWeight: 0 });
  await assertByHand(t, hits, TEXTS, await unitTowers(SIGLIP), { questionWeight: 0 });
  t.deepEqual(await search(folder, { image, question: ' ', k: 8 }), hits);
  t.deepEqual(await search(folder, { image: readFileSync(image), k: 8 }), hits);
});

test('an HNSW index finds what an exact one does', async (t) => {
  const out = scratch();
  t.like(
    await buildIndex({ corpus: writeLines(BASES.mixed), out, retriever: SIGLIP, search: 'hnsw', precision: 'float32' }),
    {
      search: 'hnsw',
    },
  );
  await assertByHand(t, await search(out, asked), BASES.mixed, await unitTowers(SIGLIP));
});

test('an int8 index scores nearly as a float32 one does', async (t) => {
  const scores = async (precision) =>
    (await search(await indexOf(BASES.mixed, { precision }), asked))
      .sort((a, b) => a.id.localeCompare(b.id))
      .map(({ score }) => score);
  const [rough, exact] = [await scores('int8'), await scores('float32')];
  assertClose(t, rough, exact, 0.03);
  t.notDeepEqual(rough, exact);
});

for (const method of ['exact', 'hnsw']) {
  test(`a k above the index's size gives each entry once (${method})`, async (t) => {
    const folder = await indexOf(TEXTS, { search: method });
    for (const k of [9, 1000, 2 ** 32, Number.MAX_SAFE_INTEGER]) {
      t.deepEqual((await search(folder, { image, k })).map(({ id }) => id).sort(), TEXTS.map(({ id }) => id).sort());
    }
  });
}

test('a search names its bad argument', async (t) => {
  const index = await openIndex(await indexOf(TEXTS));
  t.teardown(index.dispose);
  t.is(index.size, 8);
  for (const [name, value] of [
    ['k', 0],
    ['k', 1.5],
    ['question', 3],
    ['image', 3],
  ]) {
    await t.throwsAsync(index.search({ image, [name]: value }), {
      instanceOf: InputError,
      message: new RegExp(`for ${name},`),
    });
  }
});

test("by default an index is made in 16-bit products, and its vectors are float32's to a cosine of 0.9999", async (t) => {
  const stored = async (folder) => {
    const manifest = await readIndexManifest(folder);
    const base = await openKnowledgeBase(folder, manifest);
    t.teardown(() => base[Symbol.dispose]());
    return { manifest, vectors: await base.entries.vectors(BASES.mixed.map(({ id }) => id)) };
  };
  const [usual, exact] = [await stored(await defaultIndexOf(BASES.mixed)), await stored(await indexOf(BASES.mixed))];
  t.is(usual.manifest.precision, 'int16');
  t.true(usual.vectors.every((vector, place) => cosine(vector, exact.vectors[place]) >= 0.9999));
});
