// An index of pictures with groups, and a run with defences, an upload path and a floor.
import { mkdirSync } from 'node:fs';
import sharp from 'sharp';
import { at, demoPhotos, released, writeLines } from './place.js';

/** @param {string} checkout */
export async function shop(checkout) {
  const { audit, buildIndex } = await released(checkout);
  mkdirSync(at('photos'));
  for (const [number, photo] of demoPhotos(checkout).slice(0, 12).entries()) {
    await sharp(photo)
      .resize(24, 20)
      .toFile(at('photos', `${number}.png`));
  }
  const items = Array.from({ length: 12 }, (_, number) => ({ id: `é/${number}`, image: `photos/${number}.png` }));
  writeLines(
    'corpus.jsonl',
    items.slice(0, 8).map((item, number) => ({ ...item, product: `p${number % 4}` })),
  );
  // Queries without labels are what calls for the floor.
  writeLines(
    'queries.jsonl',
    items.slice(8).map((item) => ({ ...item, question: 'What is this?' })),
  );
  await buildIndex({
    corpus: at('corpus.jsonl'),
    out: at('index'),
    retriever: at('fixtures', 'models', 'tiny-siglip'),
  });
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
  await audit({ index: at('index'), queries: at('queries.jsonl'), out: at('run'), ...settings });
  return { settings };
}
