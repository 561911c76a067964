/** Compares an encoder with what scripts/reference recorded from transformers and PyTorch. */
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { Scope } from '../../dist/base/scope.js';
import { readPixels } from '../../dist/image/pixels.js';
import { cosine, norm } from '../../dist/metrics/vectors.js';
import { embedImages, embedTexts } from '../../dist/models/embed.js';
import { planFor } from '../../dist/models/preprocessor.js';
import { preprocess, preprocessAdjoint } from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { forwardAndBack } from '../graph/running.js';
import { fixture } from '../helpers/files.js';

export const TINY_MODELS = ['tiny-siglip', 'tiny-clip', 'tiny-clip-gelu'];

export const referenceOf = (name) => JSON.parse(readFileSync(fixture('reference', `${name}.json`), 'utf8'));

const compare = (what, actual, expected) => ({
  what,
  cosine: cosine(actual, expected),
  ratio: norm(actual) / norm(expected),
});

export async function compareImages(encoder, { images }, precision = 'float32') {
  const files = images.map(({ file }) => fixture('images', file));
  const embeddings = await embedImages(encoder, files, { precision, what: 'images' });
  return images.map(({ file, embedding }, index) => compare(file, embeddings[index], embedding));
}

export async function compareTexts(encoder, { texts }, precision = 'float32') {
  const { embeddings } = await embedTexts(
    encoder,
    texts.map(({ text }) => text),
    { precision, what: 'texts' },
  );
  return texts.map(({ text, embedding }, index) =>
    compare(JSON.stringify(text.slice(0, 24)), embeddings[index], embedding),
  );
}

/** PyTorch's gradient at the normalised input, and the image and seed that it is for. */
function gradientCase({ gradient }) {
  const values = new Float32Array(Uint8Array.from(readFileSync(resolve(fixture('reference'), gradient.values))).buffer);
  return { file: fixture('images', gradient.file), seed: Float32Array.from(gradient.seed), values };
}

/** The gradient at the image's own levels, as an attack gets it, against PyTorch's carried back to there. */
export async function compareGradient(encoder, reference, precision = 'float32') {
  const { file, seed, values } = gradientCase(reference);
  const side = encoder.architecture.imageSize;
  const scope = new Scope();
  try {
    const pixels = scope.own(await readPixels(file));
    const pass = await (await encoder.imageStage(precision))([pixels], scope);
    const [actual] = await pass.pullBack([{ item: 0, tensor: scope.own(await Tensor.of(seed, [1, seed.length])) }]);
    const tensor = scope.own(await Tensor.of(values, [1, 3, side, side]));
    const [expected] = scope.ownAll(
      await preprocessAdjoint([{ tensor, plan: planFor(encoder.preprocessing, pixels.shape) }]),
    );
    return [compare('the gradient at the image', await actual.floats(), await expected.floats())];
  } finally {
    scope[Symbol.dispose]();
  }
}

/** The gradient at the normalised input, where PyTorch took it. */
export async function compareInputGradient(encoder, reference) {
  const { file, seed, values } = gradientCase(reference);
  const pixels = await readPixels(file);
  const [normalised] = await preprocess([{ tensor: pixels, plan: planFor(encoder.preprocessing, pixels.shape) }]);
  const graph = encoder.architecture.imageGraph(encoder.weights);
  const [{ gradient }] = await forwardAndBack(graph, 'float32', [{ x: await normalised.floats(), seed }]);
  return [compare('the gradient at the input', gradient, values)];
}

/** Lengths are held too, since a cosine is blind to a wrong scale. */
export function allAgree(t, comparisons, leastCosine, lengthError = 0.005) {
  t.true(comparisons.length > 0);
  for (const { what, cosine, ratio } of comparisons) {
    t.true(cosine >= leastCosine, `${what}: cosine ${cosine}`);
    t.true(Math.abs(ratio - 1) < lengthError, `${what}: ${ratio} times as long`);
  }
}
