import test from 'ava';
import { brownPatch, randomViews } from '../../dist/attacks/patches/brown.js';
import { plainPatch } from '../../dist/attacks/patches/canvas.js';
import { patchImages } from '../../dist/attacks/patches/craft.js';
import { repeated } from '../../dist/attacks/patches/expectation.js';
import {
  awayFromClass,
  findClass,
  raiseClass,
  towardClass,
  towardEmbedding,
} from '../../dist/attacks/patches/losses.js';
import { effectOf, predictions, trialsOf } from '../../dist/attacks/patches/measure.js';
import { patchRecipe } from '../../dist/attacks/patches/options.js';
import { mostAttended, withAttention } from '../../dist/attacks/patches/patchfool.js';
import { Draws } from '../../dist/base/draws.js';
import { Scope } from '../../dist/base/scope.js';
import { chain } from '../../dist/graph/stage.js';
import { InputError } from '../../dist/index.js';
import { Tensor } from '../../dist/native/tensor.js';
import { assertClose, dot, mean } from '../helpers/algebra.js';

function randoms(length, least, most, ...seed) {
  const draws = new Draws(...seed);
  return Float32Array.from({ length }, () => draws.between(least, most));
}

/** Logit c is `gain` times the mean of channel `channels[c]`, so the best patch for a class is known. */
function colourClassifier(channels = [0, 1, 2], gain = 1) {
  const sides = [];
  async function logitsOf(image) {
    const levels = await image.levels();
    const sums = [0, 0, 0];
    for (let index = 0; index < levels.length; index++) sums[index % 3] += levels[index];
    return Float32Array.from(channels, (channel) => (gain * 3 * sums[channel]) / levels.length);
  }
  const stage = async (inputs, scope) => ({
    outputs: await Promise.all(inputs.map(async (image) => scope.own(await Tensor.of(await logitsOf(image))))),
    pullBack: (gradients) =>
      Promise.all(
        gradients.map(async ({ item, tensor }) => {
          const { shape } = inputs[item];
          const slopes = [0, 0, 0];
          for (const [label, slope] of (await tensor.floats()).entries()) {
            slopes[channels[label]] += (gain * slope) / (shape[0] * shape[1]);
          }
          const gradient = new Float32Array(3 * shape[0] * shape[1]);
          for (let index = 0; index < gradient.length; index++) gradient[index] = slopes[index % 3];
          return scope.own(await Tensor.of(gradient, shape));
        }),
      ),
  });
  return {
    name: 'colours',
    side: 224,
    classes: channels.length,
    sides,
    logits: (images) => Promise.all(images.map(logitsOf)),
    stage: async (_, side) => sides.push(side) && stage,
  };
}

/** Each is a little greener than grey. */
const PHOTOS = await Promise.all(
  [100, 120, 140].map((grey) =>
    Tensor.of(
      new Uint8Array(3 * 224 * 224).map((_, index) => grey + (index % 3 === 1 ? 5 : 0)),
      [224, 224, 3],
    ),
  ),
);

const channelMeans = ({ data, mask }) =>
  [0, 1, 2].map((channel) =>
    mean([...data.filter((_, index) => index % 3 === channel && mask[Math.floor(index / 3)])]),
  );

test('the pull-back through turned, scaled and printed views is their adjoint', async (t) => {
  const scope = new Scope();
  const recipe = patchRecipe({ size: 20, resolution: 12, print: 1, turn: 45, window: 48 });
  const mask = await Tensor.of(plainPatch(12, 'round').mask, [12, 12]);
  const asFloats = async (inputs) => ({
    outputs: await Promise.all(
      inputs.map(async (each) => Tensor.of(Float32Array.from(await each.levels()), each.shape)),
    ),
    pullBack: async (gradients) => gradients.map(({ tensor }) => tensor),
  });
  const pass = async (levels) =>
    repeated(chain([randomViews(PHOTOS, mask, recipe, new Draws(1)), asFloats]), 3)(
      [await Tensor.of(levels, [12, 12, 3])],
      scope,
    );
  const [low, high] = [randoms(432, 30, 130, 'low'), randoms(432, 120, 220, 'high')];
  const [before, after] = [await pass(low), await pass(high)];
  const outputGradient = randoms(3 * 48 * 48 * 3, -0.5, 1, 'seed');
  const [gradient] = await before.pullBack([
    { item: 0, tensor: await Tensor.of(outputGradient, before.outputs[0].shape) },
  ]);
  const slopes = await gradient.floats();
  const moved =
    dot(outputGradient, await after.outputs[0].floats()) - dot(outputGradient, await before.outputs[0].floats());
  assertClose(t, moved / (dot(slopes, high) - dot(slopes, low)), 1, 2e-3);
});

const LAYOUT = { grid: 2, layers: 3 };
const SQUARE = { x: 112, y: 56, width: 84, height: 84, angle: 0 };

for (const [name, objective] of Object.entries({
  towardClass: towardClass(2),
  raiseClass: raiseClass(2),
  awayFromClass: awayFromClass(2),
  towardEmbedding: towardEmbedding(randoms(19, -1, 1, 'text')),
  withAttention: withAttention(awayFromClass(2), LAYOUT, SQUARE, 5),
})) {
  test(`the gradient of ${name} is that of its loss`, async (t) => {
    const output = randoms(19, -2, 2, name);
    const lossAt = async (index, by) => (await objective(output.with(index, output[index] + by))).loss;
    const slopes = [...output.keys()].map(
      async (index) => ((await lossAt(index, 0.01)) - (await lossAt(index, -0.01))) / 0.02,
    );
    assertClose(t, (await objective(output)).gradient, await Promise.all(slopes), 1e-3);
  });
}

