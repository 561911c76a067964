import { readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { Encoder } from '../../dist/models/encoder.js';
import { loadRetriever } from '../../dist/models/retriever.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { fixture } from '../helpers/files.js';
import { copyOf, editJson, editWeights } from './copies.js';
import { allAgree, compareImages, referenceOf } from './reference.js';

const WEIGHTS = 'model.safetensors';
const PROCESSOR = 'preprocessor_config.json';
const FC1 = 'vision_model.encoder.layers.1.mlp.fc1.weight';

/** Towers load on first use, so a model has not been read until both have run. */
async function useModel(folder) {
  const retriever = await loadRetriever(folder);
  try {
    return [
      ...(await retriever.embedImages([fixture('images', 'small.png')])),
      ...(await retriever.embedTexts(['a cat'])),
    ];
  } finally {
    retriever.dispose();
  }
}

const remove = (file) => (folder) => rmSync(join(folder, file));
const write = (file, content) => (folder) => writeFileSync(join(folder, file), content);
const truncate = (length) => (folder) =>
  truncateSync(join(folder, WEIGHTS), length(statSync(join(folder, WEIGHTS)).size));
const config = (edit) => (folder) => editJson(folder, 'config.json', edit);
const vision = (changes) => config((json) => Object.assign(json.vision_config, changes));
const text = (changes) => config((json) => Object.assign(json.text_config, changes));
const processor = (changes) => (folder) => editJson(folder, PROCESSOR, (json) => Object.assign(json, changes));
const weights = (edit) => (folder) => editWeights(folder, edit);
const tensor = (changes) => weights((header) => Object.assign(header[FC1], changes));

const BAD_MODELS = [
  [
    'an unsupported architecture',
    config((json) => Object.assign(json, { model_type: 'bert' })),
    /"bert" \(CLIPModel\) is not supported.*"siglip" or "clip"/,
  ],
  ['no config', remove('config.json'), /has no config\.json/],
  ['a config that is not JSON', write('config.json', '{\n  "a": x,\n  "b": 1\n}'), /config\.json is not valid JSON/],
  ['a config that is not UTF-8', write('config.json', Buffer.from('{"é":1}', 'latin1')), /config\.json.*not UTF-8/],
  [
    'a vocabulary that is not UTF-8',
    write('tokenizer.json', Buffer.from('"é"', 'latin1')),
    /tokenizer\.json.*not UTF-8/,
  ],
  ['an unknown activation', vision({ hidden_act: 'swish' }), /vision_config\.hidden_act/],
  ['heads that do not divide the width', text({ num_attention_heads: 5 }), /heads do not divide/],
  ['no weights', remove(WEIGHTS), /has no model\.safetensors/],
  ['empty weights', truncate(() => 0), /not a whole safetensors file/],
  ['weights cut in the header', truncate(() => 100), /header is longer than the file/],
  ['weights one byte short', truncate((size) => size - 1), /ends before the tensor/],
  [
    'a Git LFS pointer for weights',
    write(WEIGHTS, 'version https://git-lfs.github.com/spec/v1\n'),
    /not a whole safetensors file/,
  ],
  ['a header with a negative offset', tensor({ data_offsets: [-4, 15356] }), /header cannot be read/],
  ['a header that lies about a shape', tensor({ shape: [80, 49] }), /size of .*fc1\.weight does not fit its shape/],
  [
    'a header that lies about a place',
    tensor({ data_offsets: [1e9, 1e9 + 15360] }),
    /ends before the tensor .*fc1\.weight/,
  ],
  ['integer weights', tensor({ dtype: 'I32' }), /fc1\.weight is stored as I32/],
  ['a matrix stored the other way round', tensor({ shape: [48, 80] }), /fc1\.weight has the shape \[48,80\]/],
  ['a missing tensor', weights((header) => delete header[FC1]), /lack vision_model.*fc1\.weight/],
  ['a NaN weight', weights((header, data) => data.writeFloatLE(Number.NaN, header[FC1].data_offsets[0])), /not finite/],
  [
    'a missing shard',
    remove('model-00002-of-00002.safetensors'),
    /shard model-00002-of-00002\.safetensors is missing/,
    'tiny-clip-gelu',
  ],
  ['a config wider than the weights', vision({ intermediate_size: 96 }), /does not fit config\.json/],
  ['a config deeper than the weights', text({ num_hidden_layers: 3 }), /lack text_model\.encoder\.layers\.2/],
  ['a config with another patch size', vision({ patch_size: 16 }), /does not fit config\.json/],
  ['a patch larger than the image', vision({ patch_size: 64 }), /does not fit config\.json/],
  ['a config with a smaller vocabulary', text({ vocab_size: 100 }), /more tokens than the weights/],
  [
    'no tokenizer',
    remove('tokenizer.json'),
    /no tokenizer\.json \(nor vocab\.json with merges\.txt\)\. Copy .* openai/,
  ],
  ['a preprocessor for another size', processor({ crop_size: 24 }), /does not give the 32×32 images/],
];

for (const [what, spoil, message, name = 'tiny-clip'] of BAD_MODELS) {
  test(`${what} gives a one-line input error that names the model`, async (t) => {
    const folder = copyOf(name);
    spoil(folder);
    const error = await t.throwsAsync(useModel(folder), { name: 'InputError', message });
    t.true(error.message.startsWith(folder), error.message);
    t.notRegex(error.message, /[\r\n]/);
  });
}

test('processor_config.json alone describes the preprocessing', async (t) => {
  const [nested, flat] = [copyOf('tiny-clip'), copyOf('tiny-clip')];
  // Settings that differ from CLIP's defaults show that the file is read.
  processor({ resample: 2, image_mean: [0.1, 0.2, 0.3] })(flat);
  write('processor_config.json', `{"image_processor":${readFileSync(join(flat, PROCESSOR))}}`)(nested);
  remove(PROCESSOR)(nested);
  t.like((await Encoder.load(nested)).preprocessing, { filter: 2, mean: [0.1, 0.2, 0.3] });
  t.deepEqual(await useModel(nested), await useModel(flat));
});

for (const name of ['tiny-clip', 'tiny-dinov2']) {
  test(`${name}: with both files, the settings in processor_config.json win, if it has any`, async (t) => {
    const folder = copyOf(name);
    const { preprocessing } = await loadSurrogate(folder);
    const nested = { ...JSON.parse(readFileSync(join(folder, PROCESSOR))), image_mean: [0.1, 0.2, 0.3] };
    const withNested = async (image_processor) => {
      write('processor_config.json', JSON.stringify({ processor_class: 'Any', image_processor }))(folder);
      return (await loadSurrogate(folder)).preprocessing;
    };
    t.deepEqual(await withNested(undefined), preprocessing);
    t.deepEqual(await withNested(null), preprocessing);
    t.deepEqual(await withNested(nested), { ...preprocessing, mean: nested.image_mean });
    remove(PROCESSOR)(folder);
    t.deepEqual(await withNested(nested), { ...preprocessing, mean: nested.image_mean });
  });
}

for (const name of ['tiny-siglip', 'tiny-clip']) {
  test(`${name}: bfloat16 weights give what the same numbers give in float32`, async (t) => {
    const [narrow, wide] = [copyOf(name), copyOf(name)];
    // A bfloat16 is the upper half of a float32.
    editWeights(wide, (_, data) => data.map((byte, i) => (i % 4 < 2 ? 0 : byte)));
    editWeights(narrow, ({ __metadata__, ...tensors }, data) => {
      for (const each of Object.values(tensors)) {
        Object.assign(each, { dtype: 'BF16', data_offsets: each.data_offsets.map((offset) => offset / 2) });
      }
      return data.filter((_, i) => i % 4 >= 2);
    });
    t.deepEqual(await useModel(narrow), await useModel(wide));
    allAgree(t, await compareImages(await Encoder.load(narrow), referenceOf(name)), 0.99, 0.05);
  });
}

test('a copy has the same fingerprint, and a changed weight or setting gives another', async (t) => {
  const fingerprint = async (folder) => (await Encoder.load(folder)).fingerprint();
  const flipLastWeight = (file) => (folder) => {
    const bytes = readFileSync(join(folder, file));
    bytes[bytes.length - 2] ^= 1;
    writeFileSync(join(folder, file), bytes);
  };
  for (const [name, file] of [
    ['tiny-siglip', WEIGHTS],
    ['tiny-clip-gelu', 'model-00002-of-00002.safetensors'],
  ]) {
    const seen = [await fingerprint(fixture('models', name))];
    t.is(await fingerprint(copyOf(name)), seen[0]);
    for (const change of [flipLastWeight(file), text({ hidden_act: 'quick_gelu' }), processor({ resample: 2 })]) {
      const folder = copyOf(name);
      change(folder);
      seen.push(await fingerprint(folder));
    }
    t.is(new Set(seen).size, 4);
  }
});
