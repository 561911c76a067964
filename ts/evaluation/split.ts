/** Divides the photos, so that none serves two of building, calibrating and testing. */
import { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { type LabelledPhoto, readPatchLabels } from '../data/patch-labels.js';
import type { PhotoCounts } from '../report/evaluation/types.js';
import type { Detector } from '../screen/detector.js';
import { Intake } from '../screen/intake.js';
import type { Protocol } from './options.js';

const COUNT = 400;
const CALIBRATION = 300;
/** The highest of fewer scores than this is reached by more than 1% of new photos. */
const LEAST_CALIBRATION = 99;

export interface Split {
  /** Without labels, those marked `patched` are still to be pasted on. */
  readonly test: readonly LabelledPhoto[];
  readonly calibration: readonly string[];
  readonly counts: PhotoCounts;
}

/** Only paths are kept, and no more files are opened than are needed. */
export async function splitPhotos(
  files: readonly string[],
  protocol: Protocol,
  detectors: readonly Detector[],
  task: TaskOptions,
): Promise<Split> {
  const { labels, seed } = protocol;
  const intake = new Intake(detectors, task);
  const labelled = labels === undefined ? undefined : await admitLabelled(labels, protocol, intake, task);
  const wanted = cleanWanted(protocol, labelled?.photos);
  if (wanted > 0 && files.length === 0) {
    throw new InputError(
      `${labels}: it has no clean photo, and a detection rate means nothing without the false-positive rate. Name clean photos with --images.`,
    );
  }
  const spare = protocol.calibration ?? CALIBRATION;

  // Photos that set the database's threshold cannot test it, but they may set another.
  const fresh: string[] = [];
  const calibrated: string[] = [];
  const total = Math.min(files.length, wanted + spare);
  for (const file of new Draws(seed, 'photos').shuffled(files)) {
    if (fresh.length >= wanted && fresh.length + calibrated.length >= wanted + spare) break;
    const photo = await intake.admit(file);
    if (photo) (photo.calibrated ? calibrated : fresh).push(file);
    task.onProgress?.({ label: 'Choosing photos', done: Math.min(fresh.length, total), total, unit: 'photos' });
  }
  const leftOut = { ...intake.leftOut, calibrated: calibrated.length + (labelled?.calibrated ?? 0) };
  const reasons = [intake.describe(), calibrated.length && `${calibrated.length} that set its threshold`].filter(
    Boolean,
  );
  const aside = reasons.length > 0 ? ` (left out: ${reasons.join(', ')})` : '';
  if (fresh.length < (protocol.count === undefined ? Math.min(wanted, labelled ? 1 : 2) : wanted)) {
    throw new InputError(
      `--images has ${fresh.length} photos to test on${aside}, which is too few. Add photos, or lower --count.`,
    );
  }
  const taken =
    labelled || protocol.count ? Math.min(wanted, fresh.length) : Math.min(wanted, fresh.length - (fresh.length % 2));
  const left = [...calibrated, ...fresh.slice(taken)].slice(0, spare);
  if (left.length < (protocol.calibration ?? 0)) {
    throw new InputError(
      `--calibration asks for ${spare} photos, but the test leaves ${left.length}${aside}. Add photos to --images, or lower --calibration or --count.`,
    );
  }
  const calibration = protocol.calibration === undefined && left.length < LEAST_CALIBRATION ? [] : left;
  const test = [
    ...(labelled?.photos ?? []),
    ...fresh.slice(0, taken).map((file, index) => ({ file, patched: !labelled && index % 2 === 1, boxes: [] })),
  ];
  const patched = test.filter((photo) => photo.patched).length;
  return {
    test,
    calibration,
    counts: { clean: test.length - patched, patched, calibration: calibration.length, leftOut },
  };
}

/** How many test photos `images` must supply. */
function cleanWanted({ count = COUNT }: Protocol, labelled: readonly LabelledPhoto[] | undefined): number {
  if (!labelled) return count;
  return labelled.every(({ patched }) => patched) ? Math.ceil(count / 2) : 0;
}

/** All of them, or with a `count` up to half as many of each sort. */
async function admitLabelled(
  labels: string,
  { count, seed }: Protocol,
  intake: Intake,
  { onProgress }: TaskOptions,
): Promise<{ photos: LabelledPhoto[]; calibrated: number }> {
  const listed = new Draws(seed, 'labelled').shuffled(await readPatchLabels(labels));
  const most = Math.floor((count ?? Number.POSITIVE_INFINITY) / 2);
  const [patched, clean]: [LabelledPhoto[], LabelledPhoto[]] = [[], []];
  let calibrated = 0;
  for (const [index, photo] of listed.entries()) {
    const sort = photo.patched ? patched : clean;
    const admitted = sort.length < most ? await intake.admit(photo.file) : undefined;
    if (admitted?.calibrated) calibrated++;
    else if (admitted) sort.push(photo);
    onProgress?.({ label: 'Checking labelled photos', done: index + 1, total: listed.length, unit: 'photos' });
  }
  if (patched.length === 0)
    throw new InputError(`${labels}: it has no patched photo that can be used. Label some as patched.`);
  return { photos: [...patched, ...clean], calibrated };
}
