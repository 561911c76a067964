/** Builds stand-ins for all the NVIDIA libraries that ONNX Runtime's CUDA provider loads, and for ragproof's kernels. */
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { root } from '../../helpers/files.js';

const HERE = join(root, 'test', 'gpu', 'stand-ins');
const COMPILE = ['-std=c++17', '-shared', '-fPIC', '-Wall', '-Werror'];

const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', maxBuffer: 2 ** 28 });
const matches = (text, pattern) => [...new Set([...text.matchAll(pattern)].map(([, name]) => name))];

/** The libraries go into `folder`, which then belongs on LD_LIBRARY_PATH. Gives the path of the kernels' stand-in. */
export function buildStandIns(runtime, nvcc, folder) {
  const provider = join(runtime, 'libonnxruntime_providers_cuda.so');
  const source = join(HERE, 'cuda.cc');
  const written = matches(readFileSync(source, 'utf8'), /^\S.*? (\w+)\(/gm);
  // cuDNN is opened at run time, so its functions are only names in the file.
  const called = [
    ...matches(run('nm', '-D', '--undefined-only', provider), / U (_*cu\w+)/g),
    ...matches(run('strings', provider), /^(cudnn[A-Z]\w+)$/gm),
  ];
  const rest = called
    .filter((name) => !written.includes(name))
    .map((name) => `extern "C" long ${name}() { return 0; }\n`);
  writeFileSync(join(folder, 'rest.cc'), rest.join(''));

  // One library answers to every name. With no versions of its own, it satisfies any.
  const headers = join(dirname(nvcc), '..', 'targets', 'x86_64-linux', 'include');
  run('c++', ...COMPILE, '-isystem', headers, source, join(folder, 'rest.cc'), '-o', join(folder, 'all.so'));
  const needed = matches(run('readelf', '-d', provider), /\[(libcu[\w.]+)\]/g);
  for (const name of [...needed, 'libcudnn.so.9']) symlinkSync('all.so', join(folder, name));

  const base = readdirSync(join(root, 'cpp', 'base')).filter((name) => name.endsWith('.cc'));
  const sources = [join('cuda', 'emulator.cc'), ...base.map((name) => join('base', name))].map((path) =>
    join(root, 'cpp', path),
  );
  const kernels = join(folder, 'kernels.so');
  run('c++', ...COMPILE, '-I', join(root, 'cpp'), join(HERE, 'plugin.cc'), ...sources, '-o', kernels);
  return kernels;
}
