import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import test from 'ava';
import { embedder } from './programs/embed.js';

const embedding = await (await embedder())();

/** Each program has a process of its own, so that it sets the order of loading, and a crash fails one test. */
async function run(program, ...words) {
  const path = fileURLToPath(new URL(`programs/${program}`, import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [path, ...words], { timeout: 120_000 });
  return JSON.parse(stdout);
}

test.serial('the addon loads in several workers at once, and again after they end', async (t) => {
  t.deepEqual(await run('workers.js'), { workers: Array(6).fill({ embedding, code: 0 }), main: embedding });
});

test.serial('the process survives terminate() in mid-run', async (t) => {
  t.deepEqual(await run('workers.js', 'terminate'), {
    workers: Array(6).fill({ embedding, code: 1 }),
    main: embedding,
  });
});

test.serial('the addon works when onnxruntime-node was loaded before it', async (t) => {
  t.deepEqual(await run('two-runtimes.js', 'onnxruntime-node', 'ragproof'), {
    ragproof: [embedding],
    'onnxruntime-node': [
      [1, 4, 9],
      [1, 4, 9],
    ],
  });
});

test.serial('the addon works when onnxruntime-node is loaded after it', async (t) => {
  t.deepEqual(await run('two-runtimes.js', 'ragproof', 'onnxruntime-node'), {
    ragproof: [embedding, embedding],
    'onnxruntime-node': [[1, 4, 9]],
  });
});
