/** For each function of the addon that the host runs, recipes of arguments that it must accept. */
import fc from 'fast-check';
import { fixture } from '../../helpers/files.js';
import { FEW, FLAG, PACKING, RUNS, SIDE, sized } from './operators.js';
import { floats, levels, native } from './recipes.js';

const [FILTER, LEVEL, MARGIN, COUNT] = [
  [1, 5],
  [0, 255],
  [0, 5],
  [0, 150],
];
const STORED = fixture('models', 'tiny-clip', 'model.safetensors');

const nothing = fc.constant([]);

/** A list of items, and then the other arguments. */
const batch = (item, rest = nothing) =>
  fc.tuple(fc.array(item, { minLength: 1, maxLength: 3 }), rest).map(([items, others]) => [items, ...others]);
const numbers = (...ranges) => sized(ranges, (...values) => values);
const oddWindow = (...ranges) => sized([[0, 7], ...ranges], (half, ...rest) => [2 * half + 1, ...rest]);

const images = sized([SIDE, SIDE], (height, width) => levels(height, width, 3));
const matrices = sized([SIDE, [1, 130]], floats);
const copying = sized([SIDE, MARGIN], (length, offset) => [levels(length + offset), offset, { make: 'bytes', length }]);

const planned = (tensorOf) =>
  sized([FILTER, SIDE, SIDE, SIDE, SIDE, MARGIN], (filter, height, width, high, wide, start) => {
    const axis = (source, size) => ({ source, resized: size + start, start, size });
    const [rows, columns] = [axis(height, high), axis(width, wide)];
    const plan = { filter, rows, columns, rescale: 1 / 255, mean: [0.5, 0.4, 0.3], deviation: [0.2, 0.2, 0.3] };
    return { tensor: tensorOf(plan), plan };
  });

const covered = (kind) =>
  sized([SIDE, SIDE, SIDE, SIDE], (height, width, high, wide) => ({
    tensor: kind(height, width, 3),
    pattern: floats(high, wide, 3),
    window: { top: 0.25, left: 0, height: 0.5, width: 1 },
  }));

const pasted = (kind) =>
  sized([SIDE, SIDE, [1, 9], [1, 9], [-5, 30], [1, 12], FLAG], (height, width, high, wide, x, side, blur) => ({
    photo: kind(height, width, 3),
    levels: floats(high, wide, 3),
    mask: levels(high, wide),
    placement: { x, y: height / 2, width: side, height: side + 0.5, angle: x / 7 },
    look: { colours: [1, 0, 0.1, 0, 1, 0, 0, 0, 0.9], offset: [0, 2, 4], blur, noise: 3, seed: 7 },
  }));

/** `build` gets a box, and a whole that holds it. */
const inset = (ranges, build) =>
  sized([MARGIN, MARGIN, SIDE, SIDE, FLAG, ...ranges], (x, y, width, height, more, ...rest) =>
    build([x, y, width, height], { width: x + width + more, height: y + height }, ...rest),
  );

const fitted = (tensorOf) =>
  inset([FILTER, SIDE, SIDE], (box, whole, filter, width, height) => {
    const fitting = { source: { width, height }, whole, box, filter };
    return { ...fitting, tensor: tensorOf(fitting) };
  });

const weights = sized([SIDE, SIDE, [0, 2], [0, 3], FLAG], (rows, columns, encoding, packing, transposed) => ({
  shape: [rows, columns],
  runs: [1, rows * columns - 1].map((count) => ({ path: STORED, offset: rows, count, encoding })),
  packing: packing < 3 ? packing : undefined,
  transposed: transposed === 1,
}));

/** `build` gets an index of at least `least` vectors. From 128, a search for the best one walks its graph. */
const indexed = (least, ranges, build) =>
  sized([SIDE, [least, COUNT[1]], FLAG, ...ranges], (dimensions, count, linked, ...rest) =>
    build({ make: 'index', dimensions, count, linked: linked === 1 }, ...rest),
  );

/** The same for vectors in a file. */
const mapped = (least, ranges, build) =>
  sized([SIDE, [least, COUNT[1]], ...ranges], (dimensions, count, ...rest) =>
    build({ make: 'mapped', dimensions, count }, ...rest),
  );

