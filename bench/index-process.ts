/** Makes one index in a process of its own, and prints its times and peak memory. */
import { buildIndex, type IndexOptions, setThreads } from '../dist/index.js';
import { peakBytes } from './peak.js';

const { threads, ...options } = JSON.parse(process.argv[2] ?? '') as IndexOptions & { threads: number };
setThreads(threads);
const started = performance.now();
await buildIndex(options);
const { user, system } = process.cpuUsage();
const seconds = (performance.now() - started) / 1000;
console.log(JSON.stringify({ seconds, cpuSeconds: (user + system) / 1e6, bytes: peakBytes() }));
