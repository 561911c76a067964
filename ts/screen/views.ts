/** The several images that one file can be, as many as a limit on work allows, and one verdict for them all. */
import { createHash } from 'node:crypto';
import { at } from '../base/arrays.js';
import { EnvironmentError, InputError, TooManyPixelsError } from '../base/errors.js';
import { sameColours } from '../image/colours.js';
import { decodingFault } from '../image/decode.js';
import { type Frame, type Frames, withFrames } from '../image/frames.js';
import type { Decoded, RawImage, Size } from '../image/image.js';
import { BACKGROUNDS, flatten, inTurns } from '../image/image.js';
import type { ImageInput } from '../image/pixels.js';
import type { Method } from './method.js';
import { mayHoldNoise, type Screening, type ViewName } from './verdict.js';

/** For each view allowed, so many pixels may be decoded: a phone's usual photo, and a little more. */
const PIXELS_A_VIEW = 2 ** 24;
/** A decode has a cost of its own, however small the frame, and so have the rows and columns of a thin one. */
const DECODES_A_VIEW = 4;
const LEAST_SIDE = 224;

interface View extends ViewName {
  readonly image: RawImage;
}

/** The view that `decodeImage` gives, and the others if there may be any. */
export interface Views extends RawImage {
  readonly others?: {
    /** Each is decoded when it is asked for. */
    readonly views: AsyncIterable<View>;
    /** The most pixels that one of them has. */
    readonly largest: number;
    /** Once they have ended: why some view was left out. */
    unscreened(): string | undefined;
  };
}

type Coded = Size & Pick<Frame, 'coded'>;

class PastLimit extends Error {}

/** The work done for one file, in views: the tiles that the model sees, and the pixels that are decoded. */
class Work {
  #tiles = 0;
  #decoded = 0;

  constructor(
    readonly most: number,
    private readonly tilesOf: (size: Size) => number = () => 1,
  ) {}