export const HOST_CALLS = {
  setThreads: numbers(FEW),
  threads: nothing,
  useIsa: fc.tuple(fc.constantFrom(...native.isas())),
  isa: nothing,
  isas: nothing,
  measurePeaks: nothing,

  dispose: fc.tuple(images),
  usage: nothing,
  allocate: fc.tuple(fc.constantFrom(1, 2, 6), numbers(SIDE, SIDE)),
  shape: fc.tuple(images),
  write: copying,
  read: copying,
  clone: batch(matrices),
  stack: matrices.map((matrix) => [[matrix, matrix]]),
  row: matrices.map((matrix) => [matrix, matrix.shape[0] - 1]),

  preprocess: batch(planned(({ rows, columns }) => levels(rows.source, columns.source, 3))),
  preprocessAdjoint: batch(planned(({ rows, columns }) => floats(1, 3, rows.size, columns.size))),
  signStep: batch(
    sized([SIDE, SIDE, LEVEL, LEVEL], (height, width, step, epsilon) => {
      const [original, gradient] = [levels(height, width, 3), floats(height, width, 3)];
      return { original, gradient, current: original, step, epsilon };
    }),
  ),
  startChange: fc.tuple(images, fc.nat(255), fc.nat()).map(([image, ...rest]) => [image, image, ...rest]),
  realStep: batch(
    sized([SIDE, SIDE, LEVEL, LEVEL], (height, width, step, epsilon) => {
      const [original, gradient] = [levels(height, width, 3), floats(height, width, 3)];
      return {
        original,
        gradient,
        change: floats(2, height, width, 3),
        current: original,
        step,
        epsilon,
        inertia: 0.25,
      };
    }),
  ),
  sizedChange: sized([SIDE, SIDE, LEVEL, LEVEL], (height, width, size, epsilon) => {
    const original = levels(height, width, 3);
    return [original, floats(height, width, 3), size, epsilon, original];
  }),
  drawSquare: batch(
    inset([LEVEL, FLAG], (box, { height, width }, epsilon, striped) => {
      const image = levels(height, width, 3);
      return { original: image, current: image, box, epsilon, seed: 7, striped: striped === 1 };
    }),
  ),
  accumulate: batch(
    sized([SIDE, FLAG], (size, unit) => ({ sum: floats(size), term: floats(size), keep: 0.9, unit: unit === 1 })),
  ),
  overlay: batch(covered(levels), numbers(LEVEL, LEVEL)),
  overlayAdjoint: batch(covered(floats)),
  addNoise: fc.tuple(images, fc.nat(255), fc.nat()),
  rmsDifference: images.map((image) => [image, image]),
  largestDifference: images.map((image) => [image, image]),

  paste: batch(pasted(levels)),
  pasteAdjoint: batch(pasted(floats)),
  cover: batch(pasted(levels), numbers(SIDE, SIDE)),
  crop: batch(inset([], (box, { height, width }) => ({ tensor: levels(height, width, 3), box }))),
  patchStep: batch(
    sized([SIDE, SIDE, [0, 2], MARGIN], (height, width, optimizer, taken) => ({
      levels: floats(height, width, 3),
      mask: levels(height, width),
      gradient: floats(height, width, 3),
      moments: { ...floats(2, height, width, 3), fill: 'zeros' },
      rule: { optimizer, rate: 2, momentum: 0.5, smooth: 1, taken },
    })),
  ),

  reduceDepth: batch(images, numbers([1, 8])),
  median: batch(images, oddWindow()),
  medianAdjoint: batch(
    sized([FEW, SIDE], (height, width) => ({ pixels: levels(height, width, 3), seed: floats(height, width, 3) })),
    oddWindow(LEVEL),
  ),
  fit: batch(fitted(({ source }) => levels(source.height, source.width, 3))),
  fitAdjoint: batch(fitted(({ whole }) => floats(whole.height, whole.width, 3))),
  cropAdjoint: batch(inset([], (box, whole) => ({ seed: floats(box[3], box[2], 3), box, whole }))),

  loadRuntime: fc.constant(['already loaded']),
  loadWeights: batch(weights),
  packMatrices: batch(matrices, numbers(PACKING)),
  createSession: fc.constant([{ make: 'model' }, [floats(2, 2)]]),
  run: RUNS,

  createIndex: numbers(SIDE, COUNT),
  addVectors: indexed(0, [SIDE], (index, count) => [index, floats(count, index.dimensions)]),
  buildGraph: indexed(0, [], (index) => [index]),
  saveGraph: indexed(0, [], (index) => [{ ...index, linked: true }]),
  loadGraph: indexed(0, [], (index) => [
    { ...index, linked: false },
    { ...index, make: 'graph' },
  ]),
  search: fc
    .constantFrom(0, 128)
    .chain((least) =>
      indexed(least, [[1, 140], [0, 2], MARGIN], (index, count, ...rest) => [
        index,
        floats(count, index.dimensions),
        ...rest,
      ]),
    ),
  vectorsAt: indexed(1, [], (index) => [index, [0, index.count - 1]]),
  nearestRows: sized([[1, 600], SIDE, FEW, MARGIN, FLAG], (count, width, asked, k, norm) => [
    floats(count, width),
    floats(asked, width),
    k,
    norm,
  ]),
  sortRows: fc.tuple(matrices),

  mapVectors: mapped(1, [], (index) => [{ ...index, make: 'vectorFile' }, index.count, index.dimensions]),
  linkRows: mapped(1, [[2, 32], MARGIN], (index, ...linking) => [index, index.count, ...linking]),
  saveCodes: mapped(5, [MARGIN], (index, begin) => [{ ...index, linked: true }, begin % index.count, index.count]),
  mapGraph: mapped(128, [], (index) => [
    index,
    ...['links', 'codes'].map((make) => ({ make: 'file', content: { ...index, make } })),
  ]),
  measureRecalls: mapped(10, [FEW, MARGIN], (index, k, effort) => [
    { ...index, walked: true },
    [0, 9],
    k,
    [effort, 20],
    0.9,
  ]),
};
