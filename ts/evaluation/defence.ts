/** What an evaluation asks of the thing that it evaluates. Each defence is a row of the results. */
import type { Box } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';
import type { Judgement, Screening } from '../screen/verdict.js';

export interface Outcome {
  /** `null` from a filter that detects nothing. */
  readonly verdict: Screening['verdict'] | null;
  /** Higher is more suspect. */
  readonly score: number | null;
  readonly boxes: readonly Box[];
  /** `null` where reused work makes the time too short. */
  readonly seconds: number | null;
  readonly vlm?: Judgement | undefined;
}

export interface Defence {
  readonly name: string;
  readonly settings: Readonly<Record<string, string | number>>;
  readonly threshold: number | null;
  /** The score that 1% of clean photos reach. */
  readonly thresholdAt1Percent: number | null;
  /** Every defence in turn is given the same array, so that they can share work on it. */
  apply(pictures: readonly Tensor[], signal: AbortSignal | undefined): Promise<Outcome[]>;
  /** What a classifier gets in place of the image, if anything. The caller disposes of it. */
  restore(picture: Tensor, outcome: Outcome): Promise<Tensor | undefined>;
}

export async function timed<T>(work: () => Promise<T>): Promise<{ result: T; seconds: number }> {
  const start = performance.now();
  return { result: await work(), seconds: (performance.now() - start) / 1000 };
}
