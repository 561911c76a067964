// Gives every graph to ONNX Runtime's real CUDA provider, with the fallback to the CPU off. Stand-ins take the place
// of NVIDIA's libraries, so no number is computed: this checks placement, types, shapes and the use of the C API.
// It needs RAGPROOF_GPU_RUNTIME and CUDACXX. With --record, it rewrites the list of operators that test/gpu reads.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gpuStage } from '../../dist/graph/gpu/stage.js';
import { nodesOf } from '../../dist/graph/graph.js';
import { tanh } from '../../dist/graph/ops.js';
import { addon } from '../../dist/native/addon.js';
import { Gpu } from '../../dist/native/gpu/gpu.js';
import { loadRuntime } from '../../dist/native/session.js';
import { MODELS, OPERATORS } from '../gpu/graphs.js';
import { operatorsOnGpu, PLACED } from '../gpu/operators.js';
import { buildStandIns } from '../gpu/stand-ins/build.js';
import { graphOf, randomItem, throughStage } from '../graph/running.js';
import { scratch } from '../helpers/files.js';

const { RAGPROOF_GPU_RUNTIME: runtime, CUDACXX: nvcc, STAND_IN_KERNELS: kernels } = process.env;
if (!kernels) {
  // The loader reads its path only when a process starts.
  const folder = scratch();
  const env = { ...process.env, STAND_IN_KERNELS: buildStandIns(runtime, nvcc, folder), LD_LIBRARY_PATH: folder };
  const { status } = spawnSync(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    env,
    stdio: 'inherit',
  });
  process.exit(status ?? 1);
}

await loadRuntime();
const library = readdirSync(runtime).find((name) => name.startsWith('libonnxruntime.so'));
const gpu = new Gpu(await addon().openGpu(kernels, join(runtime, library), true));
const run = (graph, precision, task) =>
  throughStage(
    graph,
    [1, 2, 3].map((seed) => randomItem(graph, seed)),
    (compiler) => gpuStage(compiler, gpu, graph, precision, task),
  );

const graphs = [...OPERATORS];
for (const [title, build] of Object.entries(MODELS)) graphs.push({ title, graph: await build() });

test('the provider takes every operator, and runs each graph up to its first convolution', async () => {
  for (const { title, graph } of graphs) {
    const convolves = nodesOf(graph).some(({ op }) => op.startsWith('Conv'));
    for (const precision of ['float16', 'float32']) {
      await run(graph, precision).catch((error) => {
        // The stand-in for cuDNN has no engines to offer.
        assert.ok(
          convolves && /running Conv\w* node.*CUDNN Frontend/.test(error.message),
          `${title}: ${error.message}`,
        );
      });
    }
  }
});

test('the list of operators is the one that was just placed', () => {
  const list = `${[...new Set(graphs.flatMap(({ graph }) => operatorsOnGpu(graph)))].sort().join('\n')}\n`;
  if (process.argv.includes('--record')) writeFileSync(PLACED, list);
  assert.equal(readFileSync(PLACED, 'utf8'), list);
});

test("the provider's own lack of memory halves the batch", async () => {
  const notices = [];
  // Room for two images' values in one block, and not for three.
  process.env.STAND_IN_BYTES = String(9 << 20);
  await run(
    graphOf([1 << 20], (x) => tanh(tanh(x))),
    'float32',
    { onNotice: (notice) => notices.push(notice) },
  );
  assert.match(notices[0], /ran out of memory with 3 images/);
});
