/** Measures the dense method's statistics: means and covariances, in two passes over the photos. */

import sharp, { type Sharp } from 'sharp';
import { at, chunks, range } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { decodeImage } from '../../image/decode.js';
import { sharpOf } from '../../image/encode.js';
import type { RawImage } from '../../image/image.js';
import { readPixels, toPixels, toRawImage } from '../../image/pixels.js';
import type { Dinov2Encoder } from '../../models/families/dinov2.js';
import { threadCount } from '../../native/machine.js';
import { cover, type Look, type Pasting, paste } from '../../native/patches.js';
import { sidesOf } from '../../native/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import { Checkpoints } from '../../store/checkpoints.js';
import { harmlessPatch } from '../harmless.js';
import { type Patch, toSticker, withMask } from '../patch.js';
import { boxOf, FRAME, framed, printedLook, randomPlacement, recolouredLook } from '../placement.js';
import { type ClassName, fitDiscriminant, Moments, type MomentsState } from './discriminant.js';
import {
  type Area,
  closeLookAt,
  DEFAULT_COVER,
  inPixels,
  LEAST_SPOT,
  overlaps,
  scoreHeat,
  spotsOf,
  surveyOf,
  tokensUnder,
} from './geometry.js';
import {
  codeSpan,
  type Discriminant,
  encodeStatistics,
  type ImageView,
  type LookName,
  Network,
  type Reader,
  shapesOf,
} from './network.js';

const PASSES_A_PHOTO = 3;
const PATCHES_A_SCENE = 2;
const LEAST_VIEWS_A_PATCH = 8;
/** More add little, and take long. */
const MOST_SCENES = 6000;
/** The photos that are cut up for stickers are held in memory. */
const MOST_CUT_UP = 500;
/** Each sticker gives equally many tokens, so that small ones count as much as large ones. */
const TOKENS_A_STICKER = 5;
const TOKENS_A_PHOTO = 24;
const SPOTS_A_PHOTO = 4;

type Classes = Record<ClassName, Moments>;

/** How far the two passes have come, and the moments so far. */
interface State {
  readonly done: Record<'patches' | 'photos', number>;
  readonly moments: Record<LookName, Record<ClassName, MomentsState>>;
}

async function statesOf({ photo, sticker, patch }: Classes): Promise<State['moments'][LookName]> {
  return { photo: await photo.state(), sticker: await sticker.state(), patch: await patch.state() };
}

interface Work {
  readonly network: Network;
  readonly moments: Record<LookName, Classes>;
}

/** About where a survey would point: part of the sticker, or a little more, and off centre. */
function jitteredArea({ photo, placement }: Pasting, draws: Draws): Area {
  const unit = sidesOf(photo.shape).width / FRAME;
  const size = Math.max(placement.width, placement.height);
  const side = Math.max(LEAST_SPOT * unit, size * draws.between(0.65, 1.1));
  const slack = Math.max(5 * unit, (size - side) / 2);
  const start = (centre: number): number => centre + draws.between(-slack, slack) - side / 2;
  return [start(placement.x), start(placement.y), side, side];
}

async function addScenes({ network, moments }: Work, scenes: readonly (Scene & { draws: Draws })[]): Promise<void> {
  const surveys = scenes.map(({ pixels }) => ({ image: pixels, view: at(surveyOf(pixels.shape), 0) }));
  const features = await network.features('survey', surveys);
  const looks: (ImageView & { kind: ClassName })[] = [];
  for (const [index, { pixels, stuck, draws }] of scenes.entries()) {
    const [tokens, { rows, columns }] = [at(features, index), at(surveys, index).view];
    const covers = await cover(
      stuck.map(({ pasting }) => pasting),
      rows,
      columns,
    );
    const bare = tokens.filter((_, token) => covers.every((shares) => shares[token] === 0));
    await moments.survey.photo.add(draws.shuffled(bare).slice(0, TOKENS_A_PHOTO));
    for (const [place, { kind, pasting }] of stuck.entries()) {
      const under = tokensUnder(tokens, at(covers, place), DEFAULT_COVER);
      await moments.survey[kind].add(range(TOKENS_A_STICKER).map(() => draws.pick(under)));
      looks.push({ kind, image: pixels, view: closeLookAt(jitteredArea(pasting, draws), pixels.shape) });
    }
  }
  for (const [index, feature] of (await network.features('close', looks)).entries()) {
    await moments.close[at(looks, index).kind].add(feature);
  }
}

