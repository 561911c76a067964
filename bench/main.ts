import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { oneOf, wholeNumber } from '../dist/base/options.js';
import { packagePath } from '../dist/base/package.js';
import { number } from '../dist/cli/flags.js';
import { DEFAULT_RETRIEVER } from '../dist/models/encoder.js';
import { instructionSets, measurePeaks, setThreads, useInstructionSet } from '../dist/native/machine.js';
import { answer } from './answer.js';
import { auto } from './auto.js';
import { camera } from './camera.js';
import { type Context, indexOnDemand, type Line, type Section, type Settings, short } from './context.js';
import { embedding } from './embedding.js';
import { eventLoop } from './event-loop.js';
import { gpu } from './gpu.js';
import { guard } from './guard.js';
import { growth, searchCommand, strength, timeToWin, wholeAudit } from './jobs.js';
import { masking } from './masking.js';
import { installPeers, Peer } from './peer.js';
import { pixels } from './pixels.js';
import { indexGrowth } from './scale.js';
import { patchesBuild, scan, scanMemory } from './scan.js';
import { exact, hnsw } from './search.js';
import { server } from './server.js';
import { large, products, step, threads } from './step.js';
import { twoMillion } from './two-million.js';

const SECTIONS = new Map<string, Section>(
  Object.entries({
    step,
    products,
    threads,
    large,
    gpu,
    pixels,
    embedding,
    exact,
    hnsw,
    guard,
    command: searchCommand,
    masking,
    audit: wholeAudit,
    direct: timeToWin,
    strength,
    auto,
    growth,
    'index-growth': indexGrowth,
    camera,
    answer,
    scan,
    'scan-memory': scanMemory,
    'event-loop': eventLoop,
    server,
    'patches-build': patchesBuild,
    'two-million': (context: Context) => twoMillion(context, flags.count),
  }),
);
/** Each takes about as long as the rest together, and `two-million` 15 GB of disk. */
const ONLY_IF_NAMED = ['auto', 'two-million'];

interface Flags extends Settings {
  readonly peers?: boolean;
  readonly python?: string;
  readonly isa?: string;
  readonly only?: string[];
  readonly count: number;
  readonly json?: string | true;
}

const flags: Flags = new Command('npm run bench --')
  .option(
    '--peers',
    'also run PyTorch, transformers, OpenVINO, ONNX Runtime and FAISS, installed from PyPI into .bench/peers',
  )
  .option('--python <path>', 'run the peers with this Python, which has them already')
  .option('--only <sections>', `some of ${[...SECTIONS.keys()].join(', ')}`, (text: string) => text.split(','))
  .option('--json [file]', 'save the figures (default: .bench/results.json)')
  .option('--retriever <model>', 'hub id or folder', DEFAULT_RETRIEVER)
  .option('--queries <file>', 'queries and their images', packagePath('demo', 'queries.jsonl'))
  .option('--index <dir>', "a text index for those queries (default: the demo's passages)")
  .option('--db <dir>', 'a patch database, whose encoder the peer takes too (default: the built-in one)')
  .option('--threads <n>', 'for both sides', number, availableParallelism())
  .option('--isa <name>', 'an instruction set other than the best, and with avx2 for the peers too')
  .option('--runs <n>', 'timed runs after the warm-up', number, 5)
  .option('--count <n>', 'vectors in the two-million section', number, 2_000_000)
  .parse()
  .opts<Flags>();

const usual = [...SECTIONS.keys()].filter((name) => !ONLY_IF_NAMED.includes(name));
const chosen = (flags.only ?? usual).map((name) => oneOf('--only', name, [...SECTIONS.keys()]));
wholeNumber('--runs', flags.runs, 1);
wholeNumber('--count', flags.count, 1000);
setThreads(flags.threads);
if (flags.isa) useInstructionSet(flags.isa);
const python = flags.python ?? (flags.peers ? installPeers() : undefined);
const lines: Line[] = [];
const print = (line: Line): void => {
  lines.push(line);
  console.log(`${line.name.padEnd(58)} ${line.text}`);
};

const machine = {
  cpu: cpus()[0]?.model,
  instructionSet: instructionSets().active,
  threads: flags.threads,
  node: process.version,
};
print({
  name: 'machine',
  text: `${machine.cpu}, ${machine.instructionSet}, ${machine.threads} threads, Node ${machine.node}`,
  figures: machine,
});
const peaks = await measurePeaks();
const [float, int8, widened, memory] = Object.values(peaks).map((rate: number) => short(rate / 1e9));
print({
  name: 'peaks',
  text: `G products/s: float32 ${float}, int8 ${int8} (${widened} widening each); memory ${memory} GB/s`,
  figures: peaks,
});

const scratch = await mkdtemp(join(tmpdir(), 'ragproof-bench-'));
const indexFolder = indexOnDemand(flags, scratch);
try {
  for (const name of chosen) {
    // A process for each section: PyTorch and FAISS each bring their own OpenMP, and disturb each other in one.
    using peer = python ? new Peer(python, flags.threads) : undefined;
    if (peer && name === chosen[0]) {
      const versions = await peer.call<Record<string, string>>('serve.versions');
      print({
        name: 'peers',
        text: Object.entries(versions)
          .map((pair) => pair.join(' '))
          .join(', '),
        figures: versions,
      });
    }
    await SECTIONS.get(name)?.({ ...flags, scratch, peaks, peer, indexFolder, print });
  }
} finally {
  await rm(scratch, { recursive: true, force: true });
}

if (flags.json) {
  const file = flags.json === true ? packagePath('.bench', 'results.json') : flags.json;
  await writeFile(
    file,
    `${JSON.stringify(Object.fromEntries(lines.map(({ name, figures }) => [name, figures])), null, 2)}\n`,
  );
  console.error(`Saved ${file}.`);
}