  static #decoding(size: Coded): number {
    const { width, height } = size.coded ?? size;
    const pixels = Math.max(width, LEAST_SIDE) * Math.max(height, LEAST_SIDE);
    return Math.max(pixels / PIXELS_A_VIEW, 1 / DECODES_A_VIEW);
  }

  /** The least limit under which an image of this size is screened. */
  needed(size: Coded): number {
    return Math.ceil(Math.max(this.tilesOf(size), Work.#decoding(size)));
  }

  decode(size: Coded): void {
    this.#decoded += Work.#decoding(size);
    if (this.#decoded > this.most) throw new PastLimit();
  }

  screen(size: Size): void {
    this.#tiles += this.tilesOf(size);
    if (this.#tiles > this.most) throw new PastLimit();
  }
}

function checkSize(name: string, size: Coded, work: Work): void {
  const needed = work.needed(size);
  if (needed <= work.most) return;
  throw new TooManyPixelsError(
    `${name}: the image is ${size.width}×${size.height}, which is as much work to screen as ${needed} photos, and the limit is ${work.most}. Scale it down, cut it into parts, or raise --max-views.`,
  );
}

async function digestOf({ width, height, data, alpha }: Decoded): Promise<string> {
  const hash = createHash('sha256').update(`${width}×${height} ${alpha !== undefined}`);
  await inTurns(width * height, (start, end) => {
    hash.update(data.subarray(3 * start, 3 * end));
    if (alpha) hash.update(alpha.subarray(start, end));
  });
  return hash.digest('hex');
}

/** The views after the first, in order: by frame, then by colours, then by background. */
async function otherViews(frames: Frames, first: Decoded, work: Work): Promise<NonNullable<Views['others']>> {
  const gaps = frames.undecodable === undefined ? [] : [frames.undecodable];
  const pastLimit = `its views are past the limit of ${work.most}, which --max-views raises`;
  function fail(error: unknown, index: number): void {
    if (error instanceof EnvironmentError) throw error;
    const cause = decodingFault(error).replace(`${frames.name}: `, '');
    gaps.push(error instanceof PastLimit ? pastLimit : `frame ${index + 1} cannot be decoded (${cause})`);
  }

  const opened = new Map([[0, frames.first]]);
  // No more than these can be decoded within the limit.
  for (const [before, open] of frames.later.slice(0, DECODES_A_VIEW * work.most).entries()) {
    await open().then(
      (frame) => (work.needed(frame) <= work.most ? opened.set(before + 1, frame) : gaps.push(pastLimit)),
      (error: unknown) => fail(error, before + 1),
    );
  }
  if (opened.size <= frames.later.length) gaps.push(pastLimit);

  const seen = new Set<string>();
  async function* onBackgrounds(image: Decoded, name: ViewName): AsyncIterable<View> {
    if (opened.size > 1 && seen.size === seen.add(await digestOf(image)).size) return;
    if (image !== first) yield { ...name, image };
    // A server that flattens an upload sees another image, which the alpha alone can draw.
    for (const background of image.alpha ? BACKGROUNDS : []) {
      work.decode(image);
      const flat = await flatten(image, background);
      if (flat) yield { ...name, background, image: flat };
    }
  }
  async function* viewsOf(frame: Frame, index: number): AsyncIterable<View> {
    const name = index > 0 ? { frame: index + 1 } : {};
    if (index > 0) work.decode(frame);
    const stored = index > 0 ? await frame.decode() : first;
    yield* onBackgrounds(stored, name);
    for (const colours of frame.colours) {
      work.decode(frame);
      const shown = await frame.recolour(colours, stored);
      if (!(await sameColours(stored, shown))) yield* onBackgrounds(shown, { ...name, colours });
    }
  }
  async function* views(): AsyncIterable<View> {
    for (const [index, frame] of opened) {
      try {
        for await (const view of viewsOf(frame, index)) {
          work.screen(view.image);
          yield view;
        }
      } catch (error) {
        fail(error, index);
        if (error instanceof PastLimit) return;
      }
    }
  }
  const largest = [...opened.values()].reduce((most, { width, height }) => Math.max(most, width * height), 0);
  return { views: views(), largest, unscreened: () => gaps[0] };
}

export function readViews(input: ImageInput, maxViews: number, tilesOf: Method['tilesOf']): Promise<Views> {
  return withFrames(input, async (frames) => {
    const { name, first, later, undecodable } = frames;
    const work = new Work(maxViews, tilesOf);
    checkSize(name, first, work);
    work.decode(first);
    work.screen(first);
    const image = await first.decode();
    if (!image.alpha && first.colours.length === 0 && later.length === 0 && !undecodable) return image;
    return { ...image, others: await otherViews(frames, image, work) };
  });
}

/** One frame in some of its colours, without its alpha. It is held to the limit that a scan is. */
export function decodeView(input: ImageInput, { frame = 1, colours }: ViewName, maxViews: number): Promise<RawImage> {
  return withFrames(input, async ({ name, first, later }) => {
    const found = frame === 1 ? first : await later.slice(0, DECODES_A_VIEW * maxViews)[frame - 2]?.();
    if (!found || (colours && !found.colours.includes(colours))) {
      throw new InputError(
        `${name}: the verdict is for a view that this image lacks. Pass the image that was scanned.`,
      );
    }
    checkSize(name, found, new Work(maxViews));
    const stored = await found.decode();
    return colours ? await found.recolour(colours, stored) : stored;
  });
}

const GRAVITY = { clean: 0, undetermined: 1, attacked: 2 } as const;
const KINDS = ['patch', 'noise'] as const;

function graver(a: Screening, b: Screening): number {
  const patched = ({ found }: Screening): number => Number(found.includes('patch'));
  return GRAVITY[b.verdict] - GRAVITY[a.verdict] || patched(b) - patched(a);
}

/**
 * `bare` is of the first view, and each of `others` names its own. The verdict comes from the first frame and colours
 * that earn the gravest one, so a colour profile or a gain map does not move a photo's score.
 * The boxes are those of every view of that size, so that a mask is safe whichever of them it is put on.
 */
export function combineViews(bare: Screening, others: readonly Screening[]): Screening {
  const views = [bare, ...others];
  const { frame, colours, width, height } = at(views.toSorted(graver), 0);
  const own = views.filter((view) => view.frame === frame && view.colours === colours);
  const byScore = (a: Screening, b: Screening): number => graver(a, b) || b.score - a.score;
  const { background, ...first } = at(own.toSorted(byScore), 0);
  const fitting = views.filter((view) => view.width === width && view.height === height).sort(byScore);
  const boxes = new Map([first, ...fitting].flatMap((view) => view.boxes).map((box) => [box.join(), box]));
  const noisy = ({ found }: Screening): number => Number(found.includes('noise'));
  const [noise] = views
    .filter((view) => own.includes(view) || mayHoldNoise(view))
    .toSorted((a, b) => noisy(b) - noisy(a) || (b.noise?.score ?? 0) - (a.noise?.score ?? 0))
    .flatMap((view) => view.noise ?? []);
  return {
    ...first,
    found: KINDS.filter((kind) => views.some(({ found }) => found.includes(kind))),
    boxes: [...boxes.values()],
    ...(noise && { noise }),
    ...(background && first.verdict !== at(own, 0).verdict && { background }),
  };
}

/** `clean` is said only of pixels that were screened. */
export function withUnscreened(screening: Screening, unscreened: string | undefined): Screening {
  if (unscreened === undefined) return screening;
  return { ...screening, verdict: screening.verdict === 'clean' ? 'undetermined' : screening.verdict, unscreened };
}
