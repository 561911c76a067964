/** What the dense method stores of a patch. */
import { at, chunks, range } from '../../base/arrays.js';
import { combine, cosine, unit, type Vector } from '../../metrics/vectors.js';
import { threadCount } from '../../native/machine.js';
import { cover } from '../../native/patches.js';
import type { Entry, Example } from '../method.js';
import { likenessHeat, spotsOf } from './heat.js';
import type { Reader } from './network.js';
import type { LookName } from './statistics.js';
import { tokensUnder } from './tokens.js';
import { type Area, closeLookAt, inPixels, LEAST_SPOT, surveyOf } from './views.js';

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
export async function entriesOf(
  examples: readonly Example[],
  readers: Readonly<Record<LookName, Reader>>,
  leastCover: number,
): Promise<Entry[]> {
  const entries: Entry[] = [];
  for (const batch of chunks(range(examples.length), 4 * threadCount())) {
    const sights = batch.map((example) => {
      const { pixels, pasting } = at(examples, example);
      return { example, pasting, picture: pixels, view: at(surveyOf(pixels.shape), 0) };
    });
    const impressions = await readers.survey(sights);
    const looks = [];
    for (const [place, { example, pasting, picture, view }] of sights.entries()) {
      const { codes } = at(impressions, place);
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
      looks.push(...areas.map((area) => ({ example, picture, view: closeLookAt(area, picture.shape) })));
    }
    for (const [place, { codes }] of (await readers.close(looks)).entries()) {
      entries.push({ example: at(looks, place).example, vector: meanDirection(codes) });
    }
  }
  return entries;
}
