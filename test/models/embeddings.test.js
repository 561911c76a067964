import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { cosine, norm } from '../../dist/metrics/vectors.js';
import { Encoder } from '../../dist/models/encoder.js';
import { loadRetriever } from '../../dist/models/retriever.js';
import { fixture } from '../helpers/files.js';
import { copyOf, editJson } from './copies.js';
import {
  allAgree,
  compareGradient,
  compareImages,
  compareInputGradient,
  compareTexts,
  referenceOf,
  TINY_MODELS,
} from './reference.js';

async function load(t, folder) {
  const encoder = await Encoder.load(folder);
  t.teardown(() => encoder[Symbol.dispose]());
  return encoder;
}

for (const name of [...TINY_MODELS, 'tiny-siglip2']) {
  const reference = referenceOf(name);

  test(`${name}'s embeddings equal Python's, from the same files and texts`, async (t) => {
    const encoder = await load(t, fixture('models', name));
    allAgree(t, await compareImages(encoder, reference), 0.9999);
    allAgree(t, await compareTexts(encoder, reference), 0.9999);
  });

  test(`${name}'s gradient equals PyTorch's`, async (t) => {
    const encoder = await load(t, fixture('models', name));
    allAgree(t, await compareInputGradient(encoder, reference), 0.999);
    allAgree(t, await compareGradient(encoder, reference), 0.999);
  });
}

for (const [name, family] of [
  ['tiny-clip-l14', 'clip'],
  ['tiny-clip-h14', 'clip'],
  ['tiny-so400m', 'siglip'],
]) {
  test(`${name}, which keeps the large model's awkward sizes, equals Python in embeddings and gradient`, async (t) => {
    const [folder, reference] = [copyOf(name), referenceOf(name)];
    copyFileSync(fixture('models', `tiny-${family}`, 'tokenizer.json'), join(folder, 'tokenizer.json'));
    const encoder = await load(t, folder);
    allAgree(t, await compareImages(encoder, reference), 0.9999);
    allAgree(t, await compareTexts(encoder, reference), 0.9999);
    allAgree(t, await compareInputGradient(encoder, reference), 0.999);
    allAgree(t, await compareImages(encoder, reference, 'int8'), 0.99, 0.05);
    allAgree(t, await compareGradient(encoder, reference, 'int8'), 0.95, 0.2);
  });
}

for (const [name, wrong] of [
  ['tiny-clip', 'gelu'],
  ['tiny-clip-gelu', 'quick_gelu'],
  ['tiny-siglip', 'quick_gelu'],
]) {
  test(`${name} with ${wrong} in one tower's config no longer equals Python in that tower`, async (t) => {
    for (const [tower, altered, kept] of [
      ['vision_config', compareImages, compareTexts],
      ['text_config', compareTexts, compareImages],
    ]) {
      const folder = copyOf(name);
      editJson(folder, 'config.json', (config) => Object.assign(config[tower], { hidden_act: wrong }));
      const encoder = await load(t, folder);
      const worst = Math.min(...(await altered(encoder, referenceOf(name))).map((each) => each.cosine));
      t.true(worst < 0.9999, `${tower}: cosine ${worst}`);
      allAgree(t, await kept(encoder, referenceOf(name)), 0.9999);
    }
  });
}

test('a retriever gives unit vectors in order, from paths or bytes, until it is disposed', async (t) => {
  const { images, texts } = referenceOf('tiny-clip');
  const retriever = await loadRetriever(fixture('models', 'tiny-clip'));
  const paths = images.map(({ file }) => fixture('images', file));
  const embeddings = [
    ...(await retriever.embedImages(paths.with(1, readFileSync(paths[1])))),
    ...(await retriever.embedTexts(texts.map(({ text }) => text))),
  ];
  for (const [index, { embedding }] of [...images, ...texts].entries()) {
    t.is(embeddings[index].length, retriever.dimensions);
    t.true(Math.abs(norm(embeddings[index]) - 1) < 1e-6);
    t.true(cosine(embeddings[index], embedding) >= 0.9999);
  }
  retriever.dispose();
  await t.throwsAsync(retriever.embedTexts(['a cat']), { name: 'InputError', message: /disposed/ });
  await t.throwsAsync(retriever.embedImages(paths), { name: 'InputError', message: /disposed/ });
});
