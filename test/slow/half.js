// The float16 graphs of published models, on the demo's photos, against float32. It prints the figures of docs/results.md.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { readPixels } from '../../dist/image/pixels.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { DEFAULT_RETRIEVER } from '../../dist/models/encoder.js';
import { planFor } from '../../dist/models/preprocessor.js';
import { preprocess } from '../../dist/native/pixels.js';
import { inTrueHalf, usedBy } from '../gpu/device.js';
import { classifierOf, encoderOf } from '../gpu/graphs.js';
import { forwardAndBack, randomItem } from '../graph/running.js';
import { root } from '../helpers/files.js';

const FOLDER = join(root, 'demo', 'photos');
const PHOTOS = readdirSync(FOLDER).sort().slice(0, 4);

for (const [name, load, leastCosine = 0.99] of [
  [DEFAULT_RETRIEVER, encoderOf],
  ['facebook/dinov2-small', encoderOf],
  // Rounding flips some of its ReLUs. PyTorch's gradient, with each layer rounded to float16, has 0.92 on these photos.
  ['resnet50', classifierOf, 0.88],
  ['vit-b16', classifierOf],
]) {
  test(name, async (t) => {
    const { graph, preprocessing } = await load(name);
    const batch = [];
    for (const [seed, photo] of PHOTOS.entries()) {
      const tensor = await readPixels(join(FOLDER, photo));
      const [prepared] = await preprocess([{ tensor, plan: planFor(preprocessing, tensor.shape) }]);
      batch.push({ ...randomItem(graph, seed), x: await prepared.floats() });
    }
    const exact = await forwardAndBack(graph, 'float32', batch);
    const least = (results, part) => Math.min(...results.map((each, item) => cosine(each[part], exact[item][part])));
    let half;
    const { downloaded } = await usedBy(async () => {
      half = await inTrueHalf(graph, batch);
    });
    // Each try of the way back reads one float an image.
    const tries = downloaded / 4 / batch.length - batch[0].x.length - batch[0].seed.length;
    const [output, gradient] = [least(half, 'output'), least(half, 'gradient')];
    t.diagnostic(
      `least cosine: output ${output.toFixed(6)}, gradient ${gradient.toFixed(4)}; loss scales tried: ${tries}`,
    );
    assert.ok(output > 0.9999 && gradient > leastCosine);
  });
}
