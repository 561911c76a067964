/** A defence on its own, for an upload path. */
import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import { wholeNumber } from '../base/options.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { encodePng } from '../image/encode.js';
import { type ImageInput, readPixels, toRawImage } from '../image/pixels.js';
import { checkImageInput } from '../models/retriever.js';
import { Jobs } from '../screen/concurrency.js';
import { changesSearch, type FilterFiles, filterOptions, onlyRejects, openDefense } from './registry.js';

export interface FilterOptions extends FilterFiles, TaskOptions {}

/** A defence that changes images, with its models loaded. Any number of calls may be in flight. */
export interface Filter {
  /**
   * The upright image after the filter, at its own size, as a PNG file. A random filter's choices cannot be foreseen,
   * unless `seed` fixes them.
   */
  apply(
    image: ImageInput,
    options?: Pick<TaskOptions, 'signal'> & { readonly seed?: number | undefined },
  ): Promise<Uint8Array>;
  /** Frees the memory of its models. Calls in flight fail. */
  dispose(): void;
}

/** Bounds the decoded images. Node has four worker threads, and the rest of the program needs one. */
const AT_ONCE = 3;

/** `spec` is as `--defense` takes it: `jpeg`, `jpeg:75`, `smooth@224`. */
export async function openFilter(spec: string, options: FilterOptions = {}): Promise<Filter> {
  const files = filterOptions(options);
  if (changesSearch(spec)) {
    throw new InputError(`${spec} changes the search, and not the image. Use index.search({ image, masking }).`);
  }
  if (onlyRejects(spec)) {
    throw new InputError(`${spec} turns an image away, and does not change it. Use openScreen for its verdict.`);
  }
  const defense = await openDefense(spec, files, options);
  const turns = pLimit(AT_ONCE);
  const jobs = new Jobs('The filter has been disposed. Open it again.', () => defense[Symbol.dispose]());

  async function filtered(image: ImageInput, draws: Draws, signal: AbortSignal): Promise<Uint8Array> {
    signal.throwIfAborted();
    using scope = new Scope();
    const defended = await defense.apply([{ pixels: scope.own(await readPixels(image)), draws }], scope, signal);
    return await encodePng(await toRawImage(at(defended, 0).pixels));
  }

  return {
    async apply(image, { seed, signal } = {}) {
      checkImageInput('image', image);
      const draws = new Draws(seed === undefined ? randomUUID() : wholeNumber('seed', seed, 0), 'filter');
      return await jobs.run(signal, (either) => turns(() => filtered(image, draws, either)));
    },
    dispose: () => void jobs.close(),
  };
}
