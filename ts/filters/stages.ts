/** Resizes, crops, lossy saves and other filters, each with its backward pass. */

import type { Sharp } from 'sharp';
import { allOf, at } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import type { Pass, Stage } from '../graph/stage.js';
import { sharpOf } from '../image/encode.js';
import type { RawImage } from '../image/image.js';
import { readPixels, toRawImage } from '../image/pixels.js';
import { type Box, crop } from '../native/patches.js';
import {
  cropAdjoint,
  type Fitting,
  fit,
  fitAdjoint,
  median,
  medianAdjoint,
  reduceDepth,
  type Sides,
  sidesOf,
} from '../native/pixels.js';

/** Pillow's numbers for the filters. */
export const LANCZOS = 1;
export const BILINEAR = 2;
export const BICUBIC = 3;

type Place = Pick<Fitting, 'whole' | 'box'>;

/** Resizes each image to a box within a black one, with the exact adjoint. `place` is asked once a pass for each. */
export function fitStage(filter: number, place: (source: Sides, item: number) => Place): Stage {
  return async (inputs, scope) => {
    const items = inputs.map((tensor, item) => {
      const source = sidesOf(tensor.shape);
      return { tensor, source, filter, ...place(source, item) };
    });
    return {
      outputs: scope.ownAll(await fit(items)),
      pullBack: async (gradients) =>
        scope.ownAll(await fitAdjoint(gradients.map(({ item, tensor }) => ({ ...at(items, item), tensor })))),
    };
  };
}

export function resizeStage(filter: number, size: (source: Sides, item: number) => Sides): Stage {
  return fitStage(filter, (source, item) => {
    const whole = size(source, item);
    return { whole, box: [0, 0, whole.width, whole.height] };
  });
}

export function cropStage(boxOf: (source: Sides, item: number) => Box): Stage {
  return async (inputs, scope) => {
    const items = inputs.map((tensor, item) => {
      const whole = sidesOf(tensor.shape);
      return { tensor, whole, box: boxOf(whole, item) };
    });
    return {
      outputs: scope.ownAll(await crop(items)),
      async pullBack(gradients) {
        const boxed = gradients.map(({ item, tensor }) => {
          const { whole, box } = at(items, item);
          return { seed: tensor, whole, box };
        });
        return scope.ownAll(await cropAdjoint(boxed));
      },
    };
  };
}

export function scaled({ width, height }: Sides, scale: number): Sides {
  return { width: Math.max(1, Math.round(width * scale)), height: Math.max(1, Math.round(height * scale)) };
}

/** A box of the image's shape, whose sides are shorter by up to the share `most`, anywhere within it. */
export function randomBox(whole: Sides, most: number, draws: Draws): Box {
  const { width, height } = scaled(whole, draws.between(1 - most, 1));
  return [draws.whole(0, whole.width - width), draws.whole(0, whole.height - height), width, height];
}

/** A backward pass that treats the filter as the identity (Athalye et al.'s BPDA). */
const straightThrough: Pass['pullBack'] = async (gradients) => gradients.map(({ tensor }) => tensor);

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
 * The backward pass shares a gradient among the values this many levels from the median, which a few steps could make the
 * median. The exact one gives it all to one value, and leaves many with none.
 */
export const TOLERANCE = 4;

/** Xu et al.'s spatial smoothing: each colour's median over a small square. */
export function medianStage(window: number): Stage {
  return async (inputs, scope) => ({
    outputs: scope.ownAll(await median(inputs, window)),
    async pullBack(gradients) {
      const items = gradients.map(({ item, tensor }) => ({ pixels: at(inputs, item), seed: tensor }));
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
