// An HNSW index, and a run with a surrogate, two images, a generator, a captioner and a defence: finished, and stopped.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { at, demoPhotos, released, writeLines } from './place.js';

/**
 * Stops an audit as Ctrl-C does, once `hv` has a record. Settings that only later attacks use are then not yet pinned.
 * @param {(options: object) => Promise<unknown>} audit
 * @param {{ out: string, batch: number }} options
 */
async function interrupt(audit, options) {
  const [log, controller] = [join(options.out, 'records.jsonl'), new AbortController()];
  const onProgress = () => {
    if (existsSync(log) && readFileSync(log, 'utf8').includes('"attack":"hv"')) controller.abort();
  };
  await assert.rejects(audit({ ...options, onProgress, signal: controller.signal }), { name: 'AbortError' });
}

/** @param {string} release */
export async function storeRuns(release) {
  const { audit, buildIndex, openIndex } = await released(release);
  mkdirSync(at('photos'));
  for (const [number, photo] of demoPhotos(release).slice(0, 6).entries()) {
    await sharp(photo)
      .resize(24 + number, 20)
      .toFile(at('photos', `${number}.png`));
  }
  const passages = readFileSync(join(release, 'demo', 'passages.jsonl'), 'utf8').split('\n');
  writeLines(
    at('corpus.jsonl'),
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
    at('queries.jsonl'),
    searches.map(({ hits, ...query }, number) => ({
      id: `q${number}`,
      ...query,
      gold: [hits[0].id],
      answers: ['cat'],
    })),
  );

  const options = {
    index: at('index'),
    queries: at('queries.jsonl'),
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
    captioner: at('fixtures', 'models', 'tiny-smolvlm'),
    maxTokens: 3,
    defense: 'jpeg',
  };
  await audit({ ...options, out: at('run') });
  await interrupt(audit, { ...options, out: at('unfinished'), batch: 1 });

  return { options, searches };
}
