import { setImmediate } from 'node:timers/promises';

const TURN_MS = 4;

/** Gives a function for a long loop to await, which lets the event loop turn every few milliseconds. */
export function breather(): () => Promise<void> {
  let last = performance.now();
  return async () => {
    if (performance.now() - last < TURN_MS) return;
    await setImmediate();
    last = performance.now();
  };
}
