import { setImmediate } from 'node:timers/promises';

const TURN_MS = 5;

/** A function to await inside a long loop. It lets the event loop run every few milliseconds. */
export function pacer(): () => Promise<void> | undefined {
  let due = performance.now() + TURN_MS;
  async function pause(): Promise<void> {
    await setImmediate();
    due = performance.now() + TURN_MS;
  }
  return () => (performance.now() < due ? undefined : pause());
}

/** Consecutive views of `bytes`, with pauses between them. */
export async function* slices(bytes: Buffer): AsyncIterable<Buffer> {
  const size = 1 << 15;
  const pace = pacer();
  for (let start = 0; start < bytes.length; start += size) {
    yield bytes.subarray(start, start + size);
    await pace();
  }
}
