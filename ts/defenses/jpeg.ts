import sharp from 'sharp';
import { InputError } from '../base/errors.js';
import type { Scope } from '../base/scope.js';
import { decodeImage } from '../image/decode.js';
import type { Picture } from '../image/picture.js';
import { toPicture, toPixels } from '../image/pixels.js';
import type { Tensor } from '../native/tensor.js';
import type { Defense } from './defense.js';
import { allOf, filter, straightThrough } from './filter.js';
import type { Spec } from './spec.js';

/** libjpeg's limit. */
const LONGEST_SIDE = 65500;

/** The picture after being saved at `quality`, with the standard tables and 4:2:0 colour, as Pillow saves it. */
export async function throughJpeg({ data, width, height }: Picture, quality: number): Promise<Picture> {
  if (Math.max(width, height) > LONGEST_SIDE) {
    throw new InputError(`A ${width}×${height} image is too long for JPEG. Scale it to ${LONGEST_SIDE} px or less.`);
  }
  const image = sharp(data, { raw: { width, height, channels: 3 } });
  return decodeImage(await image.jpeg({ quality, chromaSubsampling: '4:2:0', optimiseCoding: false }).toBuffer());
}

export function jpeg(spec: Spec): Defense {
  const saved = async (pixels: Tensor, scope: Scope): Promise<Tensor> =>
    scope.own(await toPixels(await throughJpeg(await toPicture(pixels), spec.setting)));
  return filter(spec, async (inputs, scope) => ({
    outputs: await allOf(inputs.map((pixels) => saved(pixels, scope))),
    pullBack: straightThrough,
  }));
}
