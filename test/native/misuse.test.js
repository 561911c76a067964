import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import fc from 'fast-check';
import { toOnnx } from '../../dist/graph/onnx/write.js';
import { add } from '../../dist/graph/ops.js';
import { addon, DATA_TYPES } from '../../dist/native/addon.js';
import { signStep } from '../../dist/native/pixels.js';
import { Session } from '../../dist/native/session.js';
import { Tensor } from '../../dist/native/tensor.js';
import { VectorIndex } from '../../dist/native/vector-index.js';
import { graphOf, weight } from '../graph/running.js';
import { scratch } from '../helpers/files.js';

const native = addon();
const MODEL = toOnnx(graphOf([2, 2], (x) => add(x, x))).bytes;
const floats = (...shape) => Tensor.of(new Float32Array(shape.reduce((a, b) => a * b)).fill(1), shape);
const levels = (...shape) => Tensor.of(new Uint8Array(shape.reduce((a, b) => a * b)), shape);

// This loads ONNX Runtime, which the addon's own createSession needs.
(await Session.create(MODEL, []))[Symbol.dispose]();

function fileOf(bytes) {
  const file = join(scratch(), 'part');
  writeFileSync(file, bytes);
  return file;
}

/** Three indexes mapped from one file: bare, linked in memory, and with its graph mapped too. */
async function mappedIndexes() {
  const source = [fileOf(Float32Array.from({ length: 400 }, (_, place) => Math.sin(place + 1))), 200, 2];
  const [bare, linked, walked] = [0, 1, 2].map(() => native.mapVectors(...source));
  await native.linkRows(linked, 200, 4, 8);
  const parts = [await native.saveGraph(linked), await native.saveCodes(linked, 0, 200)];
  const files = await Promise.all(parts.map(async (part) => fileOf(await new Tensor(part).levels())));
  await native.mapGraph(walked, ...files);
  return { source, bare, linked, walked, files };
}

/** Sound arguments for each function of the addon that takes any. `handles` lists the handles among them. */
async function soundCalls() {
  const tensors = [
    await floats(2, 2),
    await levels(2, 2, 3),
    await floats(2, 2, 3),
    await floats(1, 3, 2, 2),
    await Tensor.of(MODEL),
    await levels(2, 2),
    await floats(2, 2, 2, 3),
    await floats(2, 2, 2, 3),
    await levels(2, 2, 3),
  ];
  const [matrix, pixels, gradient, seed, model, mask, moments, change, current] = tensors.map(
    (tensor) => tensor.handle,
  );
  const session = await native.createSession(model, []);
  const index = native.createIndex(2, 0);
  await native.addVectors(index, matrix);
  await native.buildGraph(index);
  const graph = await native.saveGraph(index);
  const { source, bare, linked, walked, files } = await mappedIndexes();
  const gpu = native.emulateGpu(1e6, 1e9);
  const [uploaded, gpuSession] = [
    await native.upload(gpu, matrix),
    await native.createGpuSession(gpu, model, [], false),
  ];
  const axis = { source: 2, resized: 2, start: 0, size: 2 };
  const plan = { filter: 3, rows: axis, columns: axis, rescale: 1, mean: [0, 0, 0], deviation: [1, 1, 1] };
  const window = { top: 0, left: 0, height: 1, width: 1 };
  const placement = { x: 1, y: 1, width: 2, height: 2, angle: 0 };
  const look = { colours: [1, 0, 0, 0, 1, 0, 0, 0, 1], offset: [0, 0, 0], blur: 0, noise: 0, seed: 0 };
  const patch = { levels: gradient, mask, placement, look };
  const rule = { optimizer: 1, rate: 1, momentum: 0.5, smooth: 1, taken: 0 };
  const sides = { width: 2, height: 2 };
  const fitting = { source: sides, whole: sides, box: [0, 0, 1, 1], filter: 2 };
  const calls = {
    setThreads: [native.threads()],
    useIsa: [native.isa()],
    allocate: [DATA_TYPES.float32, [2, 2]],
    shape: [matrix],
    write: [pixels, 0, new Uint8Array(4)],
    read: [pixels, 0, new Uint8Array(4)],
    clone: [[matrix]],
    stack: [[matrix]],
    row: [matrix, 1],
    preprocess: [[{ tensor: pixels, plan }]],
    preprocessAdjoint: [[{ tensor: seed, plan }]],
    signStep: [[{ original: pixels, gradient, current: pixels, step: 1, epsilon: 8 }]],
    accumulate: [[{ sum: gradient, term: gradient, keep: 0, unit: false }]],
    overlay: [[{ tensor: pixels, pattern: gradient, window }], 1, 8],
    overlayAdjoint: [[{ tensor: gradient, pattern: gradient, window }]],
    addNoise: [pixels, 8, 1],
    largestDifference: [pixels, pixels],
    rmsDifference: [pixels, pixels],
    startChange: [pixels, pixels, 1, 1],
    realStep: [[{ original: pixels, gradient, change, current, step: 1, epsilon: 8, inertia: 0.25 }]],
    sizedChange: [pixels, gradient, 1, 8, current],
    drawSquare: [[{ original: pixels, current, box: [0, 0, 1, 1], epsilon: 8, seed: 1, striped: false }]],
    paste: [[{ photo: pixels, ...patch }]],
    pasteAdjoint: [[{ photo: gradient, ...patch }]],
    cover: [[{ photo: pixels, ...patch }], 2, 2],
    crop: [[{ tensor: pixels, box: [0, 0, 1, 1] }]],
    patchStep: [[{ levels: gradient, mask, gradient, moments, rule }]],
    reduceDepth: [[pixels], 4],
    median: [[pixels], 3],
    medianAdjoint: [[{ pixels, seed: gradient }], 3, 0],
    fit: [[{ tensor: pixels, ...fitting }]],
    fitAdjoint: [[{ tensor: gradient, ...fitting }]],
    cropAdjoint: [[{ seed: gradient, box: [0, 0, 2, 2], whole: sides }]],
    loadRuntime: ['already loaded'],
    loadWeights: [
      [{ shape: [2, 2], runs: [{ ...weight([2, 2], 1).stored.runs[0], encoding: 0 }], packing: 1, transposed: false }],
    ],
    packMatrices: [[matrix], 1],
    createSession: [model, []],
    run: [session, [[matrix]]],
    createIndex: [2, 0],
    loadGraph: [index, graph],
    addVectors: [index, matrix],
    buildGraph: [index],
    saveGraph: [index],
    search: [index, matrix, 1, 0],
    vectorsAt: [index, [0]],
    nearestRows: [matrix, matrix, 1, 0],
    sortRows: [matrix],
    mapVectors: source,
    linkRows: [linked, 200, 4, 8],
    saveCodes: [linked, 0, 200],
    mapGraph: [bare, ...files],
    measureRecalls: [walked, [0], 1, [4], 0.9],
    loadLibrary: [process.platform === 'darwin' ? 'libc.dylib' : 'libm.so.6'],
    emulateGpu: [1, 1],
    gpuName: [gpu],
    gpuMemory: [gpu],
    gpuUsage: [gpu],
    upload: [gpu, matrix],
    download: [uploaded],
    createGpuSession: [gpu, model, [], false],
    runOnGpu: [gpuSession, [uploaded], [{ type: DATA_TYPES.float32, shape: [2, 2] }]],
    searchOn: [index, gpu],
  };
  return {
    calls,
    handles: [
      matrix,
      pixels,
      gradient,
      seed,
      model,
      session,
      index,
      graph,
      mask,
      moments,
      bare,
      linked,
      walked,
      gpu,
      uploaded,
      gpuSession,
    ],
  };
}

