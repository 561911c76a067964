/** For each function of the addon, recipes of arguments that it must accept. */
import fc from 'fast-check';
import { HOST_CALLS } from './host-calls.js';
import { floats } from './recipes.js';

const GPU = { make: 'gpu' };

function onGpu(recipe) {
  if (typeof recipe !== 'object' || recipe === null) return recipe;
  if (recipe.make === 'tensor') return { make: 'uploaded', tensor: recipe };
  if (Array.isArray(recipe)) return recipe.map(onGpu);
  return Object.fromEntries(Object.entries(recipe).map(([key, part]) => [key, onGpu(part)]));
}

/** A call on the host's tensors, or on an emulated GPU's. */
const anywhere = (calls) => fc.oneof(calls, calls.map(onGpu));

const ANYWHERE =
  'clone stack row shape preprocess preprocessAdjoint signStep accumulate paste pasteAdjoint crop patchStep fit fitAdjoint cropAdjoint';
const SQUARE = floats(2, 2);

export const CALLS = {
  ...HOST_CALLS,
  ...Object.fromEntries(ANYWHERE.split(' ').map((name) => [name, anywhere(HOST_CALLS[name])])),
  search: fc
    .tuple(HOST_CALLS.search, fc.boolean())
    .map(([[index, ...rest], mirrored]) => [{ ...index, mirrored }, ...rest]),
  searchOn: HOST_CALLS.buildGraph.map(([index]) => [index, GPU]),

  loadLibrary: fc.constant([process.platform === 'darwin' ? 'libc.dylib' : 'libm.so.6']),
  openGpu: fc.constant(['no such kernels', 'no such runtime', false]),
  emulateGpu: fc.tuple(fc.nat(), fc.nat()),
  gpuName: fc.constant([GPU]),
  gpuMemory: fc.constant([GPU]),
  gpuUsage: fc.constant([GPU]),
  upload: HOST_CALLS.sortRows.map(([matrix]) => [GPU, matrix]),
  download: HOST_CALLS.sortRows.map(onGpu),
  createGpuSession: fc.constant([GPU, { make: 'model' }, [onGpu(SQUARE)], false]),
  runOnGpu: fc.constant([{ make: 'gpuSession' }, onGpu([SQUARE, SQUARE]), [{ type: SQUARE.type, shape: [2, 2] }]]),
};
