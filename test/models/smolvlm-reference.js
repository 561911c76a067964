/** Compares a local model with what scripts/reference/smolvlm.py recorded of transformers. */

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Scope } from '../../dist/base/scope.js';
import { decodeImage } from '../../dist/image/decode.js';
import { toPixels } from '../../dist/image/pixels.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { loadLocalModel } from '../../dist/models/vlm/local.js';
import { readConfig } from '../../dist/models/vlm/smolvlm/config.js';
import { prepareStage, readProcessing } from '../../dist/models/vlm/smolvlm/images.js';
import { readChat, readVocabulary } from '../../dist/models/vlm/smolvlm/tokenizer.js';
import { sha256 } from '../../dist/store/checksum.js';
import { bytesOf } from '../graph/numbers.js';
import { fixture, root } from '../helpers/files.js';

export const referenceOf = (name) => JSON.parse(readFileSync(fixture('reference', `${name}.json`), 'utf8'));

export async function promptOf({ parts, maxTokens }) {
  const read = async (part) => (part.image ? { image: await decodeImage(join(root, part.image)) } : part);
  return { parts: await Promise.all(parts.map(read)), maxTokens };
}

/** The model, until the test ends. */
export async function loaded(t, name, task) {
  const model = await loadLocalModel(name, task);
  t.teardown(() => model[Symbol.dispose]());
  return model;
}

export async function partsOfModel(name) {
  const source = await openModelSource(name);
  const config = await readConfig(source, {});
  const vocabulary = await readVocabulary(source, config.modelType, {});
  const processing = await readProcessing(source, config.vision.image_size, {});
  return { source, config, vocabulary, processing, chat: await readChat(source, vocabulary, config.imageTokens, {}) };
}

export async function compareInputs(t, name, cases) {
  const { chat, processing } = await partsOfModel(name);
  for (const expected of cases) {
    const { parts } = await promptOf(expected);
    t.deepEqual(chat.encode(parts).ids, expected.ids, JSON.stringify(expected.parts));
    const digests = [];
    for (const { image } of parts.filter((part) => part.image)) {
      const [pixels] = (await prepareStage(processing)([await toPixels(image)], new Scope())).outputs;
      digests.push(sha256(bytesOf(await pixels.floats())));
      pixels[Symbol.dispose]();
    }
    t.deepEqual(digests, expected.pixels, JSON.stringify(expected.parts));
  }
}

export async function compareReplies(t, model, cases) {
  for (const expected of cases) {
    const { text, yes } = await model.ask({ ...(await promptOf(expected)), yesOrNo: true });
    t.is(text, expected.text);
    t.is((await model.ask(await promptOf(expected))).text, expected.text, 'in 16-bit products');
    t.true(Math.abs(yes - expected.yes) < 1e-4, `the chance of yes is ${yes}, not ${expected.yes}`);
  }
}
