/** Loads "ragproof" and "onnxruntime-node" in the order of the arguments, and prints what each computes. */
import { input } from '../../../dist/graph/graph.js';
import { toOnnx } from '../../../dist/graph/onnx/write.js';
import { mul } from '../../../dist/graph/ops.js';
import { embedder } from './embed.js';

async function squarer() {
  // It is a second copy of ONNX Runtime, so the addon's own opt-out may come too late for it.
  process.env.ORT_DISABLE_TELEMETRY = '1';
  const { InferenceSession, Tensor } = await import('onnxruntime-node');
  const x = input([3]);
  const session = await InferenceSession.create(toOnnx({ inputs: [x], outputs: [mul(x, x)] }).bytes, {
    intraOpNumThreads: 1,
  });
  return async () => {
    const outputs = await session.run({ [session.inputNames[0]]: new Tensor(Float32Array.of(1, 2, 3), [3]) });
    return [...outputs[session.outputNames[0]].data];
  };
}

const LOADERS = { ragproof: embedder, 'onnxruntime-node': squarer };
const loaded = new Map();
const results = { ragproof: [], 'onnxruntime-node': [] };
for (const next of process.argv.slice(2)) {
  loaded.set(next, await LOADERS[next]());
  for (const [name, run] of loaded) results[name].push(await run());
}
console.log(JSON.stringify(results));
