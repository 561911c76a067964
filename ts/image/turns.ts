import { setImmediate } from 'node:timers/promises';

const PIXELS_PER_TURN = 1 << 18;

/** Works through an image's pixels a few milliseconds at a time, so that the event loop keeps turning. */
export async function inTurns(pixels: number, work: (start: number, end: number) => void): Promise<void> {
  for (let start = 0; start < pixels; start += PIXELS_PER_TURN) {
    work(start, Math.min(start + PIXELS_PER_TURN, pixels));
    await setImmediate();
  }
}
