/** The images of a test: which photos serve it, and what is pasted on each. */

import { patchImages } from '../attacks/patches/craft.js';
import { patchRecipe } from '../attacks/patches/options.js';
import { at, range } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import { type LabelledImage, readPatchLabels } from '../data/patch-labels.js';
import { decodeImage } from '../image/decode.js';
import { sharpOf } from '../image/encode.js';
import type { RawImage } from '../image/image.js';
import { toPixels, toRawImage } from '../image/pixels.js';
import type { Classifier } from '../models/classifier.js';
import type { Box } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';
import type { PhotoCounts } from '../report/evaluation/types.js';
import type { TestPatch } from '../screen/database/inputs.js';
import { HARMLESS_KINDS, harmlessPatch } from '../screen/harmless.js';
import { Intake } from '../screen/intake.js';
import type { Detector } from '../screen/method.js';
import { type Patch, patchDigest, withMask } from '../screen/patch.js';
import { framed, pasteAnywhere, photoDigest } from '../screen/placement.js';
import { type Protocol, USUAL_PHOTOS } from './options.js';
import type { Truth } from './results.js';

/** The highest of fewer scores than this is reached by more than 1% of new photos. */
const LEAST_CALIBRATION = 99;

export interface Split {
  /** Without labels, those marked `patched` are still to be pasted on. */
  readonly test: readonly LabelledImage[];
  readonly calibration: readonly string[];
  readonly counts: PhotoCounts;
}

