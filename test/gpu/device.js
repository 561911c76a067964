/** The GPU of these tests: an emulated one, or the real one if RAGPROOF_TEST_GPU is set. */
import { openGpu } from '../../dist/graph/gpu/device.js';
import { gpuStage } from '../../dist/graph/gpu/stage.js';
import { throughStage } from '../graph/running.js';
import { RoundingCompiler } from './rounding.js';

export const isReal = Boolean(process.env.RAGPROOF_TEST_GPU);
if (!isReal) process.env.RAGPROOF_EMULATE_GPU = '4000';

export const gpu = await openGpu();

/** `forwardAndBack`, on the GPU. */
export const onGpu = (graph, precision, batch, compiler = undefined) =>
  throughStage(graph, batch, (own) => gpuStage(own, gpu, graph, precision), compiler);

/** In float16, with every operator's result rounded to it. */
export const inTrueHalf = (graph, batch) => onGpu(graph, 'float16', batch, isReal ? undefined : new RoundingCompiler());

/** What `work` added to each of the GPU's counters. */
export async function usedBy(work, on = gpu) {
  const before = on.usage();
  await work();
  return Object.fromEntries(Object.entries(on.usage()).map(([name, count]) => [name, count - before[name]]));
}
