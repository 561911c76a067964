import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { Draws } from '../../dist/base/draws.js';
import { Scope } from '../../dist/base/scope.js';
import { boxesOf } from '../../dist/defenses/planes.js';
import { openDefense } from '../../dist/defenses/registry.js';
import { completeShape, readSac } from '../../dist/defenses/sac/defense.js';
import { readPixels } from '../../dist/image/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { floats, onnxBytes } from '../graph/onnx-files.js';
import { fixture, scratch } from '../helpers/files.js';
import { changes, farthest, json, learned, refuses, tensors } from './learned.js';

const TINY = fixture('models', 'tiny-sac');
const FREE = [1, 3, 0, 0];

const maskOf = (rows) => ({
  height: rows.length,
  width: rows[0].length,
  values: Uint8Array.from(rows.join(''), (mark) => mark === '#'),
});

function folderOf(files) {
  const folder = scratch();
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), bytes);
  return folder;
}

const model = (nodes, shape = FREE) => onnxBytes({ nodes, inputs: { x: { shape } }, outputs: { y: {} } });
/** Marks what is pure red. */
const redness = (to) => ['Conv', ['x', floats([10, -10, -10], [1, 3, 1, 1]), floats([-5])], to];

function withRed(height, width, [left, top, side] = [0, 0, 0]) {
  const levels = new Uint8Array(3 * height * width).fill(128);
  for (let y = top; y < top + side; y++) {
    for (let x = left; x < left + side; x++) levels.set([255, 0, 0], 3 * (y * width + x));
  }
  return Tensor.of(levels, [height, width, 3]);
}

async function open(t, sacWeights) {
  const scope = new Scope();
  const defense = scope.own(await openDefense('sac', { sacWeights }));
  t.teardown(() => scope[Symbol.dispose]());
  const apply = (...all) =>
    defense.apply(
      all.map((pixels) => ({ pixels, draws: new Draws(0) })),
      scope,
    );
  return { defense, scope, apply };
}

const { sides, cases } = json('completion.json');
for (const [name, [given, wanted]] of Object.entries(cases)) {
  test(`shape completion equals a search of every square: ${name}`, async (t) => {
    t.deepEqual(await completeShape(maskOf(given), sides), maskOf(wanted));
  });
}

test('each connected part of a mask gets a box, in the pixels of the image', async (t) => {
  const mask = maskOf(['#.#..#', '#.#..#', '###...', '.....#', '#....#']);
  t.deepEqual(await boxesOf(mask, { height: 10, width: 18 }), [
    [0, 0, 9, 6],
    [15, 0, 3, 4],
    [15, 6, 3, 4],
    [0, 8, 3, 2],
  ]);
});

test("the logits, the score and the blanked image are PyTorch's", async (t) => {
  const [wanted, pixels] = [await tensors('sac.safetensors'), await readPixels(learned('sac-upload.png'))];
  const [, segmenter] = await readSac(TINY);
  t.teardown(() => segmenter[Symbol.dispose]());
  t.true(farthest((await segmenter.segment(pixels)).logits.values, wanted.logits) < 1e-3);
  const [result] = await (await open(t, TINY)).apply(pixels);
  t.true(Math.abs(result.score - wanted.score[0]) < 1e-3);
  t.is(result.boxes.length, 1);
  t.is(farthest(await result.pixels.levels(), await (await readPixels(learned('sac-blanked.png'))).levels()), 0);
});

test("the detector has PyTorch's score and gradient, and the mask is passed straight through", async (t) => {
  const [wanted, pixels] = [await tensors('sac.safetensors'), await readPixels(learned('sac-upload.png'))];
  const { defense, scope, apply } = await open(t, TINY);
  const { detector, through } = await defense.awareness();
  const pass = await detector.stage([await withRed(20, 33), pixels], scope);
  t.true(farthest(await pass.outputs[1].floats(), wanted.score) < 1e-3);
  const [gradient] = await pass.pullBack([{ item: 1, tensor: await Tensor.of(Float32Array.of(1)) }]);
  t.true(farthest(await gradient.floats(), wanted.gradient) < 1e-3 * Math.max(...wanted.gradient));

  const seen = await through(() => new Draws(0))([pixels], scope);
  t.is(farthest(await seen.outputs[0].levels(), await (await apply(pixels))[0].pixels.levels()), 0);
  t.deepEqual(await seen.pullBack([{ item: 0, tensor: gradient }]), [gradient]);
});