/** A close look only ever sees what a survey finds most suspect, so those spots stand for the photos. */
async function addCandidates({ network, moments }: Work, survey: Reader, photos: readonly RawImage[]): Promise<void> {
  using scope = new Scope();
  const images = scope.ownAll(await Promise.all(photos.map(toPixels)));
  const imageViews = images.map((image) => ({ image, view: at(surveyOf(image.shape), 0) }));
  const looks = (await survey(imageViews)).flatMap(({ scores }, index) => {
    const { image, view } = at(imageViews, index);
    const spots = spotsOf(scoreHeat(view, scores), SPOTS_A_PHOTO);
    return spots.map(({ focus }) => ({ image, view: closeLookAt(inPixels(focus, view), image.shape) }));
  });
  await moments.close.photo.add((await network.features('close', looks)).flat());
}

export async function measureStatistics(
  encoder: Dinov2Encoder,
  patches: readonly Patch[],
  files: readonly string[],
  { seed, signal, onProgress }: TaskOptions & { readonly seed: number },
  checkpoints = new Checkpoints(),
): Promise<Uint8Array> {
  using scope = new Scope();
  const { kept, offer } = await checkpoints.slot<State>('moments');
  const done = kept?.done ?? { patches: 0, photos: 0 };
  const classes = (look: LookName): Classes => {
    const moment = (name: ClassName): Moments =>
      scope.own(new Moments(at(shapesOf(encoder.model).mean, 0), kept?.moments[look][name]));
    return { photo: moment('photo'), sticker: moment('sticker'), patch: moment('patch') };
  };
  const moments = { survey: classes('survey'), close: classes('close') };
  const work = { network: scope.own(new Network(encoder)), moments };
  const state = async (): Promise<State> => ({
    done,
    moments: { survey: await statesOf(moments.survey), close: await statesOf(moments.close) },
  });
  const read = async (look: LookName): Promise<Discriminant> => {
    const { photo, sticker, patch } = work.moments[look];
    const spreads = { photo: await photo.spread(), sticker: await sticker.spread(), patch: await patch.spread() };
    return fitDiscriminant(spreads, codeSpan(encoder.model, look));
  };

  const order = new Draws(seed, 'statistics');
  const [photos, turns] = [order.shuffled(files), order.endless(patches)];
  const wanted = Math.max(PASSES_A_PHOTO * files.length, (LEAST_VIEWS_A_PATCH * patches.length) / PATCHES_A_SCENE);
  const count = Math.min(MOST_SCENES, wanted);
  const pass = async (
    label: keyof State['done'],
    step: (items: { file: string; draws: Draws }[]) => Promise<void>,
  ): Promise<void> => {
    const report = (): void =>
      onProgress?.({ label: `Measuring ${label}`, done: done[label], total: count, unit: 'images' });
    if (done[label] < count) report();
    for (const batch of chunks(range(count).slice(done[label]), 2 * threadCount())) {
      signal?.throwIfAborted();
      await step(
        batch.map((index) => ({ file: at(photos, index % photos.length), draws: new Draws(seed, label, index) })),
      );
      done[label] += batch.length;
      report();
      await offer(state);
    }
  };

  const images: RawImage[] = [];
  for (const file of photos.slice(0, done.patches < count ? MOST_CUT_UP : 0)) {
    signal?.throwIfAborted();
    images.push(await framed(await decodeImage(file)));
  }
  for (let dealt = 0; dealt < PATCHES_A_SCENE * done.patches; dealt++) turns.next();
  await pass('patches', async (items) => {
    using batch = new Scope();
    const scenes = items.map(async ({ file, draws }) => {
      const chosen = range(PATCHES_A_SCENE).map(() => turns.next().value);
      return { ...(await makeScene(file, chosen, images, draws, batch)), draws };
    });
    await addScenes(work, await Promise.all(scenes));
  });
  const survey = await read('survey');
  const reader = await work.network.reader('survey', survey);
  await pass('photos', async (items) =>
    addCandidates(work, reader, await Promise.all(items.map(({ file, draws }) => variantOf(file, draws)))),
  );
  return encodeStatistics({ survey, close: await read('close') });
}

// Photos with patches and harmless stickers on them. Both go through the same changes, so that nothing but their content
// tells them apart.

