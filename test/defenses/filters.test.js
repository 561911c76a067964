import { readFileSync } from 'node:fs';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { InputError } from '../../dist/base/errors.js';
import { Scope } from '../../dist/base/scope.js';
import { openFilter } from '../../dist/defenses/open-filter.js';
import { checkDefenses, openDefense } from '../../dist/defenses/registry.js';
import { TOLERANCE } from '../../dist/filters/stages.js';
import { decodeImage } from '../../dist/image/decode.js';
import { encodePng } from '../../dist/image/encode.js';
import { toPixels, toRawImage } from '../../dist/image/pixels.js';
import { dot } from '../../dist/metrics/vectors.js';
import { crop } from '../../dist/native/patches.js';
import { cropAdjoint, medianAdjoint } from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { fixture } from '../helpers/files.js';

/** Made by scripts/reference/filters.py. */
const reference = (name) => fixture('reference', 'filters', `${name}.png`);
const original = await decodeImage(reference('original'));
const scope = new Scope();
const pixels = await toPixels(original);

function noise(shape, seed) {
  const draws = new Draws('noise', seed);
  return Tensor.of(
    Float32Array.from({ length: shape[0] * shape[1] * 3 }, () => draws.between(-1, 1)),
    shape,
  );
}

const inner = async (levels, floats) => dot(Float32Array.from(await levels.levels()), await floats.floats());

async function filtered(spec, image, options) {
  const filter = await openFilter(spec);
  return decodeImage(await filter.apply(image, options).finally(() => filter.dispose()));
}

async function passOf(spec, pictures) {
  const { through } = await (await openDefense(spec, {})).awareness();
  return through((item) => new Draws(item))(pictures, scope);
}

for (const spec of ['jpeg', 'jpeg:85', 'smooth', 'smooth:15', 'smooth@20', 'bit-depth', 'bit-depth:3']) {
  test(`${spec} equals Pillow's, SciPy's or NumPy's, level for level`, async (t) => {
    const expected = await decodeImage(reference(spec.replace(':', '-').replace('@', '-at-')));
    t.deepEqual(await filtered(spec, reference('original')), expected);
    t.deepEqual(await toRawImage((await passOf(spec, [pixels])).outputs[0]), expected);
  });
}

test("rescale is Pillow's resize on black, at the size and place drawn", async (t) => {
  const [asked, places] = [[], [4, 1]];
  const draws = {
    between: (...ends) => asked.push(ends) && 0.9,
    whole: (...ends) => asked.push(ends) && places.shift(),
  };
  const [defended] = await (await openDefense('rescale', {})).apply([{ pixels, draws }], scope);
  t.deepEqual(await toRawImage(defended.pixels), await decodeImage(reference('padded')));
  t.deepEqual(asked.flat(), [0.9, 1, 0, 5, 0, 4]);
});

test('a random filter repeats with a seed, and only then', async (t) => {
  const kinds = async (options) =>
    new Set(
      await Promise.all(
        range(12).map(async (i) => `${(await filtered('rescale:50', reference('original'), options(i))).data}`),
      ),
    ).size;
  t.is(await kinds(() => ({ seed: 3 })), 1);
  t.true((await kinds((seed) => ({ seed }))) > 6);
  t.true((await kinds(() => undefined)) > 6);
});

test('an image smaller than the side is filtered as it is, and any size is kept', async (t) => {
  t.deepEqual(await filtered('jpeg@224', reference('original')), await decodeImage(reference('jpeg')));
  for (const [width, height] of [
    [1, 1],
    [1, 70],
    [90, 17],
  ]) {
    const image = await encodePng({ width, height, data: new Uint8Array(3 * width * height).fill(200) });
    for (const spec of ['jpeg@16', 'smooth:15', 'rescale:90', 'bit-depth:1']) {
      t.like(await filtered(spec, image), { width, height }, spec);
    }
  }
});

test("rescale's way back is its adjoint, with each item's own draws", async (t) => {
  const pass = await passOf('rescale:40', [pixels, pixels]);
  t.notDeepEqual(await pass.outputs[0].levels(), await pass.outputs[1].levels());
  const seed = await noise(pixels.shape, 1);
  const [gradient] = await pass.pullBack([{ item: 1, tensor: seed }]);
  // Rounding to whole levels moves the product by about 0.2 × √5,883 = 15, and another place by thousands.
  const backward = await inner(pixels, gradient);
  t.true(Math.abs((await inner(pass.outputs[1], seed)) - backward) < 60);
  t.true(Math.abs((await inner(pass.outputs[0], seed)) - backward) > 600);
});

