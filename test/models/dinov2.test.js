import { readFileSync } from 'node:fs';
import test from 'ava';
import { Scope } from '../../dist/base/scope.js';
import { readPixels } from '../../dist/image/pixels.js';
import { cosine, norm } from '../../dist/metrics/vectors.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { planFor } from '../../dist/models/preprocessor.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { preprocess } from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { evaluate, forwardAndBack } from '../graph/running.js';
import { fixture } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { allAgree } from './reference.js';

/** As in scripts/reference/dinov2.py. */
const IMAGES = ['wide.jpg', 'tall.png', 'small.png'];
const STRIDE = 13;

// The real model is used if it is cached, and never downloaded from here.
process.env.HF_HUB_OFFLINE = '1';
const REAL = 'facebook/dinov2-small';
const cached = await openModelSource(REAL)
  .then((source) => source.path('model.safetensors'))
  .catch(() => undefined);

const thinned = (values) => values.filter((_, index) => index % STRIDE === 0);
const compare = (what, actual, expected) => ({
  what,
  cosine: cosine(actual, expected),
  ratio: norm(actual) / norm(expected),
});

async function equalsTransformers(t, encoder, name, layers) {
  let rest = new Float32Array(Uint8Array.from(readFileSync(fixture('reference', `${name}.f32`))).buffer);
  const take = (length) => {
    const values = rest.subarray(0, length);
    rest = rest.subarray(length);
    return values;
  };
  const against = (what, actual) => {
    const comparison = compare(what, actual, take(actual.length));
    t.log(`${what}: ${comparison.cosine}`);
    return comparison;
  };
  const images = await Promise.all(IMAGES.map((file) => readPixels(fixture('images', file))));
  const embeddings = await encoder.embedPixels(images, 'float32');
  allAgree(
    t,
    embeddings.map((embedding, index) => against(IMAGES[index], embedding)),
    0.9999,
  );

  const seed = take(encoder.model.width);
  const side = encoder.preprocessing.crop.height;
  const [normalised] = await preprocess([{ tensor: images[0], plan: planFor(encoder.preprocessing, images[0].shape) }]);
  const x = await normalised.floats();
  const [{ gradient }] = await forwardAndBack(encoder.model.imageGraph(side), 'float32', [{ x, seed }]);
  allAgree(t, [against('the gradient', thinned(gradient))], 0.999);

  const { inputs, outputs } = encoder.model.tokenGraph(side, side, layers);
  for (const [index, output] of outputs.entries()) {
    const [tokens] = await evaluate({ inputs, outputs: [output] }, 'float32', [[x]]);
    allAgree(t, [against(`layer ${layers[index]}`, thinned(tokens))], 0.9999);
  }
  t.is(rest.length, 0);
}

for (const name of ['tiny-dinov2', 'tiny-dinov2-swiglu']) {
  test(`${name} equals transformers in embedding, gradient and inner tokens`, async (t) => {
    await equalsTransformers(t, await loadSurrogate(fixture('models', name)), name, [1, 2]);
  });
}

test('an oblong image has the tokens that transformers gives it', async (t) => {
  const { model } = await loadSurrogate(fixture('models', 'tiny-dinov2'));
  const x = new Float32Array(3 * 21 * 42).map((_, i) => Math.sin(i));
  const [tokens] = await evaluate(model.tokenGraph(21, 42, [2]), 'float32', [[x]]);
  const expected = Uint8Array.from(readFileSync(fixture('reference', 'tiny-dinov2-oblong.f32')));
  allAgree(t, [compare('tokens', tokens, new Float32Array(expected.buffer))], 0.99999);
});

test('the int8 stage points the way that float32 does', async (t) => {
  const encoder = await loadSurrogate(fixture('models', 'tiny-dinov2'));
  const pixels = await readPixels(fixture('images', 'small.png'));
  const tensor = await Tensor.of(
    new Float32Array(32).map((_, i) => Math.sin(i)),
    [1, 32],
  );
  const gradients = [];
  for (const precision of ['int8', 'float32']) {
    const pass = await (await encoder.imageStage(precision))([pixels], new Scope());
    gradients.push(await (await pass.pullBack([{ item: 0, tensor }]))[0].floats());
  }
  t.true(cosine(...gradients) > 0.9);
});

test('a layer that the model lacks is refused', async (t) => {
  const { model } = await loadSurrogate(fixture('models', 'tiny-dinov2'));
  for (const layers of [[], [0], [4]]) t.throws(() => model.tokenGraph(35, 35, layers), { message: /from 1 to 3/ });
});

testWith(cached, REAL)('DINOv2-small equals transformers', async (t) => {
  await equalsTransformers(t, await loadSurrogate(REAL), 'dinov2-small', [6, 9]);
});
