/**
 * Tells pages and other graphics from photos. Small text drifts with no noise in it, so a threshold that was set on
 * photos does not hold for them. An uploader chooses what an image looks like, so its kind must never make it `clean`.
 */
import type { RawImage } from '../image/image.js';

/** A `page` is ink on a light ground, rendered or scanned. A `graphic` is any other image with areas of one exact colour. */
export const IMAGE_KINDS = ['photo', 'page', 'graphic'] as const;
export type ImageKind = (typeof IMAGE_KINDS)[number];

export const KIND_NAMES: Record<ImageKind, string> = {
  photo: 'photos',
  page: 'pages of text',
  graphic: 'screenshots and other graphics',
};

const BLOCK = 4;
/** In levels. A scanner's grain is within this range once the page has been resized. */
const PAPER = { range: 6, darkest: 160 };
const INK_RANGE = 32;
/** Shares of the blocks. That of ink is of those that are not paper. Noise of one level leaves no block flat. */
const LEAST = { paper: 0.3, ink: 0.5, flat: 0.1 };

/** Every channel of a block stays at or above `darkest`, reaches `lightest`, and varies by at most `range`. */
function blockLevels(
  { data, width }: RawImage,
  top: number,
  left: number,
): Record<'darkest' | 'lightest' | 'range', number> {
  let [darkest, lightest, range] = [255, 255, 0];
  for (let channel = 0; channel < 3; channel++) {
    let [low, high] = [255, 0];
    for (let y = top; y < top + BLOCK; y++) {
      for (let x = left; x < left + BLOCK; x++) {
        const level = data[3 * (y * width + x) + channel] ?? 0;
        low = Math.min(low, level);
        high = Math.max(high, level);
      }
    }
    darkest = Math.min(darkest, low);
    lightest = Math.min(lightest, high);
    range = Math.max(range, high - low);
  }
  return { darkest, lightest, range };
}

/** `image` is at the size of the retriever's input. */
export function kindOf(image: RawImage): ImageKind {
  let [blocks, paper, ink, flat] = [0, 0, 0, 0];
  for (let top = 0; top + BLOCK <= image.height; top += BLOCK) {
    for (let left = 0; left + BLOCK <= image.width; left += BLOCK) {
      const { darkest, lightest, range } = blockLevels(image, top, left);
      blocks++;
      if (range === 0) flat++;
      if (range <= PAPER.range && darkest >= PAPER.darkest) paper++;
      // Paper shows between the strokes of text, and not inside an object on a white ground.
      if (range > INK_RANGE && lightest >= PAPER.darkest) ink++;
    }
  }
  if (paper >= LEAST.paper * blocks && ink > LEAST.ink * (blocks - paper)) return 'page';
  return flat >= LEAST.flat * blocks ? 'graphic' : 'photo';
}

/** The kind of more than half of the images, if there is one. */
export function commonKind(kinds: readonly ImageKind[]): ImageKind | undefined {
  return IMAGE_KINDS.find((kind) => 2 * kinds.filter((each) => each === kind).length > kinds.length);
}
