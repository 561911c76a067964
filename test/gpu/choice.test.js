/** `--device` on the command line, on machines that lack one part or another. */
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { hasDriver } from '../../dist/native/gpu/parts.js';
import { ragproof } from '../helpers/cli.js';
import { root, scratch } from '../helpers/files.js';
import { makeWorld, readLines, SIGLIP, writeLines } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 4);
const queries = writeLines(world.queries);
const audit = (out, ...flags) => [
  'audit',
  '--index',
  world.index,
  '--queries',
  queries,
  '--out',
  out,
  '--attack',
  'lmm',
  '--steps',
  '3',
  '--json',
  ...flags,
];
const EMULATED = { RAGPROOF_EMULATE_GPU: '100' };

const bare = process.platform === 'linux' && !(await hasDriver());
const withNoDriver = bare
  ? test.serial
  : (title, body) => test.skip(`${title} (skipped: it needs Linux with no GPU driver)`, body);

/** Any library will do for one that is only loaded. */
function librariesNamed(...names) {
  const folder = scratch();
  for (const name of names)
    execFileSync('c++', ['-shared', '-x', 'c++', '/dev/null', `-Wl,-soname,${name}`, '-o', join(folder, name)]);
  return folder;
}

/** A folder whose provider needs a library that is nowhere. */
function runtimeNeeding(library) {
  const folder = librariesNamed('libonnxruntime.so.1.31.1', 'libonnxruntime_providers_shared.so');
  const needed = join(librariesNamed(library), library);
  execFileSync('c++', [
    '-shared',
    '-Wl,--no-as-needed',
    needed,
    '-o',
    join(folder, 'libonnxruntime_providers_cuda.so'),
  ]);
  return folder;
}

const hasKernels = existsSync(join(root, 'prebuilds', `linux-${process.arch}`, 'libragproofcuda.so'));
const partsIn = (stderr) =>
  /Missing: (.*?)\./
    .exec(stderr)[1]
    .split(', ')
    .filter((part) => hasKernels || part !== 'kernels');

withNoDriver('cuda lists all that is missing and how to get it, before any work', async (t) => {
  const out = join(scratch(), 'run');
  const { code, stderr } = await ragproof(audit(out, '--device', 'cuda'));
  t.is(code, 3);
  t.deepEqual(partsIn(stderr), ['driver', 'provider', 'cuDNN']);
  t.is(/without nvcc/.test(stderr), !hasKernels);
  for (const remedy of [/--device cpu/, /--gpus all/, /npm install onnxruntime-node/, /cudnn9/])
    t.regex(stderr, remedy);
  t.false(existsSync(out));
});

withNoDriver('it lists only what is missing', async (t) => {
  const env = {
    LD_LIBRARY_PATH: librariesNamed('libcuda.so.1', 'libcudnn.so.9'),
    RAGPROOF_GPU_RUNTIME: runtimeNeeding('libcublasLt.so.99'),
  };
  const { stderr } = await ragproof(audit(scratch(), '--device', 'cuda'), env);
  t.deepEqual(partsIn(stderr), ['CUDA libraries']);
  t.regex(stderr, /needs libcublasLt\.so\.99\. /);
  const empty = scratch();
  const wrong = await ragproof(audit(scratch(), '--device', 'cuda'), { ...env, RAGPROOF_GPU_RUNTIME: empty });
  t.deepEqual(partsIn(wrong.stderr), ['provider']);
  t.true(wrong.stderr.includes(`${empty} has no libonnxruntime_providers_cuda.so`));
});

withNoDriver('with every file there and no working driver, cuda fails cleanly and auto takes the CPU', async (t) => {
  const LD_LIBRARY_PATH = librariesNamed('libcuda.so.1', 'libcudnn.so.9', 'libcublasLt.so.99');
  const env = { LD_LIBRARY_PATH, RAGPROOF_GPU_RUNTIME: runtimeNeeding('libcublasLt.so.99'), CUDA_VISIBLE_DEVICES: '0' };
  const forced = await ragproof(audit(scratch(), '--device', 'cuda'), env);
  t.is(forced.code, 3);
  t.regex(forced.stderr, hasKernels ? /cannot be opened \(.*cudaError.*nvidia-smi/ : /without nvcc/);
  const { code, stdout, stderr } = await ragproof(audit(scratch()), env);
  t.like({ code, ...JSON.parse(stdout) }, { code: 0, config: { device: 'cpu' } });
  t.regex(stderr, /GPU cannot be used, so the CPU is/);
});

withNoDriver(
  'auto says nothing where there is no driver, and a run from a GPU says why it cannot resume',
  async (t) => {
    const { stdout, stderr } = await ragproof(audit(scratch()), { CUDA_VISIBLE_DEVICES: '0' });
    t.is(JSON.parse(stdout).config.device, 'cpu');
    t.notRegex(stderr, /GPU/);
    const out = scratch();
    t.is((await ragproof(audit(out, '--limit', '1'), EMULATED)).code, 0);
    t.regex((await ragproof(audit(out))).stderr, /began on a GPU.*another folder/);
  },
);

test.serial("a device's fault ends the run with 3, blames no query, and the run resumes", async (t) => {
  const out = scratch();
  const failed = await ragproof(audit(out, '--batch', '1'), { RAGPROOF_EMULATE_GPU: '100:50' });
  t.is(failed.code, 3);
  t.regex(failed.stderr, /The GPU failed \(an illegal memory access/);
  t.notRegex(failed.stderr, /left out/);
  const kept = readLines(join(out, 'records.jsonl')).filter(({ attack }) => attack === 'lmm').length;
  t.true(kept > 0 && kept < 4, `${kept} were kept`);
  const { code, stdout } = await ragproof(audit(out), EMULATED);
  t.like({ code, ...JSON.parse(stdout) }, { code: 0, errors: undefined, config: { device: 'cuda' } });
});

test.serial('a GPU that fails its self-test is not taken by auto, and the doctor says why', async (t) => {
  const env = { RAGPROOF_EMULATE_GPU: '100:0' };
  t.is(JSON.parse((await ragproof(audit(scratch()), env)).stdout).config.device, 'cpu');
  t.regex(JSON.parse((await ragproof(['doctor', '--json'], env)).stdout).gpu.obstacle, /illegal memory access/);
  t.like(JSON.parse((await ragproof(['doctor', '--json'], EMULATED)).stdout).gpu, { used: true, obstacle: null });
});

test.serial('a bad emulation setting is refused', async (t) => {
  const { code, stderr } = await ragproof(audit(scratch()), { RAGPROOF_EMULATE_GPU: 'yes' });
  t.is(code, 2);
  t.regex(stderr, /megabytes.*RAGPROOF_EMULATE_GPU/);
});
