/**
 * The default method. One pass surveys the whole image, and each suspect spot gets a close look. A spot is suspect if
 * it is like patches at large, or like one stored patch.
 */
import { at, chunks, range } from '../../base/arrays.js';
import type { Stage } from '../../graph/stage.js';
import type { Size } from '../../image/image.js';
import { combine, cosine, unit, type Vector } from '../../metrics/vectors.js';
import type { Dinov2Encoder } from '../../models/families/dinov2.js';
import { threadCount } from '../../native/machine.js';
import { type Box, cover, type PatchTensors } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import type { Entries, Entry, Example, Finding, Method, Region } from '../method.js';
import {
  type Area,
  closeLookAt,
  DEFAULT_COVER,
  enclosing,
  type Heatmap,
  inPixels,
  LEAST_SPOT,
  likenessHeat,
  overlaps,
  peakWithin,
  type Spot,
  scoreHeat,
  spotsOf,
  surveyOf,
  tokensUnder,
  type View,
} from './geometry.js';
import { type ScoredRegion, scoreStage } from './gradient.js';
import { decodeStatistics, type ImageView, type LookName, Network, type Reader, type Statistics } from './network.js';

/** The survey's part in how like patches at large a spot is. The close look has the rest. */
const SURVEY_SHARE = 0.25;
/** Puts the cosine to a stored patch on the same scale: ordinary photos then reach both scores about equally seldom. */
const KNOWN_GAIN = 1.25;
/** A view's hottest spot always gets a close look, and the others from this peak up. */
const LEAST_PEAK = 0.45;
/** The spot that is most like a stored patch gets one from the first cosine up, and the others from the second. */
const LEAST_LIKENESS = [0.23, 0.32] as const;
const MOST_SPOTS = 12;
const NEIGHBOURS = 48;
/** A mask should err on the large side. In tokens. */
const MARGIN = 0.15;

// A close look at a spot under two tokens wide is mostly of the photo around it, so such a spot gets a tight look too.

/** The widest spot that may be so small, and the side that a tight look takes it to have. In the survey's tokens. */
const SMALL_SPOT = 2.75;
const TIGHT_SPOT = 1.2;
/** The peak and the close look's score that earn one. About one photo in six has such a spot. */
const TIGHT_FROM = { peak: 0.35, score: 0.15 };
/** Taken from a tight look's score, so that ordinary photos reach the threshold no more often for the extra look. */
const TIGHT_DISCOUNT = 0.05;
/** After a tight look with this score, spots from this peak up get one too, since a patch may be in several pieces. */
const PIECES_FROM = { score: 0.5, peak: 0.2 };
/** A tight look counts only if one elsewhere has this score. One tiny busy spot is common in ordinary photos. */
const SECOND_PIECE = 0.3;

interface Candidate extends ImageView {
  readonly box: Box;
  /** The survey's highest score there. */
  readonly peak: number;
  readonly survey: View;
  readonly window: Area;
  /** The tight look, if the spot is small. */
  readonly tight: View | undefined;
}

/** A survey's spots: those that get a close look, and those that may only be a patch's further pieces. */
type Candidates = Record<'suspect' | 'faint', Candidate[]>;

function candidatesIn({ image, view }: ImageView, scores: Heatmap, likeness: Heatmap): Candidates {
  const candidate = ({ square, focus, outline: [x, y, width, height] }: Spot): Candidate => {
    const [left, top, side] = focus;
    const inset = (side - TIGHT_SPOT) / 2;
    const middle = inPixels([left + inset, top + inset, TIGHT_SPOT, TIGHT_SPOT], view);
    return {
      image,
      view: closeLookAt(inPixels(focus, view), image.shape),
      tight: side <= SMALL_SPOT ? closeLookAt(middle, image.shape) : undefined,
      box: enclosing(inPixels([x - MARGIN, y - MARGIN, width + 2 * MARGIN, height + 2 * MARGIN], view), image.shape),
      survey: view,
      ...peakWithin(scores, square),
    };
  };
  const warm = spotsOf(scores, MOST_SPOTS, PIECES_FROM.peak);
  const hot = warm.filter(({ peak }, rank) => rank === 0 || peak >= LEAST_PEAK);
  const known = spotsOf(likeness, MOST_SPOTS, LEAST_LIKENESS[1]).filter(({ peak }) => peak >= LEAST_LIKENESS[0]);
  return { suspect: [...hot, ...known].map(candidate), faint: warm.slice(hot.length).map(candidate) };
}

