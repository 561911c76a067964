/** Runs one audit in a process of its own, and prints its time and peak memory. */

import { type AuditOptions, audit, setThreads } from '../dist/index.js';
import { useInstructionSet } from '../dist/native/machine.js';
import { peakBytes } from './peak.js';

const { threads, isa, ...options } = JSON.parse(process.argv[2] ?? '') as AuditOptions & {
  threads: number;
  isa: string;
};
setThreads(threads);
useInstructionSet(isa);
const started = performance.now();
let loaded: number | undefined;
await audit({
  ...options,
  device: 'cpu',
  onProgress({ label }) {
    if (label === 'Attacking') loaded ??= performance.now();
  },
});
const since = (time: number): number => (performance.now() - time) / 1000;
console.log(JSON.stringify({ seconds: since(started), working: since(loaded ?? started), bytes: peakBytes() }));
