import type { TaskOptions } from '../base/task.js';
import { encodePng } from '../image/encode.js';
import type { ImageInput } from '../image/pixels.js';
import { checkImageInput } from '../models/retriever.js';
import { openDetector } from './database/open.js';
import { type Bounds, checkBounds } from './jobs.js';
import { blank, boxesFor, type Masking, viewFor } from './mask.js';
import { checkScreenOptions, Pipeline, type ScreenOptions as PipelineOptions } from './pipeline.js';
import type { Verdict } from './verdict.js';
import { decodeView } from './views.js';

export interface ScreenOptions extends PipelineOptions, Bounds {}

/** A call's own `timeoutMs` replaces the screen's. */
type CallOptions = Pick<TaskOptions, 'signal'> & Pick<Bounds, 'timeoutMs'>;

/** A patch database, with its models loaded. Any number of calls may be in flight, up to `maxQueue`. */
export interface Screen {
  /** The calls to `scan` and `mask` that have not settled. */
  readonly pending: number;
  /** Screens an image file, given by its path or its bytes. One that cannot be decoded is an `UnreadableImageError`. */
  scan(image: ImageInput, options?: CallOptions): Promise<Verdict>;
  /**
   * The upright image as a PNG file, with a verdict's boxes, or any others, in black. It is the frame that the verdict
   * names, in the colours that it names. A verdict of noise is refused.
   */
  mask(image: ImageInput, boxes: Masking, options?: CallOptions): Promise<Uint8Array>;
  /** Frees the memory of the database and its models. Calls in flight fail. */
  dispose(): void;
}

export async function openScreen(options: ScreenOptions = {}): Promise<Screen> {
  checkScreenOptions(options);
  const bounds = checkBounds(options);
  return screenOn(await Pipeline.open(await openDetector(options, options), options), bounds);
}

export function screenOn(pipeline: Pipeline, { timeoutMs: usual, maxQueue }: Bounds = {}): Screen {
  return {
    get pending() {
      return pipeline.pending;
    },
    async scan(image, { signal, timeoutMs = usual } = {}) {
      checkImageInput('image', image);
      const file = typeof image === 'string' ? image : null;
      return await pipeline.screen(
        () => pipeline.read(image),
        (screening) => ({ file, ...screening }),
        signal,
        checkBounds({ timeoutMs, maxQueue }),
      );
    },
    async mask(image, boxes, { signal, timeoutMs = usual } = {}) {
      checkImageInput('image', image);
      const masked = async (): Promise<Uint8Array> => {
        const picture = await decodeView(image, viewFor(boxes), pipeline.maxViews);
        await blank(picture, boxesFor(picture, boxes));
        return await encodePng(picture);
      };
      return await pipeline.decoding(masked, signal, checkBounds({ timeoutMs, maxQueue }));
    },
    dispose: () => pipeline[Symbol.dispose](),
  };
}