test('images of any size go through, and more sizes at once than are kept', async (t) => {
  const { apply } = await open(t, TINY);
  const shapes = [
    [1, 1],
    [3, 900],
    [17, 31],
  ];
  const results = await apply(...(await Promise.all(shapes.map(([high, wide]) => withRed(high, wide)))));
  t.deepEqual(
    results.map(({ pixels }) => pixels.shape.slice(0, 2)),
    shapes,
  );

  const { defense, scope } = await open(t, folderOf({ 'red.onnx': model([redness('y')]) }));
  const many = await Promise.all(Array.from({ length: 8 }, (_, i) => withRed(16, 16 + i)));
  const pass = await (await defense.awareness()).detector.stage(many, scope);
  const [gradient] = await pass.pullBack([{ item: 0, tensor: await Tensor.of(Float32Array.of(1)) }]);
  t.deepEqual(gradient.shape, [16, 16, 3]);

  // A size that was dropped is built again.
  const other = await open(t, folderOf({ 'red.onnx': model([redness('y')]) }));
  const scores = [];
  for (const pixels of [...many, many[0]]) scores.push((await other.apply(pixels))[0].score);
  t.is(scores.at(-1), scores[0]);
});

test('a clean image is untouched, and a large one is blanked at its own size', async (t) => {
  const { apply } = await open(t, folderOf({ 'red.onnx': model([redness('y')]) }));
  const [clean, large] = [await withRed(60, 70), await withRed(200, 1280, [600, 40, 100])];
  const results = await apply(clean, large);
  t.is(results[0].pixels, clean);
  t.true(results[0].score < 0 && results[1].score > 0);
  // Squares that are up to 2 pixels off at half the size are within the first bound.
  t.deepEqual(results[1].boxes, [[596, 36, 108, 108]]);
  const after = await results[1].pixels.levels();
  t.true(changes(await large.levels(), after, 1280, results[1].boxes).boxed);
  t.false(after.includes(255));
});

test('an export with fixed sides, or one that ends in a sigmoid, finds the same patch', async (t) => {
  for (const bytes of [model([redness('y')], [1, 3, 40, 40]), model([redness('z'), ['Sigmoid', ['z'], 'y']])]) {
    const { apply } = await open(t, folderOf({ 'model.onnx': bytes }));
    const [{ boxes }] = await apply(await withRed(80, 80, [10, 20, 50]));
    t.deepEqual(boxes, [[8, 18, 54, 54]]);
  }
});

test('the identity follows the weights, and not their place', async (t) => {
  const copy = scratch();
  copyFileSync(join(TINY, 'segmenter.onnx'), join(copy, 'segmenter.onnx'));
  const identity = async (folder) => (await open(t, folder)).defense.identity;
  t.is(await identity(copy), await identity(TINY));
  t.not(await identity(folderOf({ 'segmenter.onnx': model([redness('y')]) })), await identity(TINY));
});

test('weights that cannot be used are refused with the remedy', async (t) => {
  const one = (bytes) => folderOf({ 'segmenter.onnx': bytes });
  const outside = { ...floats([], [1, 3, 3, 3]), external: { location: '../weights.bin' } };
  for (const [folder, message] of [
    [undefined, /--sac-weights/],
    [join(scratch(), 'absent'), /folder not found/],
    [join(TINY, 'segmenter.onnx'), /this is a file/],
    [folderOf({ 'coco_at.pth': 'PK' }), /no segmenter\.onnx\. Export it/],
    [folderOf({ 'a.onnx': '', 'b.onnx': '' }), /several ONNX files/],
    [one('not a model'), /not a whole ONNX file/],
    [one(model([redness('y')], [1, 1, 0, 0])), /is \[1, 1, any, any\], but must take \[1, 3/],
    [one(model([['Relu', ['x'], 'y']])), /gives \[1, 3, 75, 101\], where \[1, 1, 75, 101\]/],
    [one(model([['Conv', ['x', outside], 'y']])), /outside its folder/],
  ]) {
    await refuses(t, 'sac', folder, message);
  }
});