interface Looked {
  readonly candidate: Candidate;
  /** How like patches at large the spot is. */
  readonly general: number;
  readonly region: ScoredRegion;
}

class DenseMethod implements Method {
  readonly tilesOf = ({ width, height }: Size): number => surveyOf([height, width, 3]).length;

  constructor(
    private readonly network: Network,
    private readonly survey: Reader,
    private readonly close: Reader,
    private readonly cover: number,
    private readonly statistics: Statistics,
    private readonly tightLooks: boolean,
  ) {}

  describe(_: PatchTensors, examples: readonly Example[]): Promise<Entry[]> {
    return entriesOf(examples, { survey: this.survey, close: this.close }, this.cover);
  }

  async match(
    images: readonly Tensor[],
    entries: Entries,
    threshold: number,
  ): Promise<(Finding & { best: ScoredRegion })[]> {
    const found = images.map((): ScoredRegion[] => []);
    const imageViews = images.flatMap((image, item) => surveyOf(image.shape).map((view) => ({ item, image, view })));
    for (const batch of chunks(imageViews, 4 * threadCount())) {
      const candidates = await this.#candidates(batch, entries);
      const suspects = candidates.flatMap(({ suspect }) => suspect);
      const close = await this.#look(suspects, 'close', entries);
      const tight = this.tightLooks ? await this.#lookTightly(close, candidates, entries) : [];
      for (const { candidate, region } of [...close, ...tight]) {
        const { item } = at(
          batch,
          batch.findIndex(({ view }) => view === candidate.survey),
        );
        at(found, item).push(region);
      }
    }
    return found.map((regions) => {
      regions.sort((a, b) => b.score - a.score);
      return { best: at(regions, 0), regions: mergedRegions(regions.filter(({ score }) => score >= threshold)) };
    });
  }

  scoreStage(entries: Entries): Stage {
    return scoreStage(this.network, this.statistics, entries, async (images) =>
      (await this.match(images, entries, Infinity)).map(({ best }) => best),
    );
  }

  async #look(candidates: readonly Candidate[], kind: 'close' | 'tight', entries: Entries): Promise<Looked[]> {
    const looks = await this.close(candidates);
    const codes = looks.map((look) => at(look.codes, 0));
    const nearest = await entries.nearest(codes, NEIGHBOURS);
    return candidates.map((candidate, index) => {
      const { box, peak, survey, window, view } = candidate;
      const neighbours = at(nearest, index);
      const general = SURVEY_SHARE * peak + (1 - SURVEY_SHARE) * at(at(looks, index).scores, 0);
      // No entry is of a tight look, so its cosine is not on the scale of the others.
      const known = kind === 'close' ? KNOWN_GAIN * (neighbours[0]?.similarity ?? 0) : -Infinity;
      const slopes =
        general >= known
          ? { peak: SURVEY_SHARE, close: 1 - SURVEY_SHARE, likeness: 0 }
          : { peak: 0, close: 0, likeness: KNOWN_GAIN };
      const discount = kind === 'tight' ? TIGHT_DISCOUNT : 0;
      const grounds = { survey, window, close: view, code: at(codes, index), slopes, discount };
      const score = Math.max(general, known) - discount;
      return { candidate, general, region: { box, score, neighbours, grounds } };
    });
  }

  async #lookTightly(close: readonly Looked[], surveys: readonly Candidates[], entries: Entries): Promise<Looked[]> {
    const look = (candidates: readonly Candidate[]): Promise<Looked[]> =>
      this.#look(
        candidates.flatMap((each) => (each.tight ? { ...each, view: each.tight } : [])),
        'tight',
        entries,
      );
    const doubted = close.filter(
      ({ candidate, general }) => candidate.peak >= TIGHT_FROM.peak && general >= TIGHT_FROM.score,
    );
    const first = await look(doubted.map(({ candidate }) => candidate));
    const split = new Set(
      first.filter(({ region }) => region.score >= PIECES_FROM.score).map(({ candidate }) => candidate.survey),
    );
    const further = await look(surveys.flatMap(({ faint }) => faint).filter(({ survey }) => split.has(survey)));
    const looked = [...first, ...further];
    const pieces = looked.filter(({ region }) => region.score >= SECOND_PIECE).map(({ candidate }) => candidate);
    return looked.filter(({ candidate: { survey, box } }) =>
      pieces.some((other) => other.survey === survey && !overlaps(other.box, box)),
    );
  }

  async #candidates(imageViews: readonly ImageView[], entries: Entries): Promise<Candidates[]> {
    const surveyed = await this.survey(imageViews);
    return Promise.all(
      imageViews.map(async (imageView, index) => {
        const { scores, codes } = at(surveyed, index);
        const cosines = Float32Array.from(await entries.nearest(codes, 1), ([first]) => first?.similarity ?? 0);
        return candidatesIn(imageView, scoreHeat(imageView.view, scores), likenessHeat(imageView.view, cosines));
      }),
    );
  }

  [Symbol.dispose](): void {
    this.network[Symbol.dispose]();
  }
}

