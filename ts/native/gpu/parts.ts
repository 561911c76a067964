/** What the CUDA path needs of a machine, and how to get each part that it lacks. */
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { packagePath } from '../../base/package.js';
import { addon } from '../addon.js';
import { installation, PLATFORM } from '../platform.js';

const DRIVER = 'libcuda.so.1';
const CUDNN = 'libcudnn.so.9';
/** scripts/build.js puts it beside the addon. */
const KERNELS = 'libragproofcuda.so';
const RUNTIME = /^libonnxruntime\.so(\.\d+)*$/;
const PROVIDER = 'libonnxruntime_providers_cuda.so';
const BRIDGE = 'libonnxruntime_providers_shared.so';

const ON_THE_PATH = 'If it is installed, add its folder to LD_LIBRARY_PATH.';
const GET_PROVIDER =
  'Fetch the provider with "npm install onnxruntime-node@1.31.1" in your own project, or set RAGPROOF_GPU_RUNTIME to the folder of a GPU build of ONNX Runtime 1.24 or later.';

interface Lack {
  readonly part: 'Linux' | 'driver' | 'kernels' | 'provider' | 'CUDA libraries' | 'cuDNN';
  /** The cause and the remedy. */
  readonly problem: string;
}

/** The two libraries to open, or all that is missing. */
type Parts = { readonly kernels: string; readonly runtime: string } | { readonly lacks: readonly Lack[] };

function loads(library: string): Promise<boolean> {
  return addon()
    .loadLibrary(library)
    .then(
      () => true,
      () => false,
    );
}

export async function hasDriver(): Promise<boolean> {
  return process.platform === 'linux' && loads(DRIVER);
}

/** The named folder, or else that of each onnxruntime-node that the working folder or ragproof can import. */
function runtimeFolders(): string[] {
  const named = process.env.RAGPROOF_GPU_RUNTIME;
  if (named) return [resolve(named)];
  return [resolve('index.js'), import.meta.url].flatMap((from) => {
    try {
      const manifest = createRequire(from).resolve('onnxruntime-node/package.json');
      return join(dirname(manifest), 'bin', 'napi-v6', process.platform, process.arch);
    } catch {
      return [];
    }
  });
}

async function findRuntime(): Promise<string | Lack> {
  let cause = "ONNX Runtime's CUDA provider is not installed";
  for (const folder of runtimeFolders()) {
    const files = await readdir(folder).catch((): string[] => []);
    const library = files.find((name) => RUNTIME.test(name));
    const missing = [PROVIDER, BRIDGE].find((name) => !files.includes(name));
    if (library && !missing) return join(folder, library);
    cause = `${folder} has no ${missing ?? 'libonnxruntime.so'}`;
  }
  return { part: 'provider', problem: `${cause}. ${GET_PROVIDER}` };
}

/** The provider crashes if anything but ONNX Runtime loads it, so ldd is asked. Without ldd, ONNX Runtime will say. */
async function unresolvedBy(runtime: string): Promise<string[]> {
  const { stdout } = await promisify(execFile)('ldd', [join(dirname(runtime), PROVIDER)]).catch(() => ({ stdout: '' }));
  const names = [...stdout.matchAll(/^\s*(\S+) => not found/gm)].flatMap(([, name]) => name ?? []);
  return [...new Set(names)].filter((name) => name !== DRIVER && name !== BRIDGE && !name.startsWith('libcudnn'));
}

function kernelsRemedy(): string {
  return installation().sources
    ? `Put nvcc on the PATH, and run "npm run build" in ${packagePath()}.`
    : 'Install ragproof again from its Git URL, with nvcc on the PATH.';
}

export async function findParts(): Promise<Parts> {
  if (process.platform !== 'linux') {
    return {
      lacks: [{ part: 'Linux', problem: `There is no CUDA path for ${PLATFORM}. Use Linux.` }],
    };
  }
  const kernels = packagePath('prebuilds', PLATFORM, KERNELS);
  const runtime = await findRuntime();
  const unresolved = typeof runtime === 'string' ? await unresolvedBy(runtime) : [];
  const lacks: (Lack | false)[] = [
    !(await hasDriver()) && {
      part: 'driver',
      problem: `${DRIVER} was not found. Install NVIDIA's driver, 580 or later. Start a container with "--gpus all".`,
    },
    !existsSync(kernels) && {
      part: 'kernels',
      problem: `This copy of ragproof was built without nvcc. ${kernelsRemedy()}`,
    },
    typeof runtime !== 'string' && runtime,
    unresolved.length > 0 && {
      part: 'CUDA libraries',
      problem: `The provider needs ${unresolved.join(', ')}. Install NVIDIA's cuda-libraries package of that CUDA version. ${ON_THE_PATH}`,
    },
    !(await loads(CUDNN)) && {
      part: 'cuDNN',
      problem: `${CUDNN} was not found. Install cuDNN 9, as NVIDIA's package cudnn9-cuda-13, or cudnn9-cuda-12 for a provider of CUDA 12. ${ON_THE_PATH}`,
    },
  ];
  const found = lacks.filter((lack) => lack !== false);
  return found.length === 0 && typeof runtime === 'string' ? { kernels, runtime } : { lacks: found };
}
