/** Filters that change an image's levels and keep its size. */

import type { Sharp } from 'sharp';
import { allOf, at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import type { Pass, Stage } from '../graph/stage.js';
import { sharpOf } from '../image/encode.js';
import type { RawImage } from '../image/picture.js';
import { readPixels, toRawImage } from '../image/pixels.js';
import { median, medianAdjoint, reduceDepth } from '../native/filters.js';

/** The way back that takes a change for none (Athalye et al.'s BPDA). */
const straightThrough: Pass['pullBack'] = async (seeds) => seeds.map(({ tensor }) => tensor);

const CODECS = {
  // The standard tables and 4:2:0 colour, as Pillow saves it.
  JPEG: {
    longest: 65500,
    encode: (image: Sharp, quality: number): Sharp =>
      image.jpeg({ quality, chromaSubsampling: '4:2:0', optimiseCoding: false }),
  },
  WebP: { longest: 16383, encode: (image: Sharp, quality: number): Sharp => image.webp({ quality }) },
};

type Codec = keyof typeof CODECS;

export function encodeLossy({ data, width, height }: RawImage, codec: Codec, quality: number): Promise<Uint8Array> {
  const { longest, encode } = CODECS[codec];
  if (Math.max(width, height) > longest) {
    throw new InputError(`A ${width}×${height} image is too long for ${codec}. Scale it to ${longest} px or less.`);
  }
  return encode(sharpOf({ data, width, height }), quality).toBuffer();
}

/** Saves each image, and decodes it again. */
export function lossyStage(codec: Codec, quality: number): Stage {
  return async (inputs, scope) => ({
    outputs: await allOf(
      inputs.map(async (pixels) =>
        scope.own(await readPixels(await encodeLossy(await toRawImage(pixels), codec, quality))),
      ),
    ),
    pullBack: straightThrough,
  });
}

/**
 * The way back shares a gradient among the values this many levels from the median, which a few steps could make the
 * median. The exact one gives it all to one value, and leaves many with none.
 */
export const TOLERANCE = 4;

/** Xu et al.'s spatial smoothing: each colour's median over a small square. */
export function medianStage(window: number): Stage {
  return async (inputs, scope) => ({
    outputs: scope.ownAll(await median(inputs, window)),
    async pullBack(seeds) {
      const items = seeds.map(({ item, tensor }) => ({ pixels: at(inputs, item), seed: tensor }));
      return scope.ownAll(await medianAdjoint(items, window, TOLERANCE));
    },
  });
}

/** Xu et al.'s feature squeezing: fewer bits for each colour. */
export function depthStage(bits: number): Stage {
  return async (inputs, scope) => ({
    outputs: scope.ownAll(await reduceDepth(inputs, bits)),
    pullBack: straightThrough,
  });
}