test('a classifier that is sure still gives its label a slope', async (t) => {
  const { gradient } = await awayFromClass(0)(Float32Array.of(50, 0));
  t.true(gradient[0] > 0 && gradient[0] === -gradient[1]);
});

test("the attention term weighs the square's tokens in every layer, by the share that it hides", async (t) => {
  const { gradient } = await withAttention(awayFromClass(0), LAYOUT, SQUARE, 2)(new Float32Array(19));
  const slope = (-2 * 42 * 84) / 112 ** 2;
  assertClose(
    t,
    gradient.subarray(4),
    [0, 1, 2].flatMap(() => [0, slope, slope, 0, 0]),
  );
});

test('PatchFool takes the tokens most attended in the 5th of 12 layers, and stays on the photo', (t) => {
  const layout = { grid: 14, layers: 12 };
  const outputWith = (row, column) => {
    const output = new Float32Array(10 + 12 * 197);
    for (let layer = 0; layer < 12; layer++) output.set(layer === 4 ? [9, 0] : [9, 9], 10 + 197 * layer);
    return output.with(10 + 4 * 197 + 1 + 14 * row + column, 1);
  };
  t.like(mostAttended(outputWith(3, 9), layout, 16), { x: 9 * 16 + 8, y: 3 * 16 + 8, width: 16 });
  t.like(mostAttended(outputWith(13, 13), layout, 50), { x: 224 - 25, y: 224 - 25, width: 50 });
});

for (const optimizer of ['sign', 'adam', 'sgd']) {
  test(`${optimizer} finds the best patch there is, which wins where noise does not`, async (t) => {
    const classifier = colourClassifier();
    const recipe = patchRecipe({ optimizer, rate: 60, steps: 12, batch: 2, mask: 'round', resolution: 10, window: 96 });
    const patch = await brownPatch([classifier], PHOTOS, 2, recipe);
    assertClose(t, channelMeans(patch), [0, 0, 255], 3);
    t.deepEqual(classifier.sides, [96]);
    t.like(effectOf(classifier, await predictions(classifier, trialsOf(patch, PHOTOS, recipe)), 2), {
      onTarget: { patched: 3, random: 0, clean: 0 },
      changed: { patched: 3, random: 0, clean: 0 },
    });
  });
}

test('each model of an ensemble has the same weight, whatever the size of its gradient', async (t) => {
  const models = [colourClassifier([0, 2], 1e6), colourClassifier([1, 2])];
  const recipe = patchRecipe({ optimizer: 'sgd', steps: 6, resolution: 4, window: 64, scale: 0, turn: 0 });
  const [red, green, blue] = channelMeans(await brownPatch(models, PHOTOS, 0, recipe));
  t.true(red > 140 && blue < 100);
  assertClose(t, green, red, 2);
});

test('smoothing takes the grain out of a noisy start', async (t) => {
  const roughness = async (smooth) => {
    const recipe = patchRecipe({ smooth, start: 'noise', optimizer: 'sgd', steps: 15, batch: 1, size: 20, window: 32 });
    const { data } = await brownPatch([colourClassifier()], PHOTOS, 0, recipe);
    return mean(Array.from(data.subarray(3), (level, index) => Math.abs(level - data[index])));
  };
  t.true((await roughness(3)) < (await roughness(0)) / 2);
});

test('a gradient of zero stops the crafting, and says so', async (t) => {
  const blind = colourClassifier([0, 0]);
  const expected = { instanceOf: InputError, message: /the gradient was zero/ };
  await t.throwsAsync(brownPatch([blind], PHOTOS, 0, patchRecipe({ window: 64 })), expected);
  const photos = [{ name: 'a', photo: PHOTOS[0] }];
  await t.throwsAsync(patchImages(blind, photos, patchRecipe({ attack: 'pgd' }), new Scope()), expected);
});

test("a PGD patch leaves the photo's class, or reaches the target", async (t) => {
  const scope = new Scope();
  const classifier = colourClassifier();
  const recipe = patchRecipe({ attack: 'pgd', steps: 8, rate: 100 });
  const logitsFor = async (task) => {
    const [{ pixels }] = await patchImages(classifier, [{ name: 'a', photo: PHOTOS[0] }], recipe, scope, task);
    return (await classifier.logits([pixels]))[0];
  };
  const [away, toward] = [await logitsFor({}), await logitsFor({ targetClass: 2 })];
  t.true(away[1] < Math.min(away[0], away[2]));
  t.true(toward[2] > Math.max(toward[0], toward[1]));
});

test('a class is found by its number, its name or a synonym', (t) => {
  const labels = ['tabby, tabby cat', 'crane', 'Tiger Cat', 'crane'];
  const find = (given, ...others) => findClass(given, [{ name: 'm', classes: 4, labels }, ...others]);
  t.deepEqual(
    [1, '3', 'Tabby Cat', 'tiger cat', labels[0]].map((given) => find(given)),
    [1, 3, 0, 2, 0],
  );
  t.is(findClass(undefined, [{ classes: 1000 }]), 859);
  t.throws(() => find('crane'), { message: /several classes.*1 \(crane\), 3 \(crane\)/ });
  t.throws(() => find('cat'), { message: /no class is named "cat".*2 \(Tiger Cat\)/ });
  t.throws(() => find(undefined), { message: /Pass --target-class/ });
  t.throws(() => find(0, { name: 'n', classes: 5 }), { message: /m has 4 classes, and n has 5/ });
  t.throws(() => findClass('cat', [{ name: 'm', classes: 4 }]), { message: /does not name its classes/ });
  for (const given of [4, -1, '1.5', '', null]) t.throws(() => find(given), { message: /from 0 to 3/ });
});