const { calls, handles } = await soundCalls();
const call = async (name, values) => native[name](...values);

function kindOf(value) {
  if (handles.includes(value)) return 'handle';
  if (Array.isArray(value)) return 'array';
  if (value instanceof Uint8Array) return 'bytes';
  return value === null || (typeof value === 'number' && !Number.isFinite(value)) ? 'nothing' : typeof value;
}

/** Each value within `whole`, at any depth, with a way to get a copy of `whole` that has another in its place. */
function placesIn(whole) {
  if (!['array', 'object'].includes(kindOf(whole))) return [];
  return Object.entries(whole).flatMap(([key, value]) => {
    const put = (other) => (Array.isArray(whole) ? whole.with(Number(key), other) : { ...whole, [key]: other });
    const inner = placesIn(value).map((place) => ({
      ...place,
      path: `${key}.${place.path}`,
      put: (other) => put(place.put(other)),
    }));
    return [{ path: key, value, put }, ...inner];
  });
}

const PLACES = Object.entries(calls).flatMap(([name, values]) => placesIn(values).map((place) => ({ name, ...place })));

test.serial('the table of calls is sound, and covers the addon', async (t) => {
  for (const [name, values] of Object.entries(calls)) await t.notThrowsAsync(call(name, values), name);
  t.deepEqual(
    Object.keys(native)
      .filter((name) => !(name in calls))
      .sort(),
    ['dispose', 'isa', 'isas', 'measurePeaks', 'openGpu', 'threads', 'usage'],
  );
});

