import { cpSync, mkdirSync, renameSync, symlinkSync, truncateSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import { readOnnxFile } from '../../dist/attacks/anyattack-decoder.js';
import { Perturbation } from '../../dist/attacks/perturbation.js';
import { DEFAULT_LIMITS, setLimits } from '../../dist/base/limits.js';
import { loadRetriever } from '../../dist/index.js';
import { readSafetensors } from '../../dist/models/safetensors.js';
import { floats, ints, onnxBytes } from '../graph/onnx-files.js';
import { fixture, scratch } from '../helpers/files.js';
import { refuses } from '../image/samples.js';
import { copyOf } from '../models/copies.js';
import { field, importOnnx, npy, placed, safetensors, sumOf } from './binary-files.js';

const ONNX_READERS = [importOnnx, readOnnxFile];
const delta = (changes) => ({ delta: { dtype: 'F32', shape: [3, 1, 1], data_offsets: [0, 12], ...changes } });

for (const [title, bytes, message] of [
  ['a header of 2⁶⁴ bytes', safetensors(delta(), undefined, 2n ** 64n - 1n), /longer than the file/],
  [
    'offsets past the end',
    safetensors(delta({ data_offsets: [2 ** 40, 2 ** 40 + 12] })),
    /ends before the tensor delta/,
  ],
  ['offsets that run backwards', safetensors(delta({ dtype: 'BOOL', data_offsets: [12, 0] })), /does not fit/],
  ['a shape larger than its bytes', safetensors(delta({ dtype: 'I8', shape: [3, 1e5, 1e5] })), /does not fit/],
  ['a negative side', safetensors(delta({ shape: [-3, -1, 1] })), /cannot be read/],
  [
    'a shape that overflows',
    safetensors(delta({ shape: [0, 2 ** 40, 2 ** 40], data_offsets: [0, 0] })),
    /does not fit/,
  ],
  ['a million axes', safetensors(delta({ shape: Array(1e6).fill(-1) })), /cannot be read/],
  [
    'tensors that overlap',
    safetensors({ ...delta(), 'a\x1b[2J\n': delta({ data_offsets: [8, 20] }).delta }),
    /delta and a.* overlap/,
  ],
  ['two names for the same bytes', safetensors({ ...delta(), other: delta().delta }), /delta and other overlap/],
  ['deep nesting', safetensors(`{"__metadata__":${'['.repeat(1e6)}`), /more than 64 deep.*--max-nesting/],
]) {
  test(`safetensors with ${title} is refused, as weights and as a perturbation`, async (t) => {
    const file = placed({ 'a.safetensors': bytes });
    for (const read of [readSafetensors, Perturbation.read]) await refuses(t, read(file), message, file);
  });
}

test('a huge safetensors header is refused unread, though the file is long enough', async (t) => {
  const file = placed({ 'a.safetensors': safetensors(delta(), undefined, 2n ** 32n) });
  truncateSync(file, 2 ** 33);
  await refuses(t, readSafetensors(file), /longer than 16 MiB/, file);
});

test('brackets within text are no nesting, and a name or type may be any word', async (t) => {
  const header = { __metadata__: { note: '\\"[{'.repeat(100) }, constructor: delta({ dtype: 'toString' }).delta };
  const bytes = safetensors(header);
  const tensors = await readSafetensors(placed({ 'a.safetensors': bytes }));
  t.deepEqual(
    [...tensors],
    [['constructor', { dtype: 'toString', shape: [3, 1, 1], offset: bytes.length - 24, length: 12 }]],
  );
});

test("a model's JSON that nests too deeply is refused", async (t) => {
  const folder = copyOf('tiny-siglip');
  placed({ 'config.json': '['.repeat(1e6) }, folder);
  await refuses(t, loadRetriever(folder), /config\.json: its JSON nests more than 64 deep/, folder);
});

test('an NPY header that lies is refused', async (t) => {
  await t.notThrowsAsync(Perturbation.read(placed({ 'a.npy': npy('(3, 1, 1)') })));
  for (const [bytes, message] of [
    [npy('(3, 1, 1)', { claimed: 2 ** 32 - 1 }), /longer than the file/],
    [npy('(3, 1, 1)', { padding: 1e6 }), /longer than 10000 bytes/],
    [npy('(3, 100000, 100000)'), /does not fit/],
    [npy(`(3, 1${'0'.repeat(400)}, 0)`), /does not fit/],
    [npy(`(3,${'1,'.repeat(100)})`), /does not fit/],
    [npy('(-3, -1, 1)'), /cannot be read/],
    [npy(`${'('.repeat(4000)}3${')'.repeat(4000)}`), /cannot be read/],
  ]) {
    const file = placed({ 'a.npy': bytes });
    await refuses(t, Perturbation.read(file), message, file);
  }
});

const apart = (count, offset = 0, location = 'data') => ({ ...floats([], [count]), external: { location, offset } });

function nested(depth) {
  const leaf = { nodes: [], outputs: { y: {} } };
  return depth === 1 ? leaf : { ...leaf, nodes: [['If', ['x'], 'y', { then_branch: nested(depth - 1) }]] };
}

for (const [title, bytes, message] of [
  ['a field longer than the file', Buffer.from('3affffffffffffff3f00', 'hex'), /ends before its content/],
  ['a field of negative length', Buffer.from('3affffffffffffffffff0100', 'hex'), /ends before its content/],
  ['millions of fields', Buffer.alloc(1e7, '0800', 'hex'), /over 131072 fields/],
  ['a shape larger than its bytes', sumOf(floats([1], [1e5, 1e5])), /does not fit its shape/],
  ['a shape larger than its list', sumOf({ ...ints([1], [1e5, 1e5]), listed: true }), /does not fit its shape/],
  ['a negative side', sumOf(floats([1], [-1, -1])), /negative or overflows/],
  ['a shape that overflows', sumOf(floats([], [0, 2 ** 40, 2 ** 40])), /negative or overflows/],
  ['an input that overflows', onnxBytes({ ...nested(1), inputs: { x: { shape: [2 ** 40, 2 ** 40] } } }), /overflows/],
  ['external data past the end', sumOf(apart(100, 2 ** 40)), /cut short|ends before/],
  ['a negative offset', sumOf(apart(100, -4)), /not a count of bytes/],
  ['external data that overlaps', sumOf(apart(100), apart(100, 396)), /overlap at byte 396/],
  ['the same data a thousand times', sumOf(...Array(1000).fill(apart(1000))), /overlap many times/],
  ['deep nesting', onnxBytes(nested(65)), /more than 64 deep.*--max-nesting/],
  ['external data above its folder', sumOf(apart(1, 0, '../data')), /outside its folder/],
]) {
  test(`ONNX with ${title} is refused by both readers`, async (t) => {
    const file = placed({ 'model.onnx': bytes, data: Buffer.alloc(4000) });
    for (const read of ONNX_READERS) await refuses(t, read(file), message, dirname(file), read.name);
  });
}

test.serial('tied weights are read, and so are deep graphs once the limit is raised', async (t) => {
  t.teardown(() => setLimits(DEFAULT_LIMITS));
  setLimits({ maxNesting: 65 });
  for (const bytes of [sumOf(apart(100), apart(100), apart(100, 400)), onnxBytes(nested(65))]) {
    for (const read of ONNX_READERS)
      await t.notThrowsAsync(read(placed({ 'model.onnx': bytes, data: Buffer.alloc(800) })));
  }
});

test('a decoder cannot point outside its folder from a sparse tensor, a list or a function', async (t) => {
  const tensor = Buffer.concat([field(13, field(1, 'location'), field(2, '../data')), Buffer.from('7001', 'hex')]);
  for (const hidden of [
    field(7, field(15, field(1, tensor))),
    field(7, field(1, field(5, field(10, tensor)))),
    field(7, field(1, field(5, field(11, field(5, tensor))))),
    field(25, field(7, field(5, field(5, tensor)))),
  ]) {
    const file = placed({ 'model.onnx': Buffer.concat([hidden, sumOf()]) });
    await refuses(t, readOnnxFile(file), /outside its folder/, file);
  }
});

test('a link may lead within the folder, and not out of it', async (t) => {
  const secret = placed({ data: Buffer.alloc(400) });
  for (const [location, link, target, allowed] of [
    ['data', 'data', 'own/data', true],
    ['data', 'data', secret, false],
    ['sub/data', 'sub', dirname(secret), false],
    ['data', 'data', '../model-2/data', false],
  ]) {
    const weights = { 'model/own/data': Buffer.alloc(400), 'model-2/data': Buffer.alloc(400) };
    const file = placed({ 'model/model.onnx': sumOf(apart(100, 0, location)), ...weights });
    symlinkSync(target, join(dirname(file), link));
    for (const read of ONNX_READERS) {
      if (allowed) await t.notThrowsAsync(read(file));
      else await refuses(t, read(file), /a link that leads outside its folder/, file, target);
    }
  }
});

test("the hub cache's links to its blobs are followed, but only from within the cache", async (t) => {
  const [cache, hash] = [scratch(), (digit) => digit.repeat(64)];
  const [snapshot, blobs] = [`snapshots/${'c'.repeat(40)}`, 'blobs'].map((part) => join(cache, 'models--a--b', part));
  cpSync(fixture('models', 'tiny-siglip'), snapshot, {
    recursive: true,
    filter: (path) => !path.endsWith('.safetensors'),
  });
  cpSync(fixture('exports', 'siglip-dynamo-18'), snapshot, { recursive: true });
  const move = (from, to) => {
    mkdirSync(dirname(to), { recursive: true });
    renameSync(from, to);
    symlinkSync(to, from);
  };
  const load = async (folder) => (await loadRetriever(folder)).dispose();
  move(join(snapshot, 'model.onnx'), join(blobs, hash('a')));
  move(join(snapshot, 'model.onnx.data'), join(blobs, hash('b')));
  await t.notThrowsAsync(load(snapshot));
  // Newer caches keep one copy of a blob for all their models.
  move(join(blobs, hash('b')), join(cache, 'blobs', 'dd', hash('d')));
  await t.notThrowsAsync(load(snapshot));

  const stranger = placed({ 'model.onnx': sumOf(apart(100)) });
  symlinkSync(join(blobs, hash('b')), join(dirname(stranger), 'data'));
  await refuses(t, importOnnx(stranger), /a link that leads outside/, stranger);
  move(join(cache, 'blobs', 'dd', hash('d')), join(scratch(), 'elsewhere'));
  await refuses(t, load(snapshot), /a link that leads outside/, snapshot);
});
