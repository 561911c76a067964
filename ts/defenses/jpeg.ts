import sharp from 'sharp';
import { decodeImage } from '../image/decode.js';
import type { Picture } from '../image/picture.js';
import type { Defense } from './defense.js';
import { filter, straightThrough } from './filter.js';
import type { Spec } from './spec.js';

/** The picture after being saved at `quality`, with the standard tables and 4:2:0 colour, as Pillow saves it. */
export async function throughJpeg({ data, width, height }: Picture, quality: number): Promise<Picture> {
  const image = sharp(data, { raw: { width, height, channels: 3 } });
  return decodeImage(await image.jpeg({ quality, chromaSubsampling: '4:2:0', optimiseCoding: false }).toBuffer());
}

export function jpeg(spec: Spec): Defense {
  return filter(
    spec,
    straightThrough((picture) => throughJpeg(picture, spec.setting)),
  );
}
