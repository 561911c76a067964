/** Prints the embeddings of several workers and then of the main thread. With "terminate", each is stopped in mid-run. */
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { Tensor } from '../../../dist/native/tensor.js';
import { VectorIndex } from '../../../dist/native/vector-index.js';
import { embedder } from './embed.js';

async function searchForever() {
  const vectors = Array.from({ length: 200 }, (_, row) => Float32Array.of(1, row));
  const index = new VectorIndex(2);
  await index.add(await Tensor.ofRows(vectors));
  for (;;) await index.search(vectors, 5);
}

async function work(endless) {
  const embed = await embedder();
  parentPort.postMessage(await embed());
  if (!endless) return;
  const embedForever = async () => {
    for (;;) await embed(32);
  };
  // Calls that reject are in flight too, since they settle by another path.
  const failForever = async () => {
    const [index, zero] = [new VectorIndex(2), await Tensor.of(new Float32Array(2), [1, 2])];
    for (;;) await index.add(zero).catch(() => {});
  };
  await Promise.all([embedForever(), searchForever(), failForever()]);
}

async function runWorker(terminate, delay) {
  const worker = new Worker(new URL(import.meta.url), { workerData: terminate });
  const exit = once(worker, 'exit');
  const [embedding] = await once(worker, 'message');
  if (terminate) await setTimeout(delay).then(() => worker.terminate());
  const [code] = await exit;
  return { embedding, code };
}

if (isMainThread) {
  const workers = [];
  // The second round loads the addon again after every thread that held it has gone.
  for (const delays of [
    [0, 7, 30],
    [2, 15, 60],
  ]) {
    workers.push(...(await Promise.all(delays.map((delay) => runWorker(process.argv[2] === 'terminate', delay)))));
  }
  console.log(JSON.stringify({ workers, main: await (await embedder())() }));
} else {
  await work(workerData);
}
