/** LoRA adapters beside whole weights, against what scripts/reference/adapters.py recorded from peft. */
import { readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { readPixels } from '../../dist/image/pixels.js';
import { Checkpoint } from '../../dist/models/checkpoint.js';
import { loadClassifier } from '../../dist/models/classifier.js';
import { Encoder } from '../../dist/models/encoder.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { readSafetensors } from '../../dist/models/safetensors.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { loadLocalModel } from '../../dist/models/vlm/local.js';
import { loadWeights } from '../../dist/native/session.js';
import { copyEncoder } from '../../dist/screen/prepare.js';
import { fixture, scratch } from '../helpers/files.js';
import { useHub } from '../helpers/hub-server.js';
import { contentsOf, copyOf, editJson, editWeights, withAdapter } from './copies.js';
import { smallestExport } from './exports.js';
import { allAgree, compareGradient, compareImages, compareTexts } from './reference.js';

const [CONFIG, WEIGHTS] = ['adapter_config.json', 'adapter_model.safetensors'];
const RETRIEVERS = ['clip-patterns', 'clip-dora', 'clip-biases', 'siglip-head'];

const recorded = (name, file) => JSON.parse(readFileSync(fixture('fine-tunes', name, file), 'utf8'));
const fingerprintOf = async (model) => (await loadSurrogate(model)).fingerprint();
const setting = (values) => (folder) => editJson(folder, CONFIG, (config) => Object.assign(config, values));

function referenceOf(name) {
  const reference = recorded(name, 'reference.json');
  reference.gradient.values = fixture('fine-tunes', name, reference.gradient.values);
  return reference;
}

/** Renames the adapter's tensors. An empty name removes one. */
const renaming = (from, to) => (folder) =>
  editWeights(
    folder,
    (header) => {
      for (const [name, tensor] of Object.entries(header)) {
        delete header[name];
        if (name.replace(from, to) !== '') header[name.replace(from, to)] = tensor;
      }
    },
    WEIGHTS,
  );

for (const name of [...RETRIEVERS, 'dinov2', 'vit', 'resnet', 'smolvlm']) {
  test(`${name}: every weight is what peft's merge gives`, async (t) => {
    const folder = withAdapter(name);
    const weights = await Checkpoint.open(await openModelSource(folder), {});
    const base = await readSafetensors(join(folder, 'model.safetensors'));
    t.true(weights.adapted.length > 0);
    for (const [tensor, expected] of Object.entries(recorded(name, 'merged.json'))) {
      const [loaded] = await loadWeights([weights.get(tensor, [base.get(tensor).run.count]).stored]);
      const sum = (await loaded.floats()).reduce((total, value, index) => total + value * Math.cos(index), 0);
      t.true(Math.abs(sum - expected) < 1e-4, `${tensor}: ${sum} for ${expected}`);
    }
  });
}

for (const name of RETRIEVERS) {
  test(`${name}: embeddings and the gradient equal those of transformers, and int8 follows`, async (t) => {
    const [encoder, reference] = [await Encoder.load(withAdapter(name)), referenceOf(name)];
    for (const compare of [compareImages, compareTexts, compareGradient]) {
      allAgree(t, await compare(encoder, reference), 0.9999);
      allAgree(t, await compare(encoder, reference, 'int8'), 0.95, 0.2);
    }
  });
}

test('a surrogate, a classifier and a generator all run with their adapters', async (t) => {
  const pixels = [await readPixels(fixture('images', 'small.png'))];
  const logits = async (model) => (await loadClassifier(model)).logits(pixels);
  const embed = async (model) => (await loadSurrogate(model)).embedPixels(pixels, 'float32');
  const ask = async (model) => (await loadLocalModel(model)).ask({ parts: [{ text: 'A cat?' }], maxTokens: 8 });
  for (const [name, run] of [
    ['dinov2', embed],
    ['vit', logits],
    ['resnet', logits],
    ['smolvlm', ask],
  ]) {
    const [tuned, idle] = [withAdapter(name), withAdapter(name)];
    setting({ lora_alpha: 0 })(idle);
    t.notDeepEqual(await run(tuned), await run(idle), name);
  }
});

test('an adapter and its settings are part of the fingerprint', async (t) => {
  const identityOf = async (model) => (await loadLocalModel(model)).identity;
  for (const [name, base, identify] of [
    ['clip-dora', 'tiny-clip', fingerprintOf],
    ['dinov2', 'tiny-dinov2', fingerprintOf],
    ['smolvlm', 'tiny-smolvlm', identityOf],
  ]) {
    const [tuned, scaled, retrained] = [withAdapter(name), withAdapter(name), withAdapter(name)];
    setting({ lora_alpha: 4 })(scaled);
    editWeights(retrained, (_, data) => data.writeFloatLE(1, 0), WEIGHTS);
    t.is(new Set(await Promise.all([fixture('models', base), tuned, scaled, retrained].map(identify))).size, 4, name);
    t.is(await identify(withAdapter(name)), await identify(tuned));
  }
});

for (const [what, spoil, message] of [
  ['another method', setting({ peft_type: 'IA3' }), /peft_type to "IA3".*merge_and_unload/],
  ['a start that changes the base', setting({ init_lora_weights: 'pissa' }), /init_lora_weights to "pissa"/],
  ['repeated layers', setting({ layer_replication: [[0, 2]] }), /layer_replication/],
  ['a setting of a later peft', setting({ use_something: true }), /use_something/],
  ['a pattern that only Python reads', setting({ alpha_pattern: { '(?P<x>q)': 1 } }), /pattern \(\?P<x>q\)/],
  ['another rank', setting({ r: 4 }), /do not fit the weights and adapter_config\.json/],
  ['DoRA with no magnitudes', setting({ use_dora: true }), /do not fit/],
  ['half of a pair', renaming(/.*lora_B.*/, ''), /do not fit/],
  ["another model's modules", renaming('q_proj', 'c_attn'), /the weights have no .*c_attn/],
  ['a tensor of an unknown kind', renaming('lora_B.weight', 'lora_E'), /the weights have no .*lora_E/],
  ['no tensors', renaming(/.*/, ''), /holds no LoRA weights/],
  ['pickled weights', (folder) => renameSync(join(folder, WEIGHTS), join(folder, 'adapter_model.bin')), /pickled/],
  ['no settings', (folder) => rmSync(join(folder, CONFIG)), /no adapter_config\.json/],
]) {
  test(`an adapter with ${what} is refused by name`, async (t) => {
    const folder = withAdapter('siglip-head');
    spoil(folder);
    const error = await t.throwsAsync(Encoder.load(folder), { name: 'InputError', message });
    t.true(error.message.startsWith(folder));
  });
}

test('an adapter on embeddings that the head shares is refused', async (t) => {
  const folder = withAdapter('smolvlm');
  const { text_config: text } = JSON.parse(readFileSync(join(folder, 'config.json'), 'utf8'));
  editJson(folder, 'config.json', (config) => Object.assign(config, { tie_word_embeddings: true }));
  editWeights(
    folder,
    (header, data) => {
      const [shape, table] = [
        [text.vocab_size, text.hidden_size],
        Buffer.alloc(4 * text.vocab_size * text.hidden_size),
      ];
      header['base_model.model.model.text_model.embed_tokens.weight'] = {
        dtype: 'F32',
        shape,
        data_offsets: [data.length, data.length + table.length],
      };
      return Buffer.concat([data, table]);
    },
    WEIGHTS,
  );
  await t.throwsAsync(loadLocalModel(folder), { name: 'InputError', message: /embed_tokens.*tied/ });
});

test('an adapter beside an export is refused, until the ONNX file is named', async (t) => {
  const [folder, notices] = [smallestExport(), []];
  renameSync(join(withAdapter('clip-dora'), CONFIG), join(folder, CONFIG));
  await t.throwsAsync(Encoder.load(folder), { name: 'InputError', message: /adapter.*name the ONNX file/ });
  await Encoder.load(join(folder, 'model.onnx'), { onNotice: (line) => notices.push(line) });
  t.regex(notices.join(), /adapter.*used as it is/);
});

test.serial('on the hub an adapter is merged too, and never left out offline', async (t) => {
  const tuned = withAdapter('clip-patterns');
  const { hub, folder } = await useHub(t, 'acme/tuned', contentsOf(tuned));
  allAgree(t, await compareTexts(await Encoder.load('acme/tuned'), referenceOf('clip-patterns')), 0.9999);
  process.env.HF_HUB_OFFLINE = '1';
  t.is(await fingerprintOf('acme/tuned'), await fingerprintOf(tuned));
  for (const file of [CONFIG, WEIGHTS]) rmSync(join(folder, 'snapshots', hub.commit, file));
  await t.throwsAsync(Encoder.load('acme/tuned'), { name: 'InputError', message: /lacks adapter_model/ });
});

test.serial('on the hub an adapter goes on the base that it names, and a prepared copy holds both', async (t) => {
  const tuned = withAdapter('clip-patterns');
  setting({ base_model_name_or_path: 'acme/base' })(tuned);
  const merged = copyOf('tiny-clip');
  editWeights(merged, (_, data) => data.fill(0));
  const { hub } = await useHub(t, 'acme/tuned', { ...contentsOf(tuned), ...contentsOf(merged) });
  hub.others['acme/base'] = contentsOf(fixture('models', 'tiny-clip'));
  await Encoder.load('acme/tuned');
  process.env.HF_HUB_OFFLINE = '1';
  const [encoder, copy] = [await Encoder.load('acme/tuned'), scratch()];
  allAgree(t, await compareImages(encoder, referenceOf('clip-patterns')), 0.9999);
  await copyEncoder(encoder, copy, {});
  t.is(await fingerprintOf(copy), await encoder.fingerprint());
});
