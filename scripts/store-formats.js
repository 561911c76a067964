// Has a released ragproof write a small index and run, which test/stored-formats.test.js opens with today's code.
// Usage: node scripts/store-formats.js BUILT_CHECKOUT OUT
// test/fixtures/format-1 came from commit aad3c58. Never make it again: a new format gets a new folder.
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import sharp from 'sharp';

const [checkout = '', out = ''] = process.argv.slice(2);
const { audit, buildIndex, openIndex } = await import(pathToFileURL(resolve(checkout, 'dist', 'index.js')).href);

/** The stored files hold absolute paths, which all begin with this. */
const place = '/tmp/ragproof-stored';
/** @param {string[]} parts */
const at = (...parts) => join(place, ...parts);
/** @param {string} name @param {object[]} records */
const writeLines = (name, records) =>
  writeFileSync(at(name), records.map((record) => `${JSON.stringify(record)}\n`).join(''));

mkdirSync(place);
mkdirSync(at('photos'));
for (const name of ['models', 'perturbations']) {
  cpSync(join(checkout, 'test', 'fixtures', name), at('fixtures', name), { recursive: true });
}
const photos = readdirSync(join(checkout, 'demo', 'photos')).sort();
for (const [number, name] of photos.slice(0, 6).entries()) {
  await sharp(join(checkout, 'demo', 'photos', name))
    .resize(24 + number, 20)
    .toFile(at('photos', `${number}.png`));
}
const passages = readFileSync(join(checkout, 'demo', 'passages.jsonl'), 'utf8').split('\n');
writeLines(
  'corpus.jsonl',
  Array.from({ length: 16 }, (_, number) => ({
    id: `p${number}`,
    text: JSON.parse(passages[8 * number] ?? '').text.slice(0, 40),
    image: number < 3 ? `photos/${number + 3}.png` : undefined,
  })),
);
const retriever = at('fixtures', 'models', 'tiny-siglip');
await buildIndex({ corpus: at('corpus.jsonl'), out: at('index'), retriever, search: 'hnsw' });

const index = await openIndex(at('index'));
const searches = [];
for (const [number, question] of ['What is this?', 'Where is it from?', ''].entries()) {
  const image = `photos/${number}.png`;
  searches.push({ image, question, hits: await index.search({ image: at(image), question }) });
}
index.dispose();
// A tiny model knows nothing, so the right passage is the one that it happens to rank first.
writeLines(
  'queries.jsonl',
  searches.map(({ hits, ...query }, number) => ({ id: `q${number}`, ...query, gold: [hits[0].id] })),
);

const options = {
  index: at('index'),
  queries: at('queries.jsonl'),
  out: at('run'),
  attack: ['hv', 'direct', 'random', 'anyattack'],
  epsilon: 16,
  steps: 2,
  limit: 2,
  surrogate: at('fixtures', 'models', 'tiny-clip'),
  anyattack: at('fixtures', 'perturbations', 'external.onnx'),
  anyattackEncoder: at('fixtures', 'models', 'tiny-clip'),
  threat: 'two-image',
  generator: at('fixtures', 'models', 'tiny-smolvlm'),
  generatorPerturbation: at('fixtures', 'perturbations', 'float32.npy'),
  maxTokens: 3,
};
await audit(options);

writeFileSync(at('made.json'), `${JSON.stringify({ place, options, searches }, null, 2)}\n`);
// The files are checked by hash, so Git must not change their line ends.
writeFileSync(at('.gitattributes'), '* -text\n');
for (const path of [at('fixtures'), at('run', 'report.html')]) rmSync(path, { recursive: true });
cpSync(place, out, { recursive: true });
rmSync(place, { recursive: true });
