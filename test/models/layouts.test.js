/** Models whose files lie elsewhere than at the top, or whose tensors have other names. */
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import test from 'ava';
import { buildIndex } from '../../dist/index.js';
import { Encoder } from '../../dist/models/encoder.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { withTableOnDisk } from '../../dist/models/token-table.js';
import { evaluate } from '../graph/running.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, scratch } from '../helpers/files.js';
import { useHub } from '../helpers/hub-server.js';
import { contentsOf, copyOf, editJson, editWeights, withAdapter } from './copies.js';
import { allAgree, compareImages, compareTexts, referenceOf } from './reference.js';

const CLIP = fixture('models', 'tiny-clip');
const refused = (message) => ({ name: 'InputError', message });
const fingerprintOf = async (model) => (await loadSurrogate(model)).fingerprint();

async function embedsAs(t, model, reference = referenceOf('tiny-clip')) {
  const encoder = await Encoder.load(model);
  allAgree(t, [...(await compareImages(encoder, reference)), ...(await compareTexts(encoder, reference))], 0.9999);
  encoder[Symbol.dispose]();
}

const moduleAt = (path, kind) => ({ path, type: `sentence_transformers.models.${kind}` });
const FIRST = moduleAt('0_CLIPModel', 'CLIPModel');

function sentenceTransformer(modules, settings = {}) {
  const folder = scratch();
  cpSync(CLIP, join(folder, FIRST.path), { recursive: true });
  writeFileSync(join(folder, 'modules.json'), JSON.stringify(modules));
  writeFileSync(join(folder, 'config_sentence_transformers.json'), JSON.stringify(settings));
  return folder;
}

test("sentence-transformers' folder is the model in its first module", async (t) => {
  const folder = sentenceTransformer([FIRST, moduleAt('1_Normalize', 'Normalize')], { prompts: { query: '' } });
  await embedsAs(t, folder);
  t.is((await Encoder.load(folder)).name, folder);
  t.is(await fingerprintOf(folder), await fingerprintOf(CLIP));
});

test('steps of sentence-transformers that change an embedding are refused by name', async (t) => {
  for (const [folder, message] of [
    [sentenceTransformer([FIRST, moduleAt('1_Dense', 'Dense')]), /module sentence_transformers\.models\.Dense/],
    [sentenceTransformer([FIRST], { truncate_dim: 8 }), /truncate_dim/],
    [sentenceTransformer([FIRST], { prompts: { a: 'a photo of' }, default_prompt_name: 'a' }), /default prompt/],
    [sentenceTransformer([moduleAt('0_Other', 'CLIPModel')]), /names the folder 0_Other, which it lacks/],
    [sentenceTransformer([moduleAt('../0_CLIPModel', 'CLIPModel')]), /names the folder/],
  ]) {
    await t.throwsAsync(Encoder.load(folder), refused(message));
  }
});

test('a SigLIP that sentence-transformers would pad otherwise says so', async (t) => {
  const [folder, notices] = [copyOf('tiny-siglip2'), []];
  const load = () => Encoder.load(folder, { onNotice: (line) => notices.push(line) });
  writeFileSync(join(folder, 'modules.json'), JSON.stringify([moduleAt('', 'Transformer')]));
  await load();
  t.regex(notices.pop(), /other text embeddings, unless/);
  writeFileSync(join(folder, 'sentence_bert_config.json'), '{"processing_kwargs":{"text":{"padding":"max_length"}}}');
  await load();
  t.deepEqual(notices, []);
});

test.serial("sentence-transformers' subfolder is found on the hub, and then offline", async (t) => {
  const inner = Object.entries(contentsOf(CLIP)).map(([name, bytes]) => [`${FIRST.path}/${name}`, bytes]);
  await useHub(t, 'owner/nested', { ...Object.fromEntries(inner), 'modules.json': JSON.stringify([FIRST]) });
  t.is(await fingerprintOf('owner/nested'), await fingerprintOf(CLIP));
  process.env.HF_HUB_OFFLINE = '1';
  await embedsAs(t, 'owner/nested');
});

function adapterAlone(name, base) {
  const folder = scratch();
  for (const file of ['adapter_config.json', 'adapter_model.safetensors']) {
    cpSync(fixture('fine-tunes', name, file), join(folder, file));
  }
  editJson(folder, 'adapter_config.json', (config) => Object.assign(config, { base_model_name_or_path: base }));
  return folder;
}

function mergedReference(name) {
  return JSON.parse(readFileSync(fixture('fine-tunes', name, 'reference.json'), 'utf8'));
}

test("an adapter alone takes its base's files, from a path as peft reads it or from beside it", async (t) => {
  await embedsAs(t, adapterAlone('clip-dora', relative('.', CLIP)), mergedReference('clip-dora'));
  const folder = adapterAlone('clip-dora', './base');
  cpSync(CLIP, join(folder, 'base'), { recursive: true });
  await embedsAs(t, folder, mergedReference('clip-dora'));
  const dinov2 = await loadSurrogate(adapterAlone('dinov2', fixture('models', 'tiny-dinov2')));
  t.true(dinov2.weights.adapted.length > 0);
});

test("an adapter's own processor replaces its base's, in either file", async (t) => {
  const base = copyOf('tiny-clip');
  writeFileSync(join(base, 'processor_config.json'), '{"image_processor":{"resample":1}}');
  const folder = adapterAlone('clip-dora', base);
  writeFileSync(join(folder, 'preprocessor_config.json'), '{"resample":2}');
  t.is((await Encoder.load(folder)).preprocessing.filter, 2);
});

