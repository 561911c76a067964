import { setTimeout } from 'node:timers/promises';
import { screenOn } from '../../dist/screen/screen.js';
import { fakeDetector, pipelineOn } from './setup.js';

export async function until(holds) {
  while (!(await holds())) await setTimeout(2);
}

/**
 * A screen whose model waits for `release`. `started` gives its first batch.
 * `decoded` counts the decodes begun and done, and the most that were begun and had no verdict yet.
 */
export async function heldScreen(t, bounds = {}) {
  const detector = fakeDetector();
  const { match } = detector;
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const started = new Promise((resolve) => {
    detector.match = async (pictures, threshold) => {
      resolve(pictures);
      await released;
      return match(pictures, threshold);
    };
  });

  const pipeline = await pipelineOn(detector);
  const run = pipeline.screen.bind(pipeline);
  const decoded = { total: 0, done: 0, judged: 0, most: 0 };
  pipeline.screen = (decode, use, ...rest) => {
    const counted = () => {
      decoded.most = Math.max(decoded.most, ++decoded.total - decoded.judged);
      return decode().finally(() => decoded.done++);
    };
    const judged = (...given) => {
      decoded.judged++;
      return use(...given);
    };
    return run(counted, judged, ...rest);
  };
  const screen = screenOn(pipeline, bounds);
  t.teardown(() => {
    screen.dispose();
    release();
  });
  return { screen, detector, decoded, started, release };
}