export async function openDense(
  encoder: Dinov2Encoder,
  bytes: Uint8Array,
  {
    cover = DEFAULT_COVER,
    tightLooks = false,
  }: { readonly cover?: number | undefined; readonly tightLooks?: boolean | undefined } = {},
): Promise<Method> {
  const { survey, close } = decodeStatistics(bytes, encoder.model);
  const network = new Network(encoder);
  const readers = [await network.reader('survey', survey), await network.reader('close', close)] as const;
  return new DenseMethod(network, ...readers, cover, { survey, close }, tightLooks);
}

function union(a: Box, b: Box): Box {
  const [left, top] = [Math.min(a[0], b[0]), Math.min(a[1], b[1])];
  return [left, top, Math.max(a[0] + a[2], b[0] + b[2]) - left, Math.max(a[1] + a[3], b[1] + b[3]) - top];
}

/** Takes regions best first. Those that overlap become one, with the better one's score and neighbours. */
export function mergedRegions(regions: readonly Region[]): Region[] {
  for (const [first, kept] of regions.entries()) {
    const second = regions.findIndex(({ box }, index) => index > first && overlaps(kept.box, box));
    const other = regions[second];
    if (other)
      return mergedRegions(regions.with(first, { ...kept, box: union(kept.box, other.box) }).toSpliced(second, 1));
  }
  return [...regions];
}

// What the dense method stores of a patch.

function meanDirection(codes: readonly Vector[]): Vector {
  return unit(combine(codes.map((code) => [1, code])));
}

/** From this many tokens, a patch has parts that one mean would blur. */
const LEAST_TO_SPLIT = 8;

/** The mean of a patch's tokens, or of each half of them: those most like that mean, and the rest. */
function directionsOf(codes: readonly Vector[]): Vector[] {
  const mean = meanDirection(codes);
  if (codes.length < LEAST_TO_SPLIT) return [mean];
  const sorted = codes.toSorted((a, b) => cosine(b, mean) - cosine(a, mean));
  return chunks(sorted, Math.ceil(codes.length / 2)).map(meanDirection);
}

/**
 * For each example: the patch as a survey sees it, a close look at all of it, and one at the part that a survey points
 * to. On an uneven patch, such as a photo, that part is all that a scan will look at.
 */
async function entriesOf(
  examples: readonly Example[],
  readers: Readonly<Record<LookName, Reader>>,
  leastCover: number,
): Promise<Entry[]> {
  const entries: Entry[] = [];
  for (const batch of chunks(range(examples.length), 4 * threadCount())) {
    const imageViews = batch.map((example) => {
      const { pixels, pasting } = at(examples, example);
      return { example, pasting, image: pixels, view: at(surveyOf(pixels.shape), 0) };
    });
    const surveyed = await readers.survey(imageViews);
    const looks = [];
    for (const [place, { example, pasting, image, view }] of imageViews.entries()) {
      const { codes } = at(surveyed, place);
      const shares = at(await cover([pasting], view.rows, view.columns), 0);
      const vectors = directionsOf(tokensUnder(codes, shares, leastCover));
      entries.push(...vectors.map((vector) => ({ example, vector })));

      const { x, y, width, height } = pasting.placement;
      const side = Math.max(width, height, LEAST_SPOT);
      const areas: Area[] = [[x - side / 2, y - side / 2, side, side]];
      const cosines = Float32Array.from(codes, (code) => Math.max(...vectors.map((vector) => cosine(code, vector))));
      const [left, top, size] = inPixels(at(spotsOf(likenessHeat(view, cosines), 1), 0).focus, view);
      // The photo may hold something that is more like the patch than the patch is, and that must not be stored.
      const offset = Math.max(Math.abs(left + size / 2 - x), Math.abs(top + size / 2 - y));
      if (offset + size / 4 <= side / 2) areas.push([left, top, size, size]);
      looks.push(...areas.map((area) => ({ example, image, view: closeLookAt(area, image.shape) })));
    }
    for (const [place, { codes }] of (await readers.close(looks)).entries()) {
      entries.push({ example: at(looks, place).example, vector: meanDirection(codes) });
    }
  }
  return entries;
}
