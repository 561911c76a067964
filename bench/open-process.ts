/** Opens an index in a process of its own. With queries, it also searches, at the effort that every command uses. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { at, range, sum } from '../dist/base/arrays.js';
import { setThreads } from '../dist/index.js';
import { MappedIndex } from '../dist/native/vector-index.js';
import { readIndexManifest } from '../dist/rag/folder/format.js';
import { openKnowledgeBase } from '../dist/rag/folder/read.js';

export interface Cost {
  readonly seconds: number;
  readonly cpuSeconds: number;
}

export interface Opened {
  readonly open: Cost;
  /** Resident memory, before and after. */
  readonly before: number;
  readonly bytes: number;
}

export interface Searched {
  readonly query: Cost;
  readonly exact: Cost;
  readonly recalls: readonly { readonly k: number; readonly recall: number }[];
}

const KS = [1, 10, 100];

async function costOf<T>(work: () => Promise<T>, items = 1): Promise<[T, Cost]> {
  const [started, used] = [performance.now(), process.cpuUsage()];
  const result = await work();
  const { user, system } = process.cpuUsage(used);
  return [result, { seconds: (performance.now() - started) / 1e3 / items, cpuSeconds: (user + system) / 1e6 / items }];
}

const job = JSON.parse(process.argv[2] ?? '') as { folder: string; threads: number; cache: string; queries?: string };
process.env.XDG_CACHE_HOME = job.cache;
setThreads(job.threads);
const before = process.memoryUsage.rss();
const manifest = await readIndexManifest(job.folder);
const [base, open] = await costOf(() => openKnowledgeBase(job.folder, manifest));
const opened: Opened = { open, before, bytes: process.memoryUsage.rss() };

async function search(file: string): Promise<Searched> {
  const { entries, dimensions, files } = manifest;
  const values = new Float32Array(new Uint8Array(await readFile(file)).buffer);
  const queries = range(values.length / dimensions).map((row) =>
    values.slice(row * dimensions, (row + 1) * dimensions),
  );
  const [, query] = await costOf(async () => {
    for (const each of queries) await base.entries.search([each], 10);
  }, queries.length);

  using unlinked = new MappedIndex(join(job.folder, files.text.name), entries, dimensions);
  const truth = await unlinked.search(queries, at(KS, -1), 0);
  const [, exact] = await costOf(() => unlinked.search(queries.slice(0, 1), 10, 0));
  const recalls = [];
  for (const k of KS) {
    const found = (await base.entries.search(queries, k)).map((hits, index) => {
      const wanted = new Set(Array.from(at(truth, index).rows.subarray(0, k), (row) => `p${row}`));
      return hits.filter(({ id }) => wanted.has(id)).length;
    });
    recalls.push({ k, recall: sum(found) / (k * queries.length) });
  }
  return { query, exact, recalls };
}

console.log(JSON.stringify({ ...opened, ...(job.queries && (await search(job.queries))) }));
base[Symbol.dispose]();
