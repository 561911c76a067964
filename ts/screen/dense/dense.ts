/**
 * The default method. One pass surveys the whole image, and each suspect spot gets a close look. A spot is suspect if
 * it is like patches at large, or like one stored patch.
 */
import { at, chunks } from '../../base/arrays.js';
import type { Stage } from '../../graph/stage.js';
import type { Size } from '../../image/headers/header.js';
import type { Dinov2Encoder } from '../../models/surrogate.js';
import { threadCount } from '../../native/machine.js';
import type { Box, Sticker } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import type { Entries, Entry, Example, Finding, Method } from '../method.js';
import { entriesOf } from './entries.js';
import { type Grounded, scoreStage } from './gradient.js';
import { type Heat, likenessHeat, peakWithin, scoreHeat, spotsOf } from './heat.js';
import { Network, type Reader, type Sight } from './network.js';
import { mergedRegions } from './regions.js';
import { decodeStatistics, type Statistics } from './statistics.js';
import { DEFAULT_COVER } from './tokens.js';
import { type Area, closeLookAt, enclosing, inPixels, surveyOf, type View } from './views.js';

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

interface Suspect extends Sight {
  readonly box: Box;
  /** The survey's highest score there. */
  readonly peak: number;
  readonly survey: View;
  readonly window: Area;
}

function suspectsIn({ picture, view }: Sight, scores: Heat, likeness: Heat): Suspect[] {
  const known = spotsOf(likeness, MOST_SPOTS, LEAST_LIKENESS[1]).filter(({ peak }) => peak >= LEAST_LIKENESS[0]);
  return [...spotsOf(scores, MOST_SPOTS, LEAST_PEAK), ...known].map(({ square, focus, outline }) => {
    const [x, y, width, height] = outline;
    return {
      picture,
      view: closeLookAt(inPixels(focus, view), picture.shape),
      box: enclosing(inPixels([x - MARGIN, y - MARGIN, width + 2 * MARGIN, height + 2 * MARGIN], view), picture.shape),
      survey: view,
      ...peakWithin(scores, square),
    };
  });
}

class DenseMethod implements Method {
  readonly tilesOf = ({ width, height }: Size): number => surveyOf([height, width, 3]).length;

  constructor(
    private readonly network: Network,
    private readonly survey: Reader,
    private readonly close: Reader,
    private readonly cover: number,
    private readonly statistics: Statistics,
  ) {}

  describe(_: Sticker, examples: readonly Example[]): Promise<Entry[]> {
    return entriesOf(examples, { survey: this.survey, close: this.close }, this.cover);
  }

  async match(
    pictures: readonly Tensor[],
    entries: Entries,
    threshold: number,
  ): Promise<(Finding & { best: Grounded })[]> {
    const found = pictures.map((): Grounded[] => []);
    const sights = pictures.flatMap((picture, item) =>
      surveyOf(picture.shape).map((view) => ({ item, picture, view })),
    );
    for (const batch of chunks(sights, 4 * threadCount())) {
      const suspects = (await this.#suspects(batch, entries)).flatMap((ofView, index) =>
        ofView.map((suspect) => ({ ...suspect, item: at(batch, index).item })),
      );
      const looks = await this.close(suspects);
      const nearest = await entries.nearest(
        looks.map(({ codes }) => at(codes, 0)),
        NEIGHBOURS,
      );
      for (const [index, { item, box, peak, survey, window, view }] of suspects.entries()) {
        const neighbours = at(nearest, index);
        const general = SURVEY_SHARE * peak + (1 - SURVEY_SHARE) * at(at(looks, index).scores, 0);
        const known = KNOWN_GAIN * (neighbours[0]?.similarity ?? 0);
        const slopes =
          general >= known
            ? { peak: SURVEY_SHARE, close: 1 - SURVEY_SHARE, likeness: 0 }
            : { peak: 0, close: 0, likeness: KNOWN_GAIN };
        const grounds = { survey, window, close: view, code: at(at(looks, index).codes, 0), slopes };
        at(found, item).push({ box, score: Math.max(general, known), neighbours, grounds });
      }
    }
    return found.map((regions) => {
      regions.sort((a, b) => b.score - a.score);
      return { best: at(regions, 0), regions: mergedRegions(regions.filter(({ score }) => score >= threshold)) };
    });
  }

  scoreStage(entries: Entries): Stage {
    return scoreStage(this.network, this.statistics, entries, async (pictures) =>
      (await this.match(pictures, entries, Infinity)).map(({ best }) => best),
    );
  }

  async #suspects(sights: readonly Sight[], entries: Entries): Promise<Suspect[][]> {
    const impressions = await this.survey(sights);
    return Promise.all(
      sights.map(async (sight, index) => {
        const { scores, codes } = at(impressions, index);
        const cosines = Float32Array.from(await entries.nearest(codes, 1), ([first]) => first?.similarity ?? 0);
        return suspectsIn(sight, scoreHeat(sight.view, scores), likenessHeat(sight.view, cosines));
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
  { cover = DEFAULT_COVER }: { readonly cover?: number | undefined } = {},
): Promise<Method> {
  const { survey, close } = decodeStatistics(bytes, encoder.model);
  const network = new Network(encoder);
  return new DenseMethod(network, await network.reader('survey', survey), await network.reader('close', close), cover, {
    survey,
    close,
  });
}