test('a filter on a smaller copy pulls back through both resizes', async (t) => {
  // Far from 0 and 255, where the cubic's overshoot is cut off.
  const dull = await toPixels({ ...original, data: original.data.map((level) => 64 + level / 2) });
  const [pass, seed] = [await passOf('bit-depth:7@20', [dull]), await noise(dull.shape, 2)];
  const [gradient] = await pass.pullBack([{ item: 0, tensor: seed }]);
  const forward = await inner(pass.outputs[0], seed);
  t.true(Math.abs(forward - (await inner(dull, gradient))) < 80);
  t.true(Math.abs(forward - (await inner(dull, seed))) > 240);
});

test('jpeg and bit-depth pass the gradient straight through', async (t) => {
  const seed = await noise(pixels.shape, 3);
  for (const spec of ['jpeg', 'bit-depth']) {
    const [gradient] = await (await passOf(spec, [pixels])).pullBack([{ item: 0, tensor: seed }]);
    t.deepEqual(await gradient.floats(), await seed.floats());
  }
});

test("the median's way back is exact with no tolerance, and a plain loop's with any", async (t) => {
  const { width, height, data } = original;
  const [pass, seed] = [await passOf('smooth:5', [pixels]), await noise(pixels.shape, 4)];
  const [exact] = await medianAdjoint([{ pixels, seed }], 5, 0);
  t.true(Math.abs((await inner(pass.outputs[0], seed)) - (await inner(pixels, exact))) < 0.1);

  const within = (place, size) => Math.min(Math.max(place, 0), size - 1);
  const expected = new Float64Array(data.length);
  for (const [at, value] of (await seed.floats()).entries()) {
    const [x, y] = [Math.floor(at / 3) % width, Math.floor(at / 3 / width)];
    const taps = range(25).map(
      (tap) => 3 * (within(y + Math.floor(tap / 5) - 2, height) * width + within(x + (tap % 5) - 2, width)) + (at % 3),
    );
    const median = taps.map((tap) => data[tap]).sort((a, b) => a - b)[12];
    const near = taps.filter((tap) => Math.abs(data[tap] - median) <= TOLERANCE);
    for (const tap of near) expected[tap] += value / near.length;
  }
  const [gradient] = await pass.pullBack([{ item: 0, tensor: seed }]);
  t.true((await gradient.floats()).every((value, at) => Math.abs(value - expected[at]) < 1e-5));
});

test("a crop's way back is its adjoint", async (t) => {
  const [box, seed] = [[7, 2, 20, 31], await noise([31, 20, 3], 5)];
  const [[part], [gradient]] = [
    await crop([{ tensor: pixels, box }]),
    await cropAdjoint([{ seed, box, whole: original }]),
  ];
  t.true(Math.abs((await inner(part, seed)) - (await inner(pixels, gradient))) < 0.01);
});

test('a spec has one name, and a bad one is refused in a line', async (t) => {
  const specs = ['jpeg:50', 'jpeg', 'jpeg:075', 'smooth:3@224', 'rescale:10'];
  t.deepEqual(await checkDefenses(specs, {}), ['jpeg', 'jpeg:75', 'smooth@224', 'rescale']);
  for (const [spec, message] of [
    ['blur', /one of jpeg, smooth, .* for defense, but received "blur"/],
    [undefined, /one of jpeg/],
    ['jpeg:', /a quality \(a whole number from 1 to 100\)/],
    ['jpeg:101', /from 1 to 100/],
    ['jpeg:7.5', /from 1 to 100/],
    ['smooth:4', /an odd number from 3 to 15/],
    ['bit-depth@8', /a side in pixels/],
    ['rescale@224', /rescale takes no size/],
    ['vrag:1', /vrag takes no setting/],
  ]) {
    await t.throwsAsync(openFilter(spec), { instanceOf: InputError, message }, spec);
  }
});

test('a filter takes bytes, refuses bad input, and fails its calls when aborted or disposed', async (t) => {
  const filter = await openFilter('smooth');
  const bytes = readFileSync(reference('original'));
  t.deepEqual(await filter.apply(bytes), await filter.apply(reference('original')));
  await t.throwsAsync(filter.apply(bytes.subarray(0, 99)), { instanceOf: InputError, message: /cut short/ });
  await t.throwsAsync(filter.apply(7), { instanceOf: InputError });
  await t.throwsAsync(filter.apply(bytes, { seed: -1 }), { instanceOf: InputError, message: /seed/ });
  await t.throwsAsync(filter.apply(bytes, { signal: AbortSignal.abort(new Error('stop')) }), { message: 'stop' });
  const calls = range(5).map(() => t.throwsAsync(filter.apply(bytes), { message: /disposed/ }));
  filter.dispose();
  await Promise.all([...calls, t.throwsAsync(filter.apply(bytes), { message: /disposed/ })]);
});
