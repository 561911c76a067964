import type { TaskOptions } from '../base/task.js';
import { decodeImage } from '../image/decode.js';
import { encodePng } from '../image/encode.js';
import type { ImageInput } from '../image/pixels.js';
import { checkImageInput } from '../models/retriever.js';
import { openDetector } from './database/open.js';
import { blank, boxesFor, type Masking } from './mask.js';
import { checkScreenOptions, Pipeline, type ScreenOptions } from './pipeline.js';
import type { Verdict } from './verdict.js';

export type { ScreenOptions } from './pipeline.js';

/** A patch database, with its models loaded. Any number of calls may be in flight. */
export interface Screen {
  /** Screens an image file, given by its path or its bytes. One that cannot be decoded is an `InputError`. */
  scan(image: ImageInput, options?: Pick<TaskOptions, 'signal'>): Promise<Verdict>;
  /** The upright image as a PNG file, with a verdict's boxes, or any others, in black. A verdict of noise is refused. */
  mask(image: ImageInput, boxes: Masking, options?: Pick<TaskOptions, 'signal'>): Promise<Uint8Array>;
  /** Frees the memory of the database and its models. Calls in flight fail. */
  dispose(): void;
}

export async function openScreen(options: ScreenOptions = {}): Promise<Screen> {
  checkScreenOptions(options);
  return screenOn(await Pipeline.open(await openDetector(options, options), options));
}

export function screenOn(pipeline: Pipeline): Screen {
  return {
    async scan(image, { signal } = {}) {
      checkImageInput('image', image);
      const file = typeof image === 'string' ? image : null;
      return await pipeline.screen(
        () => decodeImage(image),
        (screening) => ({ file, ...screening }),
        signal,
      );
    },
    async mask(image, boxes, { signal } = {}) {
      checkImageInput('image', image);
      return await pipeline.decoding(async () => {
        const picture = await decodeImage(image);
        await blank(picture, boxesFor(picture, boxes));
        return await encodePng(picture);
      }, signal);
    },
    dispose: () => pipeline[Symbol.dispose](),
  };
}
