/** The Python side of the benchmark: PyTorch, OpenVINO, ONNX Runtime and FAISS, in a process that waits between runs. */

import { type ChildProcessByStdio, spawn, spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { packagePath } from '../dist/base/package.js';
import { instructionSets } from '../dist/native/machine.js';

/** Installs the peers from PyPI into an ignored folder, once. Gives that folder's Python. */
export function installPeers(): string {
  const folder = packagePath('.bench', 'peers');
  const python = process.platform === 'win32' ? join(folder, 'Scripts', 'python.exe') : join(folder, 'bin', 'python');
  const requirements = packagePath('bench', 'peers', 'requirements.txt');
  const [wanted, stamp] = [readFileSync(requirements, 'utf8'), join(folder, 'installed.txt')];
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === wanted) return python;
  console.error(`Installing the peers in ${folder}. This takes a few minutes and several gigabytes, once.`);
  const run = (program: string, ...args: string[]): boolean =>
    spawnSync(program, args, { stdio: ['ignore', 2, 2] }).status === 0;
  if (!run('python3', '-m', 'venv', folder) || !run(python, '-m', 'pip', 'install', '--quiet', '-r', requirements)) {
    throw new Error('The peers could not be installed. They need Python 3.10 or later, with venv and pip.');
  }
  writeFileSync(stamp, wanted);
  return python;
}

/** What holds PyTorch, OpenVINO and FAISS to the instruction set that `--isa avx2` holds ragproof to. */
const ONLY_AVX2 = {
  ATEN_CPU_CAPABILITY: 'avx2',
  ONEDNN_MAX_CPU_ISA: 'AVX2',
  MKL_ENABLE_INSTRUCTIONS: 'AVX2',
  FAISS_OPT_LEVEL: 'avx2',
  FAISS_SIMD_LEVEL: 'AVX2',
};

export class Peer implements Disposable {
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #replies: AsyncIterator<string>;

  constructor(
    private readonly python: string,
    private readonly threads: number,
  ) {
    // Settings that pin OpenBLAS to an older CPU's kernels would handicap FAISS.
    const { OPENBLAS_CORETYPE: _core, OPENBLAS_L2_SIZE: _cache, ...inherited } = process.env;
    const { active, supported } = instructionSets();
    const env = {
      ...inherited,
      ...(active === 'avx2' && active !== supported[0] && ONLY_AVX2),
      OMP_NUM_THREADS: String(threads),
      TRANSFORMERS_VERBOSITY: 'error',
      HF_HUB_DISABLE_PROGRESS_BARS: '1',
    };
    this.#child = spawn(python, [packagePath('bench', 'peers', 'serve.py')], {
      stdio: ['pipe', 'pipe', 'inherit'],
      env,
    });
    this.#replies = createInterface(this.#child.stdout)[Symbol.asyncIterator]();
  }

  /** Another process, so that its peak memory is one job's alone. */
  fresh(): Peer {
    return new Peer(this.python, this.threads);
  }

  /** Calls `module.function` of bench/peers. */
  async call<T>(name: string, args: object = {}): Promise<T> {
    this.#child.stdin.write(`${JSON.stringify({ name, args })}\n`);
    const reply = await this.#replies.next();
    if (reply.done) throw new Error(`The peer stopped during ${name}. Its own message is above.`);
    return JSON.parse(reply.value) as T;
  }

  /** For a function that returns work to time. Each call of the result runs that work once, and gives its seconds. Nothing, for work that the peer cannot do. */
  async prepare(name: string, args: object): Promise<(() => Promise<number>) | undefined> {
    const job = await this.call<number | null>(name, args);
    return job === null ? undefined : () => this.call<number>('serve.time', { job });
  }

  /** The same for a job of exported.py in each runtime, under a label that says which setting was its fastest. */
  async prepareExported(job: string, args: object): Promise<Record<string, () => Promise<number>>> {
    const prepared: Record<string, () => Promise<number>> = {};
    for (const runtime of await this.call<string[]>('runtimes.names')) {
      const run = await this.prepare(`exported.${job}`, { ...args, runtime });
      if (run) prepared[`${runtime} (${await this.call<string>('runtimes.setting', { runtime })})`] = run;
    }
    return prepared;
  }

  [Symbol.dispose](): void {
    this.#child.stdin.end();
  }
}
