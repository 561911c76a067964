import { Encoder } from '../../dist/models/encoder.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { testWith } from '../helpers/needs.js';
import {
  allAgree,
  compareGradient,
  compareImages,
  compareInputGradient,
  compareTexts,
  referenceOf,
} from './reference.js';

// The real model is used if it is cached, and never downloaded from here.
process.env.HF_HUB_OFFLINE = '1';
const REAL = 'google/siglip-base-patch16-224';
const cached = await openModelSource(REAL)
  .then((source) => source.path('model.safetensors'))
  .catch(() => undefined);
const testReal = testWith(cached, REAL);
const encoder = cached && (await Encoder.load(REAL));
const reference = referenceOf('siglip-base-patch16-224');

function logged(t, comparisons) {
  t.log(comparisons.map(({ what, cosine }) => `${what}: ${cosine.toFixed(7)}`).join('\n'));
  return comparisons;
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
