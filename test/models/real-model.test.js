import test from 'ava';
import { Scope } from '../../dist/base/scope.js';
import { readPixels } from '../../dist/image/pixels.js';
import { embedImages, embedTexts } from '../../dist/models/embed.js';
import { Encoder } from '../../dist/models/encoder.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { largestDifference, signStep } from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { fixture } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import {
  allAgree,
  compareGradient,
  compareImages,
  compareInputGradient,
  compareTexts,
  referenceOf,
} from './reference.js';
import { clock, longestStall } from './stalls.js';

// The real model is used if it is cached, and never downloaded from here.
process.env.HF_HUB_OFFLINE = '1';
const REAL = 'google/siglip-base-patch16-224';
const cached = await openModelSource(REAL)
  .then((source) => source.path('model.safetensors'))
  .catch(() => undefined);
const testReal = testWith(cached, REAL);
const encoder = cached && (await Encoder.load(REAL));
const reference = referenceOf('siglip-base-patch16-224');
const PHOTO = fixture('images', 'wide.jpg');

function logged(t, comparisons) {
  t.log(comparisons.map(({ what, cosine }) => `${what}: ${cosine.toFixed(7)}`).join('\n'));
  return comparisons;
}

async function gradientSteps(precision, steps) {
  const scope = new Scope();
  try {
    const stage = await encoder.imageStage(precision);
    const original = scope.own(await readPixels(PHOTO));
    const [current] = scope.ownAll(await Tensor.copies([original]));
    const tensor = scope.own(await Tensor.of(Float32Array.from(reference.gradient.seed), [1, 768]));
    for (let step = 0; step < steps; step++) {
      const pass = await stage([current], scope);
      const [gradient] = await pass.pullBack([{ item: 0, tensor }]);
      await signStep([{ original, gradient, current, step: 1, epsilon: 8 }]);
    }
    return await largestDifference(original, current);
  } finally {
    scope[Symbol.dispose]();
  }
}

test.serial('the stall meter sees a stall', async (t) => {
  const spin = () => {
    for (const start = clock(); clock() - start < 30; );
  };
  t.true((await longestStall(spin)) >= 30);
});

// These come first, so that they also cover compiling each graph and loading its weights.
for (const precision of ['int8', 'float32']) {
  testReal(`inference and gradient steps in ${precision} never stall the event loop for 20 ms`, async (t) => {
    const texts = reference.texts.slice(0, 2).map(({ text }) => text);
    for (const [what, work] of Object.entries({
      images: () => embedImages(encoder, [PHOTO], { precision, what: 'images' }),
      texts: () => embedTexts(encoder, texts, { precision, what: 'texts' }),
      steps: async () => t.is(await gradientSteps(precision, 2), 2),
    })) {
      const stall = await longestStall(work);
      t.log(`${what}: ${stall.toFixed(1)} ms`);
      t.true(stall <= 20, `${what}: ${stall} ms`);
    }
  });
}

testReal("the real SigLIP's embeddings equal Python's, from the same files and texts", async (t) => {
  allAgree(t, logged(t, await compareImages(encoder, reference)), 0.9999);
  allAgree(t, logged(t, await compareTexts(encoder, reference)), 0.9999);
});

testReal("the real SigLIP's int8 embeddings stay close to Python's, for a photo and ordinary texts", async (t) => {
  const images = logged(t, await compareImages(encoder, reference, 'int8'));
  const texts = logged(t, await compareTexts(encoder, reference, 'int8'));
  allAgree(t, [images[0], texts[0], texts[1]], 0.998, 0.05);
  allAgree(t, [...images, ...texts], 0.995, 0.05);
});

testReal("the real SigLIP's int8 gradient points the way that PyTorch's does", async (t) => {
  allAgree(t, logged(t, await compareGradient(encoder, reference, 'int8')), 0.8, 0.25);
});

testReal("the real SigLIP's gradient equals PyTorch's", async (t) => {
  allAgree(t, logged(t, await compareGradient(encoder, reference)), 0.999);
  allAgree(t, logged(t, await compareInputGradient(encoder, reference)), 0.999);
});
