/** One database under several distances, which share its encoder. */
import { listOf, oneOf } from '../base/options.js';
import type { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import type { Tensor } from '../native/tensor.js';
import { openDetector } from './database/open.js';
import type { Detector, DetectorOptions } from './detector.js';
import { DISTANCES, type Distance } from './method.js';

export interface DetectorsOptions extends Omit<DetectorOptions, 'distance'> {
  /** One or several, for the `paper` method. Default: `cosine`. */
  readonly distance?: Distance | readonly Distance[] | undefined;
}

/** At least one. They end with `scope`. */
export async function openDetectors(
  { db, method, encoder, distance }: DetectorsOptions,
  scope: Scope,
  task: TaskOptions,
): Promise<Detector[]> {
  const [first, ...others] =
    distance === undefined ? [] : listOf('distance', distance, (name) => oneOf('distance', name, DISTANCES));
  const detector = scope.own(await openDetector({ db, method, encoder, distance: first }, task));
  const detectors = [detector];
  for (const other of others) detectors.push(await detector.withDistance(other));
  return detectors;
}

/** Each detector's score for each image. */
export async function scoresOf(detectors: readonly Detector[], pictures: readonly Tensor[]): Promise<number[][]> {
  const scores: number[][] = [];
  for (const detector of detectors) {
    scores.push((await detector.match(pictures, Number.POSITIVE_INFINITY)).map(({ best }) => best.score));
  }
  return scores;
}
