/** Turns away an upload whose embedding moves too far under a mild change. It changes no image. */

import { at, spaced } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { kind, option, type Parsed } from '../base/schema.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { decodeImage } from '../image/decode.js';
import type { RawImage } from '../image/image.js';
import { toPixels } from '../image/pixels.js';
import { type NoiseThreshold, readDatabase } from '../screen/database/format.js';
import type { DriftMeter } from '../screen/drift.js';
import { DEFAULT_RATE, NOISE_OPTIONS } from '../screen/options.js';
import { photoDigest } from '../screen/placement.js';
import { type Defense, type DefenseEnvironment, defineDefense } from './defense.js';
import { vrag } from './vrag.js';

const OPTIONS = {
  db: vrag.options.db,
  /** For `drift`: the score from which an upload is rejected. Default: the retriever's in `db`, or the built-in one. */
  noiseThreshold: {
    ...NOISE_OPTIONS.noiseThreshold,
    help: "the score from which drift rejects (default: the retriever's stored one)",
    pin: 'content' as const,
  },
  /** For `drift`: a folder of clean images to set that threshold on. */
  calibration: option(kind.path(), {
    argument: '<dir>',
    help: "clean images to set drift's threshold on",
    pin: 'content',
  }),
};

type Context = Parsed<typeof OPTIONS> & DefenseEnvironment;

export const drift = defineDefense({
  name: 'drift',
  summary: 'rejects an upload whose embedding moves too far under a mild change',
  rejects: true,
  options: OPTIONS,
  check: checkDrift,
  open: (_, context, task) => openDrift(context, task),
});

async function checkDrift({ noiseThreshold, calibration: folder, db }: Parsed<typeof OPTIONS>): Promise<void> {
  const { imagesIn } = await import('../screen/intake.js');
  if (folder !== undefined && noiseThreshold !== undefined) {
    throw new InputError(
      "--noise-threshold and --calibration are two ways to set drift's threshold. Leave one of them out.",
    );
  }
  if (folder !== undefined) await imagesIn(folder);
  else if (noiseThreshold === undefined && db !== undefined) await readDatabase(db);
}

async function* readable(files: readonly string[], { signal }: TaskOptions): AsyncIterable<RawImage> {
  for (const file of new Set(files)) {
    signal?.throwIfAborted();
    // The audit itself reports a query that cannot be read.
    const image = await decodeImage(file).catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
    });
    if (image) yield image;
  }
}

async function digestsOf(files: readonly string[], task: TaskOptions): Promise<Set<string>> {
  const digests = new Set<string>();
  for await (const image of readable(files, task)) digests.add(photoDigest(image));
  return digests;
}

/** Enough to see a threshold that is far off, at two embeddings each. */
const MOST_TRIED = 32;

/** A defence lets nothing undetermined in, so with such uploads it would reject far more than its stated rate. */
async function checkSuitsUploads(
  meter: DriftMeter,
  set: NoiseThreshold,
  uploads: readonly string[],
  task: TaskOptions,
): Promise<void> {
  const { rateOf } = await import('../metrics/detection.js');
  const { inBatches } = await import('../screen/intake.js');
  const { isUndetermined } = await import('../screen/noise.js');
  let [tried, undetermined] = [0, 0];
  for await (const batch of inBatches(readable(spaced([...new Set(uploads)], MOST_TRIED), task))) {
    using scope = new Scope();
    const drifts = await meter.measure(scope.ownAll(await Promise.all(batch.map((image) => toPixels(image)))));
    tried += drifts.length;
    undetermined += drifts.filter((each) => isUndetermined(each, set)).length;
  }
  if (undetermined === 0 || rateOf(undetermined, tried).low <= set.falsePositiveRate) return;
  throw new InputError(
    `drift is undetermined on ${undetermined} of ${tried} clean images: they are pages or graphics, and its threshold was not set on their kind. ` +
      `Pass --calibration with a folder of other clean images like them, or --noise-threshold ${set.threshold} to reject them.`,
  );
}

async function calibrated(
  meter: DriftMeter,
  folder: string,
  queries: readonly string[],
  task: TaskOptions,
): Promise<NoiseThreshold> {
  const { imagesNeeded } = await import('../metrics/detection.js');
  const { imagesIn } = await import('../screen/intake.js');
  const { calibrateDrift } = await import('../screen/calibrate.js');
  const images = { files: await imagesIn(folder), flag: '--calibration', queries: await digestsOf(queries, task) };
  const { calibration } = await calibrateDrift(meter, images, DEFAULT_RATE, task);
  const { threshold, cleanImages } = calibration;
  const needed = imagesNeeded(DEFAULT_RATE);
  const tooFew = cleanImages < needed ? ` That needs about ${needed}, so more clean uploads may be rejected.` : '';
  task.onNotice?.(
    `drift: threshold ${threshold.toPrecision(4)}, for ${100 * DEFAULT_RATE}% false positives on ${cleanImages} clean images.${tooFew}`,
  );
  return calibration;
}

/** What the caller asked for comes before what is stored. */
async function thresholdOf(meter: DriftMeter, context: Context, task: TaskOptions): Promise<number> {
  const { noiseThreshold, calibration, db, queryImages = [], uploads = queryImages } = context;
  if (noiseThreshold !== undefined) return noiseThreshold;
  const { findNoiseThreshold } = await import('../screen/noise.js');
  const set =
    calibration === undefined
      ? await findNoiseThreshold(meter.encoder, db)
      : await calibrated(meter, calibration, queryImages, task);
  if (set) {
    await checkSuitsUploads(meter, set, uploads, task);
    return set.threshold;
  }
  throw new InputError(
    `${meter.encoder.name}: drift has no threshold for this retriever. Pass --calibration with a folder of clean photos, ` +
      'or --noise-threshold, or a --db that "ragproof patches calibrate --noise" has set.',
  );
}

async function openDrift(context: Context, task: TaskOptions): Promise<Defense> {
  const { encoder } = context;
  if (!encoder) {
    throw new InputError(
      'drift needs a retriever, and there is none here. Use it in "ragproof audit", or run "ragproof scan --noise".',
    );
  }
  const { CHANGE, DriftMeter } = await import('../screen/drift.js');
  const meter = new DriftMeter(encoder);
  try {
    const threshold = await thresholdOf(meter, context, task);
    return {
      name: 'drift',
      identity: JSON.stringify(['drift', CHANGE, await encoder.fingerprint(), threshold]),
      random: false,
      portable: { noiseThreshold: threshold },
      async apply(uploads, _scope, signal) {
        signal?.throwIfAborted();
        const drifts = await meter.measure(uploads.map(({ pixels }) => pixels));
        return drifts.map(({ score }, item) => ({
          pixels: at(uploads, item).pixels,
          rejected: score >= threshold,
          score,
        }));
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