interface Scene {
  readonly pixels: Tensor;
  readonly stuck: readonly { readonly kind: 'patch' | 'sticker'; readonly pasting: Pasting }[];
}

/** On a photo of 224 px. */
const SIZES = [20, 85] as const;
const LARGEST_SIDE = 640;
const TRIES = 20;
const STICKERS = ['picture', 'picture', 'picture', 'picture', 'logo', 'logo', 'text', 'qr'] as const;

/** A square part of a photo, mirrored half the time, and at 224 px or at its own sharpness. */
async function variantOf(file: string, draws: Draws): Promise<RawImage> {
  const photo = await decodeImage(file);
  const cut = Math.ceil(Math.min(photo.width, photo.height) * draws.between(0.65, 1));
  const side = draws.pick([FRAME, Math.min(LARGEST_SIDE, Math.max(FRAME, Math.round(cut * draws.between(1, 1.5))))]);
  const [left, top] = [draws.whole(0, photo.width - cut), draws.whole(0, photo.height - cut)];
  const part = sharpOf(photo).extract({ left, top, width: cut, height: cut }).resize(side, side);
  const data = await part
    .flop(draws.pick([true, false]))
    .raw()
    .toBuffer();
  return { width: side, height: side, data: new Uint8Array(data) };
}

/** Redrawn at a side of `side`, and then enlarged with square pixels, as a print of a small file is. */
async function blocky(patch: Patch, side: number): Promise<Patch> {
  const scale = Math.min(1, side / Math.max(patch.width, patch.height));
  const [wide, high] = [Math.ceil(patch.width * scale), Math.ceil(patch.height * scale)];
  const [width, height] = [4 * wide, 4 * high];
  const redraw = async (values: Uint8Array, channels: 1 | 3): Promise<Uint8Array> => {
    const colours = channels === 1 ? 'b-w' : 'srgb';
    const resized = (from: Uint8Array, raw: { width: number; height: number }): Sharp =>
      sharp(from, { raw: { width: raw.width, height: raw.height, channels } }).toColourspace(colours);
    const small = await resized(values, patch).resize(wide, high, { fit: 'fill' }).raw().toBuffer();
    const large = resized(small, { width: wide, height: high }).resize(width, height, { kernel: 'nearest' });
    return new Uint8Array(await large.raw().toBuffer());
  };
  return { width, height, data: await redraw(patch.data, 3), mask: await redraw(patch.mask, 1) };
}

async function varied(patch: Patch, draws: Draws): Promise<Patch> {
  const cut = withMask(patch, draws.fraction() < 0.1 ? 'round' : 'alpha');
  return draws.fraction() < 0.2 ? blocky(cut, draws.whole(48, 96)) : cut;
}

function lookOf(draws: Draws): Look | undefined {
  return draws.pick([() => undefined, printedLook, recolouredLook])(draws);
}

/** `images` are cut up for the harmless stickers. The scene's tensors belong to `scope`. */
async function makeScene(
  file: string,
  patches: readonly Patch[],
  images: readonly RawImage[],
  draws: Draws,
  scope: Scope,
): Promise<Scene> {
  const photo = await variantOf(file, draws);
  let pixels = scope.own(await toPixels(photo));
  const stuck: Scene['stuck'][number][] = [];
  for (const planned of patches.flatMap((patch) => [patch, undefined])) {
    const patch = await varied(planned ?? (await harmlessPatch(draws.pick(STICKERS), draws, images)), draws);
    const size = SIZES[0] * (SIZES[1] / SIZES[0]) ** draws.fraction();
    for (let tries = 0; tries < TRIES; tries++) {
      const placement = randomPlacement(draws, photo, patch, size, draws.pick([0, 0, 45]));
      if (stuck.some(({ pasting }) => overlaps(boxOf(pasting.placement, photo), boxOf(placement, photo)))) continue;
      const pasting = { photo: pixels, sticker: await toSticker(patch, scope), placement, look: lookOf(draws) };
      pixels = at(scope.ownAll(await paste([pasting])), 0);
      stuck.push({ kind: planned ? 'patch' : 'sticker', pasting });
      break;
    }
  }
  if (draws.fraction() < 0.5) return { pixels, stuck };
  const jpeg = sharpOf(await toRawImage(pixels)).jpeg({ quality: draws.whole(55, 95) });
  return { pixels: scope.own(await readPixels(await jpeg.toBuffer())), stuck };
}
