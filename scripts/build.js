// Builds the addon into prebuilds/, puts ONNX Runtime beside it, and compiles the TypeScript.
import { copyFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { packageFolder, root, run, stop } from './packages.js';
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
const [theirs = '', ours = ''] = RUNTIME[process.platform] ?? [];
const source = join(packageFolder('onnxruntime-node'), 'bin', 'napi-v6', process.platform, process.arch, theirs);
if (!theirs || !existsSync(source)) {
  stop(`ONNX Runtime has no build for ${platform}. Use Linux, Windows, or macOS on Apple silicon.`);
}
const missing = missingTools();
if (missing.length > 0) stop(`cannot build the native addon. ${missing.join(' ')} Then run "npm install" again.`);

const folder = join(root, 'prebuilds', platform);
rmSync(folder, { recursive: true, force: true });
const cmakeJs = process.platform === 'win32' ? 'cmake-js.cmd' : 'cmake-js';
run('prebuildify', ['--napi', '--strip', '--node-gyp', cmakeJs, '--target', 'ragproof'], {
  CMAKE_BUILD_PARALLEL_LEVEL: String(availableParallelism()),
});

// Two libraries with one soname cannot share a process, and the host program may load ONNX Runtime too.
const library = readFileSync(source);
if (process.platform === 'linux') {
  for (let at = library.indexOf(theirs); at >= 0; at = library.indexOf(theirs, at)) library.write(ours, at);
}
writeFileSync(join(folder, ours), library);
copyFileSync(join(root, 'cpp', 'third_party', 'onnxruntime', 'LICENSE'), join(folder, 'LICENSE.onnxruntime'));
copyFileSync(join(packageFolder('usearch'), 'LICENSE'), join(folder, 'LICENSE.usearch'));

run('tsc', []);
