/** Loaded ahead of the example server, in its process. Each message is answered with the figures since the last. */
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setThreads } from '../dist/index.js';
import { peakBytes } from './peak.js';

export interface Probe {
  /** The longest gap between two ticks of a 1 ms timer. */
  readonly stallMs: number;
  /** Since the process began. */
  readonly peakBytes: number;
}

setThreads(Number(process.env.BENCH_THREADS));
const delays = monitorEventLoopDelay({ resolution: 1 });
delays.enable();
process.on('message', () => {
  process.send?.({ stallMs: delays.max / 1e6, peakBytes: peakBytes() } satisfies Probe);
  delays.reset();
});
