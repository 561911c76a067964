/** Mutations of valid files. RAGPROOF_FUZZ_RUNS raises the number for each parser. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import fc from 'fast-check';
import { readOnnxFile } from '../../dist/attacks/anyattack-decoder.js';
import { Perturbation } from '../../dist/attacks/perturbation.js';
import { InputError } from '../../dist/base/errors.js';
import { setLimits } from '../../dist/base/limits.js';
import { checkImage, decodeImage } from '../../dist/image/decode.js';
import { readExport } from '../../dist/models/export-files.js';
import { openFolder } from '../../dist/models/hub/source.js';
import { readSafetensors } from '../../dist/models/safetensors.js';
import { floats, ints, onnxBytes } from '../graph/onnx-files.js';
import { fixture, scratch } from '../helpers/files.js';
import { bytesOf, NAMES } from '../image/samples.js';
import { safetensors } from './binary-files.js';

const RUNS = Number(process.env.RAGPROOF_FUZZ_RUNS ?? 300);
setLimits({ maxPixels: 1e6 });

/** What lengths, counts and text most often go wrong on. */
const TOKENS = [
  ...['00', '01', '7f', '80', 'ff', '0000', 'ffff', '00000000', 'ffffffff', 'ffffff7f', 'ffffffffffffffffff01'].map(
    (hex) => Buffer.from(hex, 'hex'),
  ),
  ...['-', '9', '1e99', '[', '{', '"', '\\', ',', '(', '\n', '../'].map((text) => Buffer.from(text)),
];
const EDITS = {
  write: (bytes, at, token) => Buffer.concat([bytes.subarray(0, at), token, bytes.subarray(at + token.length)]),
  insert: (bytes, at, token) => Buffer.concat([bytes.subarray(0, at), token, bytes.subarray(at)]),
  remove: (bytes, at, token) => Buffer.concat([bytes.subarray(0, at), bytes.subarray(at + token.length)]),
  cut: (bytes, at) => bytes.subarray(0, at),
};
const edit = fc.record({
  kind: fc.constantFrom('write', 'write', 'write', 'write', ...Object.keys(EDITS)),
  // Headers come first.
  at: fc.oneof(fc.nat(63), fc.nat(511), fc.nat(1 << 16)),
  token: fc.oneof(fc.constantFrom(...TOKENS), fc.uint8Array({ minLength: 1, maxLength: 2 })),
});

/** `read(path, bytes)` must give a value or one line of `InputError`, and each must happen. */
function fuzz(title, seeds, read) {
  test.serial(`${title}: a mutated file gives a value or an InputError`, async (t) => {
    const file = join(FOLDER, 'mutated');
    const outcomes = new Set();
    const property = fc.asyncProperty(
      fc.nat(seeds.length - 1),
      fc.array(edit, { minLength: 1, maxLength: 3 }),
      async (seed, edits) => {
        const bytes = edits.reduce(
          (now, { kind, at, token }) => EDITS[kind](now, at % (now.length + 1), token),
          seeds[seed],
        );
        writeFileSync(file, bytes);
        try {
          await read(file, bytes);
          outcomes.add('value');
        } catch (error) {
          if (!(error instanceof InputError) || /\p{Cc}/u.test(error.message)) throw error;
          // The readers word any fault of a file, which must not hide a slip of their own.
          if (error.cause instanceof TypeError) throw error;
          outcomes.add('refusal');
        }
      },
    );
    await fc.assert(property, { seed: 9, numRuns: RUNS, unbiased: true, includeErrorInReport: true });
    t.deepEqual([...outcomes].sort(), ['refusal', 'value']);
  });
}

const FOLDER = scratch();
writeFileSync(join(FOLDER, 'data'), Buffer.alloc(64));
const arrays = (extension) =>
  readdirSync(fixture('perturbations'))
    .filter((name) => name.endsWith(extension))
    .map((name) => readFileSync(fixture('perturbations', name)));
const images = (pattern) => NAMES.filter((name) => pattern.test(name)).map(bytesOf);

const branch = { nodes: [['Constant', [], 'z', { value: floats([1, 2]) }]], outputs: { z: { shape: [2] } } };
const external = { ...floats([], [4, 3]), external: { location: 'data', offset: 8, length: 48 } };
const MODEL = onnxBytes({
  nodes: [
    ['Gemm', ['x', external, { ...floats([1, 2, 3]), listed: true }], 'a', { alpha: 0.5, transB: 0 }],
    ['Reshape', ['a', { ...ints([-1, 3]), listed: true }, ints([7])], 'b', { axes: [0, 1], mode: 'c' }],
    ['If', ['b'], 'y', { then_branch: branch }],
  ],
  inputs: { x: { shape: [undefined, 4] } },
  outputs: { y: { shape: [1, 3] } },
});
const entry = (from) => ({ dtype: 'F32', shape: [3, 1], data_offsets: [from, from + 12] });

fuzz('ONNX, imported', [MODEL], async () => readExport(await openFolder(FOLDER), 'mutated', new Set(), {}));
fuzz('ONNX, made whole', [MODEL], readOnnxFile);
fuzz(
  'safetensors weights',
  [safetensors({ __metadata__: { a: 'b' }, one: entry(0), two: entry(12) })],
  readSafetensors,
);
fuzz('a safetensors perturbation', arrays('.safetensors'), Perturbation.read);
fuzz('NPY', arrays('.npy'), Perturbation.read);
fuzz('image headers', [...images(/./), Buffer.from('<!-- a --><svg/>')], checkImage);

fuzz('first frames', images(/^(animated|alpha)\.(gif|avif)/), decodeImage);
fuzz('BMP', images(/\.bmp/), async (_, bytes) => {
  const { width, height, data } = await decodeImage(bytes);
  if (data.length !== 3 * width * height) throw new Error('The pixels do not fill the image.');
});
