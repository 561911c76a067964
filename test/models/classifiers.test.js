import { rmSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { Scope } from '../../dist/base/scope.js';
import { cosine, dot, norm } from '../../dist/metrics/vectors.js';
import { loadClassifier } from '../../dist/models/classifier.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { Tensor } from '../../dist/native/tensor.js';
import { randomFloats, randomLevels, relativeError } from '../graph/numbers.js';
import { fixture } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { compareAttention, compareLogits, readImages } from './classifier-reference.js';
import { copyOf, editJson, editWeights } from './copies.js';

// The real model is used if it is cached, and never downloaded from here.
process.env.HF_HUB_OFFLINE = '1';
const REAL = 'timm/resnet18.a1_in1k';
const cached = await openModelSource(REAL)
  .then((source) => source.path('model.safetensors'))
  .catch(() => undefined);

const TINY = ['resnet', 'resnet-transformers', 'resnext', 'efficientnet', 'vit', 'vit-timm'].map(
  (name) => `tiny-${name}`,
);
const tiny = (name) => loadClassifier(fixture('models', name));
const reference = (name) => fixture('reference', `${name}.f32`);

function agrees(t, { error, cosine, ratio }) {
  t.log({ error, cosine, ratio });
  t.true(error < 1e-4, `the outputs differ by ${error}`);
  t.true(cosine > 0.999, `the gradient's cosine is ${cosine}`);
  t.true(Math.abs(ratio - 1) < 0.005, `the gradient is ${ratio} times as long`);
}

async function passOf(stage, image) {
  const pass = await stage([image], new Scope());
  const output = await pass.outputs[0].floats();
  const seed = randomFloats(output.length, 1);
  const [gradient] = await pass.pullBack([{ item: 0, tensor: await Tensor.of(seed, [1, seed.length]) }]);
  return { output, seed, shape: gradient.shape, gradient: await gradient.floats() };
}

for (const name of TINY) {
  for (const lowering of ['float32', 'plain']) {
    test(`${name} equals its Python original in logits, and in its ${lowering} gradient`, async (t) => {
      agrees(t, await compareLogits(await tiny(name), reference(name), lowering));
    });
  }

  test(`${name}: the float32 stage gives the logits, and the int8 one points the same way`, async (t) => {
    const [classifier, [image]] = [await tiny(name), await readImages()];
    const exact = await passOf(await classifier.stage('float32'), image);
    const rounded = await passOf(await classifier.stage('int8'), image);
    t.true(relativeError(exact.output, (await classifier.logits([image]))[0]) < 1e-5);
    t.deepEqual(exact.shape, image.shape);
    t.log(cosine(rounded.output, exact.output), cosine(rounded.gradient, exact.gradient));
    t.true(cosine(rounded.output, exact.output) > 0.98);
    t.true(cosine(rounded.gradient, exact.gradient) > 0.7);
  });
}

test('attention equals that of transformers, and so does its gradient', async (t) => {
  agrees(t, await compareAttention(await tiny('tiny-vit'), reference('tiny-vit-attention')));
});

test("the attention stage gives the logits first, and then each layer's shares", async (t) => {
  const [classifier, [image]] = [await tiny('tiny-vit'), await readImages()];
  t.like(classifier.attention, { grid: 7, layers: 3 });
  const { output } = await passOf(await classifier.attention.stage('float32'), image);
  t.is(output.length, 10 + 3 * 50);
  t.true(relativeError(output.subarray(0, 10), (await classifier.logits([image]))[0]) < 1e-4);
  t.true(Math.abs(output.subarray(60, 110).reduce((a, b) => a + b) - 1) < 1e-5);
});

test('a convolutional classifier takes any side, and a step along its gradient raises the score', async (t) => {
  const classifier = await tiny('tiny-resnet');
  const levels = randomLevels(40 * 40 * 3, 1).map((level) => 64 + level / 2);
  for (const side of [1, 40, 97]) {
    const stage = await classifier.stage('float32', side);
    const { output, seed, gradient } = await passOf(stage, await Tensor.of(levels, [40, 40, 3]));
    t.true(norm(gradient) > 0);
    const stepped = levels.map((level, index) => level + Math.sign(gradient[index]));
    t.true(dot((await passOf(stage, await Tensor.of(stepped, [40, 40, 3]))).output, seed) > dot(output, seed));
  }
  await t.throwsAsync(classifier.stage('int8', 0.5), { name: 'InputError', message: /side/ });
  await t.throwsAsync((await tiny('tiny-vit')).stage('int8', 32), { message: /own side of 56 pixels, not 32/ });
});

test('sides and labels come from the checkpoint, and made-up labels are left out', async (t) => {
  t.like(await tiny('tiny-resnet'), { side: 64, classes: 10, labels: undefined, attention: undefined });
  t.like(await tiny('tiny-resnet-transformers'), { side: 48, labels: undefined });
  for (const name of ['tiny-vit', 'tiny-vit-timm']) t.is((await tiny(name)).labels[9], 'toaster');
});

test("a ViT's processor is bilinear where its file is silent, as Google's is", async (t) => {
  const folder = copyOf('tiny-vit');
  editJson(folder, 'preprocessor_config.json', (file) => delete file.resample);
  agrees(t, await compareLogits(await loadClassifier(folder), reference('tiny-vit')));
});

const config = (changes) => (folder) => editJson(folder, 'config.json', (json) => Object.assign(json, changes));
const header = (edit) => (folder) => editWeights(folder, edit);

for (const [title, name, spoil, message] of [
  ['a retriever', 'tiny-clip', () => {}, /transformers' clip is not a supported classifier. Use a ResNet, ResNeXt/],
  ['another architecture', 'tiny-resnet', config({ architecture: 'resnet50d' }), /timm's resnet50d is not a supp/],
  ['altered layers', 'tiny-resnet', config({ model_args: { act_layer: 'gelu' } }), /with its own "act_layer"/],
  ['other pooling', 'tiny-resnet', config({ model_args: {}, global_pool: 'max' }), /with its own "global_pool"/],
  ['another activation', 'tiny-vit', config({ hidden_act: 'relu' }), /unusable "hidden_act"/],
  ['heads that do not fit', 'tiny-vit', config({ num_attention_heads: 5 }), /does not fit config.json/],
  ['no config', 'tiny-resnet', (folder) => rmSync(join(folder, 'config.json')), /no config.json is not a supported/],
  ['no head', 'tiny-resnet', header((tensors) => delete tensors['fc.weight']), /the weights lack fc.weight/],
  [
    'a misshapen kernel',
    'tiny-resnet',
    header((tensors) => tensors['conv1.weight'].shape.reverse()),
    /conv1.weight has the shape/,
  ],
]) {
  test(`a checkpoint with ${title} is refused in one line`, async (t) => {
    const folder = copyOf(name);
    spoil(folder);
    const error = await t.throwsAsync(loadClassifier(folder), { name: 'InputError', message });
    t.false(error.message.includes('\n'));
  });
}

test('a disposed classifier says so', async (t) => {
  const classifier = await tiny('tiny-resnet');
  await classifier.stage('int8');
  classifier[Symbol.dispose]();
  await t.throwsAsync(classifier.stage('int8'), { message: /disposed/ });
  await t.throwsAsync(classifier.logits([]), { message: /disposed/ });
});

testWith(cached, REAL)('ResNet-18, by its short name, equals timm', async (t) => {
  const classifier = await loadClassifier('resnet18');
  t.like(classifier, { name: REAL, side: 224, classes: 1000 });
  agrees(t, await compareLogits(classifier, reference('resnet18.a1_in1k')));
});
