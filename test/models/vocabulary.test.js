/** Tokens that a fine-tune added, and tokenizers that do not fit the weights. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { Encoder } from '../../dist/models/encoder.js';
import { checkVocabulary } from '../../dist/models/tokenizer.js';
import { loadLocalModel } from '../../dist/models/vlm/local.js';
import { fixture } from '../helpers/files.js';
import { copyOf, editJson, editWeights, withoutTokenizerJson } from './copies.js';
import { allAgree, compareTexts, referenceOf } from './reference.js';

const TABLE = 'text_model.embeddings.token_embedding.weight';
const refused = (message) => ({ name: 'InputError', message });
const tokenizeWith = async (folder) => (await Encoder.load(folder)).tokenize('');
const setText = (folder, values) =>
  editJson(folder, 'config.json', (config) => Object.assign(config.text_config, values));

/** Adds copies of the embedding table's first rows to it. */
function grow(folder, more) {
  editWeights(folder, (header, data) => {
    const {
      shape: [rows, width],
      data_offsets: [start, end],
    } = header[TABLE];
    const table = Buffer.concat([data.subarray(start, end), data.subarray(start, start + 4 * more * width)]);
    Object.assign(header[TABLE], {
      shape: [rows + more, width],
      data_offsets: [data.length, data.length + table.length],
    });
    setText(folder, { vocab_size: rows + more });
    return Buffer.concat([data, table]);
  });
  return folder;
}

const listed = (decoder) => Object.entries(decoder).map(([id, token]) => ({ ...token, id: Number(id) }));

/** Each gives a model whose added tokens lie in the named file. */
const PLACES = {
  'tokenizer.json'(model, decoder) {
    const folder = copyOf(model);
    editJson(folder, 'tokenizer.json', (file) => Object.assign(file, { added_tokens: listed(decoder) }));
    return folder;
  },
  'tokenizer_config.json'(model, decoder) {
    const folder = withoutTokenizerJson(model);
    editJson(folder, 'tokenizer_config.json', (config) => Object.assign(config, { added_tokens_decoder: decoder }));
    return folder;
  },
  'added_tokens.json'(model, decoder) {
    const folder = withoutTokenizerJson(model);
    editJson(folder, 'tokenizer_config.json', (config) => delete config.added_tokens_decoder);
    const ids = Object.fromEntries(listed(decoder).map(({ content, id }) => [content, id]));
    writeFileSync(join(folder, 'added_tokens.json'), JSON.stringify(ids));
    return folder;
  },
};

for (const [name, model, settings] of [
  ['clip-added', 'tiny-clip', {}],
  ['clip-added-legacy', 'tiny-clip', { eos_token_id: 2 }],
  ['siglip-added', 'tiny-siglip', {}],
]) {
  const reference = JSON.parse(readFileSync(fixture('fine-tunes', name, 'reference.json'), 'utf8'));
  for (const [file, make] of Object.entries(PLACES)) {
    test(`${name}: tokens in ${file} are read and pooled as in transformers, and need their rows`, async (t) => {
      const folder = make(model, reference.added_tokens_decoder);
      await t.throwsAsync(tokenizeWith(folder), refused(/has more tokens than the weights/));
      setText(grow(folder, 3), settings);
      const encoder = await Encoder.load(folder);
      for (const { text, ids } of reference.texts) t.deepEqual([...encoder.tokenize(text).ids], ids, text);
      allAgree(t, await compareTexts(encoder, reference), 0.9999);
    });
  }
}

test("a padded table is taken, and a smaller model's tokenizer is not", async (t) => {
  const padded = await Encoder.load(grow(copyOf('tiny-clip'), 640 - 614));
  allAgree(t, await compareTexts(padded, referenceOf('tiny-clip')), 0.9999);
  await t.throwsAsync(
    tokenizeWith(grow(copyOf('tiny-clip'), 600)),
    refused(/far fewer.*614, where vocab_size is 1214/),
  );
});

test('the usual paddings fit, and the vocabularies of other families do not', (t) => {
  const check = (size, rows) => () => checkVocabulary({ name: 'm' }, 'tokenizer.json', size, rows);
  for (const pair of [
    [32100, 32128],
    [50295, 51200],
    [151665, 152064],
    [400, 512],
  ])
    t.notThrows(check(...pair));
  for (const pair of [
    [32000, 256000],
    [32000, 49408],
    [49409, 49408],
  ])
    t.throws(check(...pair), refused(/tokens than/));
});

test('an eos_token_id that the tokenizer never ends with is refused', async (t) => {
  const folder = copyOf('tiny-clip');
  setText(folder, { eos_token_id: 49407 });
  await t.throwsAsync(tokenizeWith(folder), refused(/eos_token_id is 49407.*ends a text with 613/));
});

test("a generator's tokenizer is checked as it loads", async (t) => {
  for (const vocab_size of [600, 5000]) {
    const folder = copyOf('tiny-smolvlm');
    setText(folder, { vocab_size });
    await t.throwsAsync(loadLocalModel(folder), refused(/tokenizer\.json has .* tokens than the weights/));
  }
});