test('an adapter whose base is missing, or is adapted itself, says so', async (t) => {
  for (const [base, message] of [
    ['/no/such/folder', /adapter alone, and its base \/no\/such\/folder was not found\. Mend base_model_name_or_path/],
    [null, /its base is not named/],
    [withAdapter('clip-dora'), /has an adapter too/],
  ]) {
    await t.throwsAsync(Encoder.load(adapterAlone('clip-dora', base)), refused(message));
  }
});

test.serial('an adapter alone finds its base on the hub, and one on the hub reads no local path', async (t) => {
  const folder = adapterAlone('clip-dora', 'owner/base');
  const { hub } = await useHub(t, 'owner/base', contentsOf(CLIP));
  hub.others['owner/adapter'] = contentsOf(folder);
  hub.others['owner/local'] = contentsOf(adapterAlone('clip-dora', CLIP));
  t.is(await fingerprintOf('owner/adapter'), await fingerprintOf(folder));
  await t.throwsAsync(Encoder.load('owner/local'), refused(/was not found/));
  process.env.HF_HUB_OFFLINE = '1';
  await embedsAs(t, 'owner/adapter', mergedReference('clip-dora'));
});

/** `rename` gives each tensor's new names, the first of which keeps its bytes. */
function renamed(rename) {
  const folder = copyOf('tiny-clip');
  editWeights(folder, (header, data) => {
    const { __metadata__, ...tensors } = header;
    for (const [name, tensor] of Object.entries(tensors)) {
      delete header[name];
      for (const [copy, key] of [rename(name)].flat().entries()) {
        header[key] = { ...tensor, data_offsets: tensor.data_offsets.map((offset) => offset + copy * data.length) };
      }
    }
    return Buffer.concat([data, data]);
  });
  return folder;
}

for (const [wrapper, rename] of Object.entries({
  'torch.compile': (name) => `_orig_mod.${name}`,
  'DDP round torch.compile': (name) => `module._orig_mod.${name}`,
  'FSDP on each layer': (name) => name.replace(/layers\.\d+\./, '$&_fsdp_wrapped_module._checkpoint_wrapped_module.'),
  Lightning: (name) => `model.clip.${name}`,
})) {
  test(`the names that ${wrapper} leaves are read`, (t) => embedsAs(t, renamed(rename)));
}

test('weights that hold two models, or unmerged LoRA layers, are refused', async (t) => {
  for (const [rename, message] of [
    [(name) => [`model.${name}`, `ema.${name}`], /several models, under model\., ema\./],
    [(name) => [name, `module.${name}`], /twice, under different prefixes/],
    [(name) => name.replace('q_proj.bias', 'q_proj.lora_A.default.weight'), /never merged.*merge_and_unload/],
  ]) {
    await t.throwsAsync(Encoder.load(renamed(rename)), refused(message));
  }
});

test('other retrievers are refused by their real names', async (t) => {
  for (const [model_type, architecture, message] of [
    ['siglip2', 'Siglip2Model', /SigLIP 2 NaFlex.*google\/siglip2-base-patch16-224/],
    ['paligemma', 'ColPali', /ColPali's multi-vector family/],
    ['qwen2_5_vl', 'ColQwen2_5', /ColPali's multi-vector family.*ColQwen2_5/],
    ['qwen3_vl', 'Qwen3VLModel', /Qwen-VL.*"qwen3_vl"/],
    ['jina_clip', 'JinaCLIPModel', /Jina CLIP.*Use a model whose/],
  ]) {
    const folder = scratch();
    writeFileSync(join(folder, 'config.json'), JSON.stringify({ model_type, architectures: [architecture] }));
    writeFileSync(join(folder, 'modules.json'), JSON.stringify([moduleAt('', 'Custom'), moduleAt('1', 'Pooling')]));
    await t.throwsAsync(Encoder.load(folder), refused(message));
  }
});

test('images are indexed and searched with no tokenizer, and a text then says what is missing', async (t) => {
  const [model, photos, index] = [copyOf('tiny-siglip2'), scratch(), join(scratch(), 'index')];
  for (const file of ['tokenizer.json', 'tokenizer_config.json']) rmSync(join(model, file));
  for (const file of ['tall.png', 'small.png']) cpSync(fixture('images', file), join(photos, file));
  await buildIndex({ corpus: photos, out: index, retriever: model });
  const search = ['search', '--index', index, '--image', join(photos, 'tall.png')];
  t.regex((await ragproof(search)).stdout, /tall[\s\S]*small/);
  t.regex(
    (await ragproof([...search, '--question', 'a cat', '--question-weight', '1'])).stderr,
    /has no tokenizer\.json/,
  );
});

for (const name of ['tiny-siglip', 'tiny-siglip2']) {
  test(`${name}: rows that are read from the file give what the whole table gives`, async (t) => {
    const encoder = await Encoder.load(fixture('models', name));
    const whole = encoder.architecture.textGraph(encoder.weights, 64);
    t.is(withTableOnDisk(whole).graph, whole);
    const { graph, readRows } = withTableOnDisk(whole, 0);
    const feed = [encoder.tokenize('a photo of a cat').ids, Int32Array.of(63)];
    const rows = await (await readRows(feed[0])).floats();
    t.deepEqual(await evaluate(graph, 'float32', [[...feed, rows]]), await evaluate(whole, 'float32', [feed]));
  });
}