test.serial('a value of the wrong type, anywhere in any call, throws a TypeError', async (t) => {
  const anything = fc.oneof(
    fc.anything({ maxDepth: 1, withBigInt: true, withTypedArray: true, withBoxedValues: true, withMap: true }),
    fc.constantFrom(Symbol('symbol'), () => {}, Number.NaN, Infinity, null, undefined, new ArrayBuffer(4)),
  );
  const refused = async (wrong) => {
    for (const { name, path, value, put } of PLACES) {
      // A weight needs no packing, and an index no GPU.
      if (wrong === null && `${name} ${path}` === 'searchOn 1') continue;
      if (kindOf(wrong) === kindOf(value) || (wrong === undefined && path.endsWith('packing'))) continue;
      const error = await call(name, put(wrong)).catch((thrown) => thrown);
      if (!(error instanceof TypeError && /^Expected .* for /.test(error.message)))
        throw new Error(`${name} took it at ${path}`);
    }
  };
  await t.notThrowsAsync(fc.assert(fc.asyncProperty(anything, refused), { seed: 1, numRuns: 100 }));
});

test.serial('missing arguments, and negative or fractional counts, throw', async (t) => {
  for (const name of [...Object.keys(calls), 'dispose'])
    await t.throwsAsync(call(name, []), { instanceOf: TypeError }, name);
  for (const { name, path, value, put } of PLACES) {
    if (
      typeof value !== 'number' ||
      /rescale|mean|deviation|keep|window|placement|colours|offset\.|blur|look\.noise|rule\.(rate|momentum|smooth)|^overlay 1$|^(startChange|sizedChange) 2$|^realStep .*(step|inertia)$|^measureRecalls 4$/.test(
        `${name} ${path}`,
      )
    )
      continue;
    for (const wrong of [-1, 0.5, 2 ** 53])
      await t.throwsAsync(call(name, put(wrong)), { instanceOf: TypeError }, `${name} ${path}`);
  }
});

test.serial('a disposed handle throws wherever a handle goes', async (t) => {
  const disposed = (await soundCalls()).handles;
  for (const handle of [...disposed, ...disposed]) native.dispose(handle);
  for (const { name, path, value, put } of PLACES.filter((place) => handles.includes(place.value))) {
    await t.throwsAsync(call(name, put(disposed[handles.indexOf(value)])), { message: /disposed/ }, `${name} ${path}`);
  }
});

test.serial('a handle of another kind, type or shape throws', async (t) => {
  const [matrix, pixels, gradient, seed, , session, index] = handles;
  const [step] = calls.signStep[0];
  for (const [name, ...values] of [
    ['shape', index],
    ['run', index, [[matrix]]],
    ['search', session, matrix, 1, 0],
    ['run', session, [[]]],
    ['run', session, [[gradient]]],
    ['run', session, [[(await levels(2, 2)).handle]]],
    ['createSession', pixels, []],
    ['addVectors', index, gradient],
    ['nearestRows', matrix, (await floats(2, 3)).handle, 1, 0],
    ['nearestRows', gradient, matrix, 1, 0],
    ['sortRows', (await levels(2, 2)).handle],
    ['addNoise', gradient, 8, 1],
    ['signStep', [{ ...step, gradient: seed }]],
    ['signStep', [{ ...step, gradient: pixels }]],
    ['preprocess', calls.preprocessAdjoint[0]],
    ['preprocessAdjoint', calls.preprocess[0]],
    ['median', [matrix], 3],
    ['median', [pixels], 17],
    ['medianAdjoint', [{ pixels, seed }], 3, 0],
    ['reduceDepth', [pixels], 0],
    ['fit', [{ ...calls.fit[0][0], box: [2, 0, 1, 1] }]],
    ['fitAdjoint', [{ ...calls.fitAdjoint[0][0], tensor: seed }]],
    ['cropAdjoint', [{ ...calls.cropAdjoint[0][0], box: [1, 0, 2, 2] }]],
    ['read', pixels, 10, new Uint8Array(4)],
    ['write', pixels, 10, new Uint8Array(4)],
    ['allocate', DATA_TYPES.float32, [2 ** 40, 2 ** 40]],
  ]) {
    await t.throwsAsync(call(name, values), { instanceOf: Error }, name);
  }
});

test.serial('the wrappers throw after dispose', async (t) => {
  const [tensor, live, session, index] = [
    await floats(2, 2),
    await floats(2, 2),
    await Session.create(MODEL, []),
    new VectorIndex(2),
  ];
  for (const each of [tensor, session, index]) each[Symbol.dispose]();
  for (const use of [() => tensor.floats(), () => session.run([[live]]), () => index.add(live)]) {
    await t.throwsAsync(async () => use(), { message: /disposed/ });
  }
});

test.serial('work in flight finishes although its arguments are disposed', async (t) => {
  const [x, session] = [await floats(2, 2), await Session.create(MODEL, [])];
  const [original, current, gradient] = [await levels(1 << 20), await levels(1 << 20), await floats(1 << 20)];
  const work = [session.run([[x]]), signStep([{ original, current, gradient, step: 1, epsilon: 8 }])];
  for (const each of [x, session, original, current, gradient]) each[Symbol.dispose]();
  const [[[doubled]], sums] = await Promise.all(work);
  t.deepEqual(await doubled.floats(), Float32Array.of(2, 2, 2, 2));
  t.deepEqual(sums, [1 << 20]);
});
