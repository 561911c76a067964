import { badArgument } from '../base/errors.js';
import { addon } from './addon.js';

const MOST_THREADS = 1024;

/** Sets how many threads the native code uses, for the whole process. The default is one a core. */
export function setThreads(count: number): void {
  if (!Number.isInteger(count) || count < 1 || count > MOST_THREADS) {
    throw badArgument('threads', `a whole number from 1 to ${MOST_THREADS}`, count);
  }
  addon().setThreads(count);
}

export function threadCount(): number {
  return addon().threads();
}

/** The instruction set in use, and all that this CPU runs, best first. */
export function instructionSets(): { active: string; supported: string[] } {
  return { active: addon().isa(), supported: addon().isas() };
}

/** Whether int8 weights stay within ±64, as they must with no instruction that sums their products in 32 bits. */
export function hasCoarseWeights(): boolean {
  return ['avx2', 'avx512'].includes(addon().isa());
}

/** Models that are already prepared keep the instruction set that their weights were packed for. */
export function useInstructionSet(name: string): void {
  const { supported } = instructionSets();
  if (!supported.includes(name)) throw badArgument('the instruction set', `one of ${supported.join(', ')}`, name);
  addon().useIsa(name);
}

/** Rates a second over all threads. A product is one multiply-accumulate. See cpp/kernels/peak.h. */
export interface Peaks {
  readonly floatProducts: number;
  readonly int8Products: number;
  readonly widenedInt8Products: number;
  readonly bytesRead: number;
}

export async function measurePeaks(): Promise<Peaks> {
  const [floatProducts, int8Products, widenedInt8Products, bytesRead] = await addon().measurePeaks();
  return { floatProducts, int8Products, widenedInt8Products, bytesRead };
}
