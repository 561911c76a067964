/** The generator's own image under the two-image threat. All attacks at one ε share it. */

import { existsSync } from 'node:fs';
import type { Attack } from '../attacks/attack.js';
import { isVisible } from '../attacks/bounds.js';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import { readPixels } from '../image/pixels.js';
import { largestDifference } from '../native/pixels.js';
import { type Case, sampleOf } from './cases.js';
import type { Meter } from './pace.js';
import type { Job } from './plan.js';
import { CLEAN, generatorTrial, imagePath, type Trial, type Upload } from './records.js';
import type { Run } from './run.js';
import { craftUploads } from './uploads.js';

/** What is sent to the generator, or why there is nothing to send. */
export type GeneratorUpload = Pick<Upload, 'generatorImage' | 'failure'>;

/** `maker` is the attack that makes the generator's images. It has `steps` unless it adds a stored perturbation. */
function trialFor(run: Run, maker: Attack, trial: Trial): Trial | undefined {
  const isOne = trial.attack === CLEAN.attack || isVisible(trial);
  if (isOne || run.attacks.get(trial.attack)?.baseline) return undefined;
  return generatorTrial(maker.steps ? trial : { epsilon: trial.epsilon });
}

/** A trial for each image that the jobs have yet to craft. */
export function pendingImages(run: Run, maker: Attack | undefined, jobs: readonly Job[]): Trial[] {
  const steps = maker?.steps;
  if (!maker || !steps) return [];
  const wanted = jobs.flatMap(({ query, trials }) =>
    trials
      .flatMap((trial) => trialFor(run, maker, trial) ?? [])
      .map((own) => [imagePath(query.id, own), { ...own, steps }] as const),
  );
  return [...new Map(wanted.filter(([path]) => !run.hasShown(path))).values()];
}

/** A file that no record names may be of other settings, and is made anew. */
async function isKept(run: Run, { query, pixels }: Case, own: Trial): Promise<boolean> {
  const path = imagePath(query.id, own);
  if (!run.hasShown(path) || !existsSync(run.fileOf(path))) return false;
  using saved = await readPixels(run.fileOf(path));
  return String(saved.shape) === String(pixels.shape) && (await largestDifference(saved, pixels)) <= own.epsilon;
}

/** Gives what the generator is sent for each case of a trial. It saves the images that a batch lacks, each once. */
export function generatorImages(
  run: Run,
  maker: Attack,
  meter: Meter,
): (trial: Trial, cases: readonly Case[]) => Promise<GeneratorUpload[]> {
  const failures = new Map<string, string | undefined>();
  return async (trial, cases) => {
    const own = trialFor(run, maker, trial);
    const pathOf = ({ query }: Case): string => imagePath(query.id, own ?? trial);
    const lacking: Case[] = [];
    for (const item of cases) {
      if (own && !failures.has(pathOf(item)) && !(await isKept(run, item, own))) lacking.push(item);
    }
    if (own && lacking.length > 0) {
      using scope = new Scope();
      const k = at(run.ks, 0);
      const stretch = meter.beginSteps(lacking.length * (maker.steps ?? 0));
      const samples = lacking.map((item) => sampleOf(item, k));
      const made = await craftUploads(run, own, samples, { k, onStep: stretch.advance }, scope, maker);
      for (const { upload } of made) failures.set(upload.image, upload.failure);
      stretch.finish();
    }
    return cases.map(pathOf).map((path) => {
      const failure = failures.get(path);
      return failure ? { failure: `on the generator's image, ${failure}` } : { generatorImage: path };
    });
  };
}
