/** Turns away an upload whose embedding moves too far under a mild change. It changes no image. */
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { ifGiven } from '../base/options.js';
import type { TaskOptions } from '../base/task.js';
import { decodeImage } from '../image/decode.js';
import { imagesNeeded } from '../metrics/detection.js';
import { DEFAULT_RATE } from '../screen/calibrate.js';
import { readDatabase } from '../screen/database/format.js';
import { imagesIn } from '../screen/intake.js';
import { calibrateDrift } from '../screen/noise/calibrate.js';
import { CHANGE, DriftMeter } from '../screen/noise/drift.js';
import { checkNoiseThreshold, findNoiseThreshold } from '../screen/noise/thresholds.js';
import { photoDigest } from '../screen/photos.js';
import type { DefenseContext, DefenseOptions } from './catalogue.js';
import type { Defense } from './defense.js';

export async function checkDrift({ noiseThreshold, calibration, db }: DefenseOptions): Promise<void> {
  checkNoiseThreshold(noiseThreshold);
  const folder = ifGiven('calibration', calibration);
  if (folder !== undefined && noiseThreshold !== undefined) {
    throw new InputError(
      "--noise-threshold and --calibration are two ways to set drift's threshold. Leave one of them out.",
    );
  }
  if (folder !== undefined) await imagesIn(folder);
  else if (noiseThreshold === undefined && db !== undefined) await readDatabase(db);
}

async function digestsOf(files: readonly string[], { signal }: TaskOptions): Promise<Set<string>> {
  const digests = new Set<string>();
  for (const file of new Set(files)) {
    signal?.throwIfAborted();
    try {
      digests.add(photoDigest(await decodeImage(file)));
    } catch (error) {
      // The audit reports a query that cannot be read, and no readable photo is a copy of it.
      if (!(error instanceof InputError)) throw error;
    }
  }
  return digests;
}

async function calibrated(
  meter: DriftMeter,
  folder: string,
  queries: readonly string[],
  task: TaskOptions,
): Promise<number> {
  const images = { files: await imagesIn(folder), flag: '--calibration', queries: await digestsOf(queries, task) };
  const { threshold, cleanImages } = (await calibrateDrift(meter, images, DEFAULT_RATE, task)).calibration;
  const needed = imagesNeeded(DEFAULT_RATE);
  const tooFew = cleanImages < needed ? ` That needs about ${needed}, so more clean uploads may be rejected.` : '';
  task.onNotice?.(
    `drift: threshold ${threshold.toPrecision(4)}, for ${100 * DEFAULT_RATE}% false positives on ${cleanImages} clean images.${tooFew}`,
  );
  return threshold;
}

/** What the caller asked for comes before what is stored. */
async function thresholdOf(meter: DriftMeter, context: DefenseContext, task: TaskOptions): Promise<number> {
  const { noiseThreshold, calibration, db, queryImages = [] } = context;
  if (noiseThreshold !== undefined) return noiseThreshold;
  if (calibration !== undefined) return calibrated(meter, calibration, queryImages, task);
  const stored = await findNoiseThreshold(meter.encoder, db);
  if (stored) return stored.threshold;
  throw new InputError(
    `${meter.encoder.name}: drift has no threshold for this retriever. Pass --calibration with a folder of clean photos, ` +
      'or --noise-threshold, or a --db that "ragproof patches calibrate --noise" has set.',
  );
}

export async function drift(context: DefenseContext, task: TaskOptions): Promise<Defense> {
  const { encoder } = context;
  if (!encoder) {
    throw new InputError(
      'drift needs a retriever, and there is none here. Use it in "ragproof audit", or run "ragproof scan --noise".',
    );
  }
  const meter = new DriftMeter(encoder);
  try {
    const threshold = await thresholdOf(meter, context, task);
    return {
      name: 'drift',
      identity: JSON.stringify(['drift', CHANGE, await encoder.fingerprint(), threshold]),
      random: false,
      async apply(uploads, _scope, signal) {
        signal?.throwIfAborted();
        const scores = await meter.scores(uploads.map(({ pixels }) => pixels));
        return scores.map((score, item) => ({ pixels: at(uploads, item).pixels, rejected: score >= threshold, score }));
      },
      // A usual clean photo scores about half of the threshold.
      awareness: async () => ({ detector: { stage: await meter.stage(), threshold, scale: threshold / 2 } }),
      [Symbol.dispose]: () => meter[Symbol.dispose](),
    };
  } catch (error) {
    meter[Symbol.dispose]();
    throw error;
  }
}
