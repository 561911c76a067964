/** Running out of a GPU's memory, and a GPU that fails. Both are staged on an emulated one. */
import { strictEqual } from 'node:assert';
import { readFile } from 'node:fs/promises';
import test from 'ava';
import sharp from 'sharp';
import { isolate } from '../../dist/audit/failures.js';
import { range } from '../../dist/base/arrays.js';
import { Compiler } from '../../dist/graph/compiler.js';
import { openGpu } from '../../dist/graph/gpu/device.js';
import { gpuStage } from '../../dist/graph/gpu/stage.js';
import { EnvironmentError } from '../../dist/index.js';
import { blameGpu, GpuError, GpuMemoryError } from '../../dist/native/gpu/gpu.js';
import { emulateGpu } from '../../dist/native/gpu/open.js';
import { Tensor } from '../../dist/native/tensor.js';
import { relativeError } from '../graph/numbers.js';
import { inScope, randomItem, throughStage } from '../graph/running.js';
import { makeWorld, runAudit, SIGLIP } from '../helpers/world.js';
import { MODELS } from './graphs.js';

const graph = await MODELS['tiny-siglip']();
const batch = range(8).map((seed) => randomItem(graph, seed));

/** The results, the notices, and the bytes that the weights and the whole batch's tape take. */
async function within(emulation) {
  const [gpu, notices, held] = [await emulateGpu(emulation), [], {}];
  const results = await throughStage(graph, batch, async (compiler) => {
    const stage = await gpuStage(compiler, gpu, graph, 'float16', { onNotice: (notice) => notices.push(notice) });
    held.weights = gpu.usage().held;
    return async (...given) => {
      const pass = await stage(...given);
      held.tape = gpu.usage().held - held.weights;
      return pass;
    };
  }).finally(() => strictEqual(gpu.usage().held, 0));
  return { results, notices, ...held };
}

const roomy = await within({ memory: 1e9 });
const PICTURE = 4 * batch[0].x.length;

function same(t, results) {
  for (const [item, { output, gradient }] of results.entries()) {
    t.true(
      relativeError(output, roomy.results[item].output) < 2e-3 &&
        relativeError(gradient, roomy.results[item].gradient) < 5e-3,
    );
  }
  t.is(results.length, batch.length);
}

test.serial('a batch whose tape does not fit is halved until it does, with the same results', async (t) => {
  const { results, notices, tape } = await within({ memory: roomy.weights + 20 * PICTURE + Math.ceil(roomy.tape / 3) });
  same(t, results);
  t.deepEqual(roomy.notices, []);
  t.is(notices[0], 'The GPU ran out of memory with 8 images at once. Going on with 4.');
  t.is(tape, 8 * PICTURE);
});

test.serial('where only the way back does not fit, the tape is given up', async (t) => {
  const gpu = await emulateGpu({ memory: roomy.weights + roomy.tape + 9 * PICTURE });
  const notices = [];
  await inScope(async (scope) => {
    const stage = await gpuStage(scope.own(new Compiler()), gpu, graph, 'float16', {
      onNotice: (notice) => notices.push(notice),
    });
    const tensorOf = async (values, { shape }) => scope.own(await Tensor.of(values, shape));
    const pass = await stage(await Promise.all(batch.map(({ x }) => tensorOf(x, graph.inputs[0]))), scope);
    t.deepEqual(notices, []);
    await scope.own(await Tensor.of(new Uint8Array(5 * PICTURE))).bring(gpu);
    const asked = [6, 1, 3];
    const seeds = await Promise.all(
      asked.map(async (item) => ({ item, tensor: await tensorOf(batch[item].seed, graph.outputs[0]) })),
    );
    for (const [place, gradient] of (await pass.pullBack(seeds)).entries()) {
      t.true(relativeError(await gradient.floats(), roomy.results[asked[place]].gradient) < 5e-3);
    }
  });
  t.is(notices.length, 1);
});

test.serial('where one image does not fit, or the weights do not, the error says what to do', async (t) => {
  for (const memory of [roomy.weights + 2 * PICTURE, Math.floor(roomy.weights / 2)]) {
    await t.throwsAsync(within({ memory }), {
      instanceOf: EnvironmentError,
      code: 'ERR_GPU_MEMORY',
      message: /too little free memory.*--device cpu/,
    });
  }
});

test.serial('a fault of the device is an error, and no smaller batch is tried', async (t) => {
  await t.throwsAsync(within({ memory: 1e9, launches: 0 }), {
    code: 'ERR_GPU',
    message: /GPU failed \(an illegal memory access.*--device cpu/,
  });
});

test("each library's words for a lack of memory are known", (t) => {
  for (const words of [
    'out of memory (cudaErrorMemoryAllocation)',
    'bfc_arena.cc:359 Failed to allocate memory for requested buffer of size 19267584\n',
    'Available memory of 0 is smaller than requested bytes of 256',
    'CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED ; GPU=0',
    'CUBLAS failure 3: the resource allocation failed ; GPU=0',
    'CUDNN failure 4004: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED',
  ]) {
    t.throws(() => blameGpu(new Error(`GPU: ${words}`)), { code: 'ERR_GPU_MEMORY' });
  }
  const own = new TypeError('Expected a tensor, not out of memory.');
  t.throws(() => blameGpu(own), { is: own });
});

test("an audit halves a batch whose images do not fit, and ends at the device's fault", async (t) => {
  const sizes = [];
  const outcomes = { passed: (part) => sizes.push(part.length), failed: () => t.fail() };
  const work = async (part) => {
    if (part.length > 2) throw new GpuMemoryError('full');
  };
  await isolate(range(8), work, outcomes, {});
  t.deepEqual(sizes, [2, 2, 2, 2]);
  await t.throwsAsync(
    isolate(range(8), () => Promise.reject(new GpuError('lost')), outcomes, {}),
    { message: 'lost' },
  );
});

test.serial(
  'an audit of images that do not all fit finishes with the same records, and leaves nothing there',
  async (t) => {
    const world = await makeWorld(SIGLIP, 4);
    for (const { image } of world.queries)
      await sharp(await readFile(image))
        .resize(300, 300)
        .toFile(image);
    const auditIn = async (megabytes) => {
      process.env.RAGPROOF_EMULATE_GPU = megabytes;
      const { records, result } = await runAudit(world, {
        attack: 'direct',
        earlyStop: false,
        smallestEpsilon: false,
        batch: 4,
        device: 'cuda',
      });
      t.is(result.errors, undefined);
      const { held, uploaded } = (await openGpu()).usage();
      // Only the resizes' tables stay.
      t.true(held < 50_000, `${held} bytes`);
      return { uploaded, records: records.map(({ id, attack, retrieved }) => `${id} ${attack} ${retrieved}`).sort() };
    };
    // An image's gradient and momentum take 2 MB.
    const [ample, tight] = [await auditIn('100'), await auditIn('8')];
    t.deepEqual(tight.records, ample.records);
    t.true(tight.uploaded > ample.uploaded);
  },
);