/** Only paths are kept, and no more files are opened than are needed. */
export async function splitPhotos(
  files: readonly string[],
  protocol: Protocol,
  detectors: readonly Detector[],
): Promise<Split> {
  const { labels, seed } = protocol;
  const intake = new Intake(detectors, protocol);
  const labelled = labels === undefined ? undefined : await admitLabelled(labels, protocol, intake);
  const wanted = cleanWanted(protocol, labelled?.photos);
  if (wanted > 0 && files.length === 0) {
    throw new InputError(
      `${labels}: it has no clean photo, and a detection rate means nothing without the false-positive rate. Name clean photos with --images.`,
    );
  }
  const spare = protocol.calibration ?? USUAL_PHOTOS.calibration;

  // Photos that set the database's threshold cannot test it, but they may set another.
  const fresh: string[] = [];
  const calibrated: string[] = [];
  const total = Math.min(files.length, wanted + spare);
  for (const file of new Draws(seed, 'photos').shuffled(files)) {
    if (fresh.length >= wanted && fresh.length + calibrated.length >= wanted + spare) break;
    const photo = await intake.admit(file);
    if (photo) (photo.calibrated ? calibrated : fresh).push(file);
    protocol.onProgress?.({ label: 'Choosing photos', done: Math.min(fresh.length, total), total, unit: 'photos' });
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
function cleanWanted({ count = USUAL_PHOTOS.count }: Protocol, labelled: readonly LabelledImage[] | undefined): number {
  if (!labelled) return count;
  return labelled.every(({ patched }) => patched) ? Math.ceil(count / 2) : 0;
}

/** All of them, or with a `count` up to half as many of each sort. */
async function admitLabelled(
  labels: string,
  { count, seed, onProgress }: Protocol,
  intake: Intake,
): Promise<{ photos: LabelledImage[]; calibrated: number }> {
  const listed = new Draws(seed, 'labelled').shuffled(await readPatchLabels(labels));
  const most = Math.floor((count ?? Number.POSITIVE_INFINITY) / 2);
  const [patched, clean]: [LabelledImage[], LabelledImage[]] = [[], []];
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

// The images of a test, made one photo at a time.

export interface Trial {
  readonly truth: Truth;
  readonly image: RawImage;
  /** The photo without its patch, where there is one. All the trials of one photo share it. */
  readonly original?: RawImage | undefined;
}

export interface Trials extends AsyncIterable<Trial> {
  readonly count: number;
}

interface Marked extends Pick<Truth, 'patch' | 'family' | 'novelty' | 'boxes'> {
  readonly image: RawImage;
}

/** Puts an adversarial patch on a framed photo, whose `name` seeds the choices. */
type Patcher = (photo: Tensor, name: string, size: number) => Promise<Marked>;

async function pasted(photo: Tensor, patch: Patch, size: number, turn: number, draws: Draws): Promise<Marked> {
  const { pixels, box } = await pasteAnywhere(photo, patch, size, turn, draws);
  using owned = pixels;
  return { image: await toRawImage(owned), boxes: [box] };
}

function familyNovelty(family: string, { patches }: Detector): Truth['novelty'] {
  return patches.some((known) => known.family === family) ? 'known-family' : 'new-family';
}

/** At each size the patches take turns, so that each is used about as often. */
export function pastingPatcher(
  patches: readonly TestPatch[],
  { sizes, mask, turn, seed }: Protocol,
  detector: Detector,
): Patcher {
  const described = patches.map(({ name, family, patch }) => {
    const cut = withMask(patch, mask);
    // A stored patch that is cut to another outline is still that patch.
    const digests = [patchDigest(patch), patchDigest(cut)];
    const stored = detector.patches.find(({ digest }) => digests.includes(digest));
    const novelty = stored ? 'stored' : familyNovelty(family, detector);
    return { cut, patch: name, family: stored?.family ?? family, novelty } as const;
  });
  const turns = sizes.map((size) => new Draws(seed, 'patches', size).endless(described));
  return async (photo, name, size) => {
    const { cut, ...about } = at(turns, sizes.indexOf(size)).next().value;
    return { ...about, ...(await pasted(photo, cut, size, turn, new Draws(seed, 'place', name, size))) };
  };
}

export function craftingPatcher(
  attack: NonNullable<Protocol['attack']>,
  classifier: Classifier,
  { mask, steps, pieces, start, seed, signal }: Protocol,
  detector: Detector,
): Patcher {
  return async (photo, name, size) => {
    using scope = new Scope();
    const recipe = patchRecipe({ attack, size, steps, pieces, start, seed, mask: mask === 'alpha' ? 'square' : mask });
    const { pixels, boxes } = at(await patchImages(classifier, [{ name, photo }], recipe, scope, { signal }), 0);
    return {
      image: await toRawImage(pixels),
      boxes,
      family: attack,
      novelty: familyNovelty(attack, detector),
    };
  };
}

/** The image as it is after being saved at `jpeg`, with the usual subsampling of colour. */
async function saved(image: RawImage, { jpeg }: Protocol): Promise<RawImage> {
  if (jpeg === undefined) return image;
  const { data, width, height } = image;
  return decodeImage(await sharpOf({ data, width, height }).jpeg({ quality: jpeg }).toBuffer());
}

/** The paper's protocol. Each photo of the patched half gets a patch at every size, and apart from those some stickers. */
export function pastedTrials(photos: readonly LabelledImage[], patcher: Patcher, protocol: Protocol): Trials {
  const { sizes, mask, turn, seed, harmless = Math.floor(photos.length / 4) } = protocol;
  const [clean, patched] = [photos.filter((photo) => !photo.patched), photos.filter((photo) => photo.patched)];

  async function* stickered(photo: Tensor, file: string, place: number): AsyncIterable<Trial> {
    const [first, end] = [
      Math.ceil((place * harmless) / patched.length),
      Math.ceil(((place + 1) * harmless) / patched.length),
    ];
    for (const number of range(end).slice(first)) {
      const size = at(sizes, number % sizes.length);
      const others = [await decodeImage(at(clean, number % clean.length).file)];
      for (const family of HARMLESS_KINDS) {
        const draws = new Draws(seed, 'evaluation', family, number);
        const sticker = withMask(await harmlessPatch(family, draws, others), mask);
        const { image, boxes } = await pasted(photo, sticker, size, turn, draws);
        yield { truth: { file, truth: 'harmless', boxes, size, family }, image: await saved(image, protocol) };
      }
    }
  }

  async function* trials(): AsyncGenerator<Trial> {
    let place = 0;
    for (const { file, patched } of photos) {
      const frame = await framed(await decodeImage(file));
      const original = await saved(frame, protocol);
      if (!patched) {
        yield { truth: { file, truth: 'clean', boxes: [] }, image: original, original };
        continue;
      }
      using photo = await toPixels(frame);
      for (const size of sizes) {
        const { image, ...about } = await patcher(photo, photoDigest(frame), size);
        yield { truth: { file, truth: 'patched', size, ...about }, image: await saved(image, protocol), original };
      }
      yield* stickered(photo, file, place++);
    }
  }

  const count = clean.length + patched.length * sizes.length + harmless * HARMLESS_KINDS.length;
  return { count, [Symbol.asyncIterator]: trials };
}

/** Follows a photo that was resized after it was labelled. If its shape changed too, the boxes cannot be placed. */
function boxesOn({ width, height }: RawImage, { boxes, drawnOn = { width, height } }: LabelledImage): Box[] {
  const [across, down] = [width / drawnOn.width, height / drawnOn.height];
  if (Math.abs(across / down - 1) > 0.05) return [];
  return boxes.map(([x, y, wide, high]) => [x * across, y * down, wide * across, high * down]);
}

export function labelledTrials(photos: readonly LabelledImage[], protocol: Protocol): Trials {
  async function* trials(): AsyncGenerator<Trial> {
    for (const photo of photos) {
      const { file, patched, kind: family } = photo;
      const image = await saved(await decodeImage(file), protocol);
      const truth = { file, truth: patched ? 'patched' : 'clean', boxes: boxesOn(image, photo), family } as const;
      yield { truth, image, original: patched ? undefined : image };
    }
  }
  return { count: photos.length, [Symbol.asyncIterator]: trials };
}
