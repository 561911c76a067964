/** OpenCLIP's layout, against what open_clip computed for checkpoints that it wrote. */
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { Encoder } from '../../dist/models/encoder.js';
import { planFor } from '../../dist/models/preprocessor.js';
import { loadRecorded } from '../../dist/models/recorded.js';
import { loadSealed, loadSurrogate, openSurrogate } from '../../dist/models/surrogate.js';
import { copyEncoder } from '../../dist/screen/prepare.js';
import { fixture, scratch } from '../helpers/files.js';
import { useHub } from '../helpers/hub-server.js';
import { contentsOf, copyOf, editJson } from './copies.js';
import { allAgree, compareGradient, compareImages, compareTexts, referenceOf } from './reference.js';

const CONFIG = 'open_clip_config.json';
const OWN = 'tiny-open-clip';

function withTokenizer(name) {
  const [folder, from] = [copyOf(name), name.endsWith('timm') ? 'tiny-siglip2' : 'tiny-clip'];
  for (const file of ['tokenizer.json', 'tokenizer_config.json'])
    cpSync(fixture('models', from, file), join(folder, file));
  return folder;
}

for (const name of [OWN, 'tiny-open-clip-quick', 'tiny-open-clip-timm']) {
  const reference = referenceOf(name);

  test(`${name} equals open_clip in ids, embeddings and gradient`, async (t) => {
    const encoder = await Encoder.load(withTokenizer(name));
    for (const { text, ids } of reference.texts) t.deepEqual([...encoder.tokenize(text).ids], ids, text);
    allAgree(t, await compareImages(encoder, reference), 0.99999);
    allAgree(t, await compareTexts(encoder, reference), 0.99999);
    allAgree(t, await compareGradient(encoder, reference), 0.9999);
  });

  test(`${name} is a surrogate, in int8`, async (t) => {
    const encoder = await loadSurrogate(`local-dir:${withTokenizer(name)}`);
    allAgree(t, await compareImages(encoder, reference, 'int8'), 0.99, 0.05);
    allAgree(t, await compareTexts(encoder, reference, 'int8'), 0.99, 0.05);
    allAgree(t, await compareGradient(encoder, reference, 'int8'), 0.95, 0.2);
  });
}

test('the other GELU has another fingerprint, and no longer equals open_clip', async (t) => {
  const folder = withTokenizer(OWN);
  const before = await (await Encoder.load(folder)).fingerprint();
  editJson(folder, CONFIG, ({ model_cfg }) => Object.assign(model_cfg, { quick_gelu: true }));
  const encoder = await Encoder.load(folder);
  t.not(await encoder.fingerprint(), before);
  for (const compare of [compareImages, compareTexts]) {
    t.true((await compare(encoder, referenceOf(OWN))).some(({ cosine }) => cosine < 0.99999));
  }
});

test("the crop starts where torchvision's does, which rounds a half to even", async (t) => {
  const { preprocessing } = await Encoder.load(withTokenizer(OWN));
  const starts = [33, 34, 35, 36, 37, 39].map((width) => planFor(preprocessing, [32, width, 3]).columns.start);
  t.deepEqual(starts, [0, 1, 2, 2, 2, 4]);
});

for (const [part, changes, message] of [
  ['model_cfg', { multimodal_cfg: { width: 8 } }, /CoCa.* is not supported.*such as timm/],
  ['vision_cfg', { timm_model_name: 'convnext_base' }, /image tower convnext_base is not supported/],
  ['vision_cfg', { timm_model_name: 'naflexvit_base_patch16_siglip' }, /naflexvit_base_patch16_siglip is not/],
  ['vision_cfg', { layers: [3, 4, 6, 3], patch_size: null }, /ResNet image tower is not supported/],
  ['vision_cfg', { ls_init_value: 0.1 }, /setting ls_init_value is not supported/],
  ['vision_cfg', { pool_type: 'avg' }, /unusable "model_cfg.vision_cfg.pool_type"/],
  ['vision_cfg', { head_width: 64 }, /widths that do not fit/],
  ['text_cfg', { hf_model_name: 'xlm-roberta-base' }, /text tower xlm-roberta-base is not supported/],
  ['text_cfg', { tokenizer_kwargs: { reduction_mask: 'syntax' } }, /reduction_mask/],
  ['preprocess_cfg', { resize_mode: 'longest' }, /unusable "preprocess_cfg.resize_mode"/],
]) {
  test(`${JSON.stringify(changes)} is refused by name`, async (t) => {
    const folder = withTokenizer(OWN);
    editJson(folder, CONFIG, (config) => Object.assign(config[part] ?? config.model_cfg[part], changes));
    await t.throwsAsync(Encoder.load(folder), { name: 'InputError', message });
  });
}

test('pickled weights are refused with the way to convert them', async (t) => {
  const folder = withTokenizer(OWN);
  rmSync(join(folder, 'open_clip_model.safetensors'));
  await t.throwsAsync(Encoder.load(folder), {
    name: 'InputError',
    message: /no open_clip_model\.safetensors.*save_file/,
  });
});

test.serial("of a model in both layouts, hf-hub: names open_clip's, offline too", async (t) => {
  const id = 'laion/both';
  await useHub(t, id, { ...contentsOf(fixture('models', 'tiny-clip')), ...contentsOf(fixture('models', OWN)) });
  const encoder = await Encoder.load(`hf-hub:${id}`);
  t.is(encoder.name, `hf-hub:${id}`);
  allAgree(t, await compareImages(await Encoder.load(id), referenceOf('tiny-clip')), 0.9999);

  process.env.HF_HUB_OFFLINE = '1';
  allAgree(t, await compareImages(await Encoder.load(encoder.name), referenceOf(OWN)), 0.9999);
  const recorded = { name: encoder.name, fingerprint: await encoder.fingerprint() };
  t.is(await (await loadRecorded(recorded, openSurrogate, {})).fingerprint(), recorded.fingerprint);
});

test.serial("a model with no tokenizer borrows CLIP's from the hub, and embeds images without it", async (t) => {
  const { hub } = await useHub(t, 'owner/robust', contentsOf(fixture('models', OWN)));
  const alone = await Encoder.load('owner/robust');
  allAgree(t, await compareImages(alone, referenceOf(OWN)), 0.9999);
  t.throws(() => alone.tokenize('a cat'), { name: 'InputError', message: /no tokenizer\.json.*HTTP 404/ });

  const copy = scratch();
  await copyEncoder(alone, copy, {});
  hub.requests.length = 0;
  t.is(await (await loadSealed(copy, {})).fingerprint(), await alone.fingerprint());
  t.deepEqual(hub.requests, [], "a prepared screen's copy asks nothing of the hub");

  hub.others['openai/clip-vit-base-patch32'] = contentsOf(fixture('models', 'tiny-clip'));
  await Encoder.load('owner/robust');
  t.false(hub.requests.some(({ path }) => /openai.*safetensors/.test(path)));
  process.env.HF_HUB_OFFLINE = '1';
  const encoder = await Encoder.load('owner/robust');
  allAgree(t, await compareTexts(encoder, referenceOf(OWN)), 0.9999);
  t.deepEqual(
    [await encoder.fingerprint(), encoder.tokenizerDigest()],
    [await alone.fingerprint(), alone.tokenizerDigest()],
  );
});
