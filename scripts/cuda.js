// Builds the GPU's kernels, where nvcc is found. They are a library of their own, and the addon works without it.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { root } from './packages.js';

/** ts/native/gpu/parts.ts opens it by this name. */
const LIBRARY = 'libragproofcuda.so';

/** @returns {string | undefined} */
function findNvcc() {
  const { CUDACXX, PATH = '' } = process.env;
  if (CUDACXX !== undefined) return CUDACXX || undefined;
  return [...PATH.split(':'), '/usr/local/cuda/bin'].map((folder) => join(folder, 'nvcc')).find(existsSync);
}

/**
 * A failure only warns, so that a toolkit which is too old does not stop an install for the CPU.
 * @param {string} folder the platform's, in prebuilds/
 * @returns {boolean} false if there is an nvcc, and it failed
 */
export function buildKernels(folder) {
  const nvcc = process.platform === 'linux' && !existsSync(join(folder, LIBRARY)) ? findNvcc() : undefined;
  if (!nvcc) return true;
  const build = mkdtempSync(join(tmpdir(), 'ragproof-cuda-'));
  const built = [
    ['-S', root, '-B', build, '-DRAGPROOF_CUDA=ON', '-DRAGPROOF_ONLY_ISA=portable', `-DCMAKE_CUDA_COMPILER=${nvcc}`],
    ['--build', build, '--target', 'ragproofcuda'],
  ].every((args) => spawnSync('cmake', args, { stdio: ['ignore', 2, 2] }).status === 0);
  if (built) copyFileSync(join(build, LIBRARY), join(folder, LIBRARY));
  else console.warn(`ragproof: ${nvcc} could not build the GPU's kernels, so only the CPU will work. Use CUDA 13.`);
  rmSync(build, { recursive: true, force: true });
  return built;
}
