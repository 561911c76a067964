// An index of images with groups, a run with defences, an upload path and a floor, and a run with a poisoned entry.
import { mkdirSync } from 'node:fs';
import sharp from 'sharp';
import { at, demoPhotos, released, writeLines } from './place.js';

/** @param {string[]} parts */
const shop = (...parts) => at('shop', ...parts);

/** @param {string} release */
export async function storeShop(release) {
  const { audit, buildIndex } = await released(release);
  mkdirSync(shop('photos'), { recursive: true });
  for (const [number, photo] of demoPhotos(release).slice(0, 12).entries()) {
    await sharp(photo)
      .resize(24, 20)
      .toFile(shop('photos', `${number}.png`));
  }
  const items = Array.from({ length: 12 }, (_, number) => ({ id: `é/${number}`, image: `photos/${number}.png` }));
  writeLines(
    shop('corpus.jsonl'),
    items.slice(0, 8).map((item, number) => ({ ...item, product: `p${number % 4}` })),
  );
  // Queries without labels are what calls for the floor.
  writeLines(
    shop('queries.jsonl'),
    items.slice(8).map((item) => ({ ...item, question: 'What is this?' })),
  );
  const retriever = at('fixtures', 'models', 'tiny-siglip');
  await buildIndex({ corpus: shop('corpus.jsonl'), out: shop('index'), retriever });
  const settings = {
    attack: ['direct', 'random'],
    defense: ['jpeg:75', 'bit-depth'],
    groupBy: 'product',
    preprocess: ['resize:20', 'jpeg:90'],
    epsilon: 32,
    steps: 3,
    k: [1, 2],
    limit: 3,
  };
  await audit({ index: shop('index'), queries: shop('queries.jsonl'), out: shop('run'), ...settings });

  const poisoned = {
    threat: 'catalogue',
    corpus: shop('corpus.jsonl'),
    retriever,
    queries: shop('queries.jsonl'),
    out: shop('poisoned'),
    entry: 'é/3',
    craftOn: 1,
    defense: 'jpeg',
    epsilon: 32,
    steps: 3,
    k: 2,
    limit: 2,
  };
  await audit(poisoned);
  return { settings, poisoned };
}
