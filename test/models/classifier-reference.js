/** Compares a classifier with what scripts/reference/classifiers.py recorded from timm or transformers. */
import { readFileSync } from 'node:fs';
import { Scope } from '../../dist/base/scope.js';
import { input } from '../../dist/graph/graph.js';
import { readPixels } from '../../dist/image/pixels.js';
import { cosine, norm } from '../../dist/metrics/vectors.js';
import { planFor } from '../../dist/models/preprocessor.js';
import { preprocess } from '../../dist/native/pixels.js';
import { relativeError } from '../graph/numbers.js';
import { forwardAndBack } from '../graph/running.js';
import { fixture } from '../helpers/files.js';

const IMAGES = ['wide.jpg', 'tall.png', 'small.png'];
const STRIDE = 13;

export const readImages = () => Promise.all(IMAGES.map((file) => readPixels(fixture('images', file))));

/** `outputs` has a vector for each image. They are the last values of what `build` gives. */
async function compare({ side, description }, build, outputs, path, lowering) {
  const values = new Float32Array(Uint8Array.from(readFileSync(path)).buffer);
  const [{ length }] = outputs;
  const vector = (index) => values.subarray(index * length, (index + 1) * length);
  const pixels = input([1, 3, side, side]);
  const graph = { inputs: [pixels], outputs: [build(pixels)] };
  const seed = new Float32Array(graph.outputs[0].shape[1]);
  seed.set(vector(IMAGES.length), seed.length - length);

  const [tensor] = await readImages();
  const square = { height: side, width: side };
  const plan = planFor({ ...description.colours, resize: square, crop: square }, tensor.shape);
  const x = await (await preprocess([{ tensor, plan }]))[0].floats();
  const [{ gradient }] = await forwardAndBack(graph, lowering, [{ x, seed }]);
  const actual = gradient.filter((_, index) => index % STRIDE === 0);
  const expected = values.subarray((IMAGES.length + 1) * length);
  return {
    error: Math.max(...outputs.map((output, index) => relativeError(output, vector(index)))),
    cosine: cosine(actual, expected),
    ratio: norm(actual) / norm(expected),
  };
}

/** The logits' largest error as a share of the largest logit, and how the gradients' directions and lengths agree. */
export async function compareLogits(classifier, path, lowering = 'float32') {
  return compare(classifier, classifier.network.logits, await classifier.logits(await readImages()), path, lowering);
}

/** The same for the attention that each token receives. */
export async function compareAttention(classifier, path) {
  const pass = await (await classifier.attention.stage('float32'))(await readImages(), new Scope());
  const outputs = await Promise.all(
    pass.outputs.map(async (each) => (await each.floats()).subarray(classifier.classes)),
  );
  return compare(classifier, classifier.network.attending.outputs, outputs, path, 'float32');
}
