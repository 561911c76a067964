import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import { AnyAttackDecoder } from '../../dist/attacks/anyattack-decoder.js';
import { input } from '../../dist/graph/graph.js';
import { toOnnx } from '../../dist/graph/onnx/write.js';
import { add, div, expand, reshape, single, slice } from '../../dist/graph/ops.js';
import { readPixels } from '../../dist/image/pixels.js';
import { largestDifference } from '../../dist/native/pixels.js';
import { floats, onnxBytes } from '../graph/onnx-files.js';
import { fixture } from '../helpers/files.js';
import { agrees, refuses, saved, written } from './baseline-files.js';

const DECODER = fixture('models', 'tiny-anyattack.onnx');
const CLIP = fixture('models', 'tiny-clip');
const open = (file, encoder = CLIP) => AnyAttackDecoder.open(file, encoder, {});
const [clean, reference, other] = await Promise.all(
  [saved('clean.png'), fixture('images', 'wide.jpg'), fixture('images', 'small.png')].map(readPixels),
);

/** A copy of the model that has external data, without that data. */
const withoutData = () => written('external.onnx', readFileSync(saved('external.onnx')));

for (const [how, file] of [
  ['in one file', DECODER],
  ['with its weights in a second file', saved('external.onnx')],
  ['from the older exporter, with an open batch axis and weights among its inputs', saved('older-exporter.onnx')],
]) {
  test(`a decoder ${how} gives PyTorch's image`, async (t) => {
    const decoder = await open(file);
    await agrees(t, await decoder.perturb(clean, reference, 8), 'expected-anyattack.png');
    decoder[Symbol.dispose]();
  });
}

test('the change follows the reference, and stays within ε', async (t) => {
  const decoder = await open(DECODER);
  for (const epsilon of [0, 1, 8]) {
    t.is(await largestDifference(await decoder.perturb(clean, other, epsilon), clean), epsilon);
  }
  t.true(
    (await largestDifference(await decoder.perturb(clean, other, 8), await decoder.perturb(clean, reference, 8))) > 4,
  );
});

test('the digest covers the encoder and the external weights, and not the path', async (t) => {
  const moved = withoutData();
  const data = join(dirname(moved), 'external.onnx.data');
  copyFileSync(saved('external.onnx.data'), data);
  const { digest } = await open(saved('external.onnx'));
  t.is((await open(moved)).digest, digest);
  t.not((await open(moved, fixture('models', 'tiny-clip-gelu'))).digest, digest);
  writeFileSync(data, readFileSync(data).fill(0, 0, 4));
  t.not((await open(moved)).digest, digest);
});

test('an encoder of another width is named with both widths', async (t) => {
  await refuses(
    t,
    open(DECODER, fixture('models', 'tiny-siglip')),
    /\[1,40\].* 48 numbers.*--anyattack-encoder/,
    DECODER,
  );
});

test('external weights that are missing, cut short or outside the folder are refused', async (t) => {
  const file = withoutData();
  await refuses(t, open(file), /weights file not found/, 'external.onnx.data');
  writeFileSync(`${file}.data`, readFileSync(saved('external.onnx.data')).subarray(0, 100));
  await refuses(t, open(file), /ends before/, 'external.onnx.data');
  writeFileSync(file, readFileSync(file, 'latin1').replaceAll('external.onnx.data', '../ernal.onnx.data'), 'latin1');
  await refuses(t, open(file), /outside its folder/, file);
});

test("external weights are found in a node's attribute too, and only within the folder", async (t) => {
  const values = floats([1, -1, 1], [1, 3, 1, 1]);
  const model = (value) =>
    written(
      'model.onnx',
      onnxBytes({
        nodes: [['Constant', [], 'noise', { value }]],
        inputs: { embedding: { shape: [1, 40] } },
        outputs: { noise: { shape: [1, 3, 1, 1] } },
      }),
    );
  const apart = model({ ...values, external: { location: './weights.bin', offset: 4 } });
  writeFileSync(join(dirname(apart), 'weights.bin'), Float32Array.of(0, ...values.values));
  const perturbed = async (file) => (await open(file)).perturb(clean, other, 8);
  t.is(await largestDifference(await perturbed(apart), await perturbed(model(values))), 0);
  for (const location of ['..\\weights.bin', 'C:weights.bin', join(dirname(apart), 'weights.bin')]) {
    await refuses(t, open(model({ ...values, external: { location } })), /outside its folder/, 'model.onnx');
  }
});

test('a file that is no decoder gets one line', async (t) => {
  const [x, y, ids] = [input([1, 40]), input([1, 40]), input([1, 40], 'int32')];
  const model = (inputs, output) => written('model.onnx', toOnnx({ inputs, outputs: [output] }).bytes);
  const image = expand(reshape(slice(x, 1, 0, 3), [1, 3, 1, 1]), [1, 3, 2, 2]);
  for (const [file, message] of [
    [saved('none.onnx'), /decoder not found/],
    [saved('delta.pth'), /PyTorch checkpoint/],
    [written('words.onnx', 'some words'), /not a whole ONNX file/],
    [written('empty.onnx', ''), /is empty/],
    [written('pointer.onnx', 'version https://git-lfs.github.com/spec/v1\n'), /Git LFS pointer/],
    [written('cut.onnx', readFileSync(DECODER).subarray(0, 9000)), /not a whole ONNX file/],
    [saved('no-picture.onnx'), /\[1,2\], which is not an image/],
    [model([x, y], add(x, y)), /2 inputs/],
    [model([ids], ids), /float32/],
    [model([x], single('Unheard', [x], x.shape)), /cannot run the decoder .*Unheard/],
    [model([x], div(image, 0)), /not finite/],
  ]) {
    await refuses(t, open(file), message, file);
  }
});
