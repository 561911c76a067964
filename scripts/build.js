// Builds the addon into prebuilds/, puts ONNX Runtime and the GPU's kernels beside it, and compiles the TypeScript.
// An addon that was built from today's sources is kept, unless --force is given. Other platforms' are never touched.
import { copyFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { buildKernels } from './cuda.js';
import { buildDist } from './dist.js';
import { packageFolder, root, runQuietly, stop } from './packages.js';
import { currentRecord, isFresh, PREBUILDS, stalePlatforms, writeRecord } from './prebuilds.js';
import { missingTools } from './toolchain.js';

/**
 * onnxruntime-node's library, and the name that ts/native/session.ts opens it by.
 * @type {Record<string, [string, string]>}
 */
const RUNTIME = {
  linux: ['libonnxruntime.so.1', 'libragproofort.so.1'],
  darwin: ['libonnxruntime.1.dylib', 'libragproofort.1.dylib'],
  win32: ['onnxruntime.dll', 'ragproofort.dll'],
};

const platform = `${process.platform}-${process.arch}`;
const folder = join(PREBUILDS, platform);
const [theirs = '', ours = ''] = RUNTIME[process.platform] ?? [];
const source = join(packageFolder('onnxruntime-node'), 'bin', 'napi-v6', process.platform, process.arch, theirs);

/** @returns {Promise<void>} */
async function compileAddon() {
  const missing = missingTools();
  if (missing.length > 0) stop(`cannot build the native addon. ${missing.join(' ')} Then run "npm install" again.`);
  rmSync(folder, { recursive: true, force: true });
  const cmakeJs = process.platform === 'win32' ? 'cmake-js.cmd' : 'cmake-js';
  await runQuietly(
    'Compiling the native addon, which takes about a minute',
    'prebuildify',
    ['--napi', '--strip', '--node-gyp', cmakeJs, '--target', 'ragproof'],
    {
      CMAKE_BUILD_PARALLEL_LEVEL: String(availableParallelism()),
    },
  );
}

/** @returns {void} */
function copyRuntime() {
  // Two libraries with one soname cannot share a process, and the host program may load ONNX Runtime too.
  const library = readFileSync(source);
  if (process.platform === 'linux') {
    for (let at = library.indexOf(theirs); at >= 0; at = library.indexOf(theirs, at)) library.write(ours, at);
  }
  writeFileSync(join(folder, ours), library);
}

/**
 * THIRD-PARTY.md lists them.
 * @returns {void}
 */
function copyLicences() {
  const runtime = join(root, 'cpp', 'third_party', 'onnxruntime');
  const licences = {
    'LICENSE.onnxruntime': join(runtime, 'LICENSE'),
    'NOTICES.onnxruntime': join(runtime, 'ThirdPartyNotices.txt'),
    'LICENSE.usearch': join(packageFolder('usearch'), 'LICENSE'),
    'LICENSE.node-addon-api': join(packageFolder('node-addon-api'), 'LICENSE.md'),
    'LICENSE.node-api-headers': join(packageFolder('node-api-headers'), 'LICENSE'),
  };
  for (const [name, path] of Object.entries(licences)) copyFileSync(path, join(folder, name));
}

if (!theirs || !existsSync(source)) {
  stop(`ONNX Runtime has no build for ${platform}. Use Linux or Windows on x64 or arm64, or macOS on Apple silicon.`);
}
const record = currentRecord();
const stale = stalePlatforms(record).filter((each) => each !== platform);
if (stale.length > 0 && ['pack', 'publish'].includes(process.env.npm_command ?? '')) {
  stop(`prebuilds/ holds ${stale.join(' and ')} from other sources. Delete or replace what is stale, and pack again.`);
}
if (process.argv.includes('--force') || !isFresh(platform, ours, record)) {
  await compileAddon();
  copyRuntime();
  copyLicences();
  writeRecord(platform, record);
}
if (!buildKernels(folder) && process.env.RAGPROOF_WERROR) stop("the GPU's kernels did not build.");
await buildDist();
