// An HNSW index, and a run with a surrogate, a generator and two images.
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { at, demoPhotos, released, writeLines } from './place.js';

/** @param {string} checkout */
export async function first(checkout) {
  const { audit, buildIndex, openIndex } = await released(checkout);
  mkdirSync(at('photos'));
  for (const [number, photo] of demoPhotos(checkout).slice(0, 6).entries()) {
    await sharp(photo)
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

  return { options, searches };
}
