/** Takes any number of images at once through decoding, the detector, the judge and the noise check, in bounded memory. */

import { InputError } from '../base/errors.js';
import { type Given, parseOptions } from '../base/schema.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { encodePng } from '../image/encode.js';
import { type ImageInput, toPixels } from '../image/pixels.js';
import { checkImageInput } from '../models/retriever.js';
import { threadCount } from '../native/machine.js';
import type { Tensor } from '../native/tensor.js';
import { Batcher, type Bounds, Budget, Jobs } from './concurrency.js';
import { openDetector } from './database/open.js';
import { chooseJudge, type Judge, openJudge } from './judge/judge.js';
import { blank, blanked, boxesFor, type Masking, viewFor } from './mask.js';
import type { Detector, Finding } from './method.js';
import { checkWithoutNoise, type NoiseCheck, openNoiseCheck, withNoise } from './noise.js';
import { BOUND_OPTIONS, parseSettings, SCREEN_OPTIONS, type Settings } from './options.js';
import { Screener } from './screener.js';
import type { Noise, Screening, Verdict, ViewName } from './verdict.js';
import { combineViews, decodeView, readViews, type Views, withUnscreened } from './views.js';

type ScreenSettings = Settings<typeof SCREEN_OPTIONS>;

/** Node has four worker threads, and the model needs one. */
const DECODERS = 3;
const LARGEST_BATCH = 8;
/** For the decoded images that are past the decoders. A 12-megapixel photo takes 36 MB. */
const PIXEL_BYTES = 256 << 20;
/** An image with several views keeps its colours, its alpha and its gravest view, and holds the current one twice over. */
const VIEW_COPIES = 4.5;

/** Throws what can be known without opening the database or contacting a server. */
export function checkScreenOptions(settings: ScreenSettings): void {
  chooseJudge(settings);
  if (!settings.noise) checkWithoutNoise(settings);
}

export function thresholdOf(detector: Detector, { threshold, onNotice }: Partial<ScreenSettings>): number {
  if (threshold !== undefined) return threshold;
  const { folder, method, distance, calibration, patches } = detector;
  if (!calibration) {
    const what = method === 'paper' ? `the paper method with ${distance} distance` : `the ${method} method`;
    throw new InputError(
      `${folder}: this database has no threshold for ${what}. Set one with "ragproof patches calibrate", or pass --threshold.`,
    );
  }
  if (calibration.provisional) {
    onNotice?.(
      `${folder}: the threshold is provisional, from the few photos that the build held out. ` +
        'Set it on your own clean images with "ragproof patches calibrate".',
    );
  } else if (calibration.patches !== patches.length) {
    onNotice?.(
      `${folder}: the threshold was set with ${calibration.patches} of today's ${patches.length} patches, ` +
        'so more clean images may be flagged. Run "ragproof patches calibrate" again.',
    );
  }
  return calibration.threshold;
}

const keyOf = ({ frame, colours, background }: ViewName): string => [frame, colours, background].join();

export class Pipeline implements Disposable {
  readonly #decoders = new Budget(DECODERS);
  readonly #memory = new Budget(PIXEL_BYTES);
  readonly #batches: Batcher<Tensor, Finding>;
  readonly #drifts: Batcher<Tensor, Noise> | undefined;
  /** However small an image is, it is charged this, which bounds their number too. */
  readonly #leastBytes: number;
  readonly #jobs = new Jobs('The screen has been disposed. Open it again.', () => {
    this.noise?.[Symbol.dispose]();
    this.screener.judge?.[Symbol.dispose]();
    this.screener.detector[Symbol.dispose]();
  });

  private constructor(
    readonly screener: Screener,
    readonly noise: NoiseCheck | undefined,
    readonly maxViews: number,
    concurrency: number,
  ) {
    const batch = Math.min(threadCount(), LARGEST_BATCH);
    this.#batches = new Batcher(batch, (images) => screener.detector.match(images, screener.threshold));
    this.#drifts = noise && new Batcher(batch, (images) => noise.measure(images));
    // One batch runs, the next is ready, and the judge has its fill.
    this.#leastBytes = Math.floor(PIXEL_BYTES / (2 * batch + concurrency));
  }

  /** It takes over the detector, even if it fails to open. */
  static async open(detector: Detector, options: ScreenSettings): Promise<Pipeline> {
    let noise: NoiseCheck | undefined;
    let judge: Judge | undefined;
    try {
      const threshold = thresholdOf(detector, options);
      noise = await openNoiseCheck(options);
      judge = await openJudge(options, options);
      judge?.check(detector);
      const concurrency = judge ? options.concurrency : 0;
      return new Pipeline(new Screener(detector, threshold, judge), noise, options.maxViews, concurrency);
    } catch (error) {
      noise?.[Symbol.dispose]();
      judge?.[Symbol.dispose]();
      detector[Symbol.dispose]();
      throw error;
    }
  }

  get pending(): number {
    return this.#jobs.pending;
  }

  /** What `screen` takes. It refuses an image whose first view is past the limit, before any decoding. */
  read(image: ImageInput): Promise<Views> {
    return readViews(image, this.maxViews, this.screener.detector.tilesOf);
  }

  /** Screens what `decode` gives. `use` gets the view that earned the verdict, whose pixels last until it ends. */
  screen<T>(
    decode: () => Promise<Views>,
    use: (screening: Screening, pixels: Tensor) => T | Promise<T>,
    signal?: AbortSignal,
    bounds?: Bounds,
  ): Promise<T> {
    const work = async (either: AbortSignal): Promise<T> => {
      using scope = new Scope();
      // A decoder takes no other image until there is room for this one.
      const [first, others] = await this.#decoders.lend(1, either, async () => {
        const views = await decode();
        const bytes = views.others ? Math.ceil(3 * VIEW_COPIES * views.others.largest) : views.data.length;
        scope.own(await this.#memory.take(Math.max(bytes, this.#leastBytes), either));
        return [await toPixels(views), views.others] as const;
      });
      let shown = first;
      try {
        const bare = await this.#screenView(first, either);
        const screenings: Screening[] = [];
        let verdict = bare;
        for await (const { image, ...name } of others?.views ?? []) {
          let pixels = await toPixels(image);
          try {
            screenings.push({ ...(await this.#screenView(pixels, either)), ...name });
            const before = keyOf(verdict);
            verdict = combineViews(bare, screenings);
            if (keyOf(verdict) !== before) [shown, pixels] = [pixels, shown];
          } finally {
            pixels[Symbol.dispose]();
          }
        }
        return await use(withUnscreened(verdict, others?.unscreened()), shown);
      } finally {
        shown[Symbol.dispose]();
      }
    };
    return this.#jobs.run(signal, work, bounds);
  }

  /** Runs other work on a whole image in a decoder's turn, so that it too is bounded. */
  decoding<T>(work: () => Promise<T>, signal?: AbortSignal, bounds?: Bounds): Promise<T> {
    return this.#jobs.run(signal, (either) => this.#decoders.lend(1, either, work), bounds);
  }

  /** Fails the calls in flight, and frees the models once those have let go of them. */
  close(): Promise<void> {
    return this.#jobs.close();
  }

  [Symbol.dispose](): void {
    void this.close();
  }

  async #screenView(pixels: Tensor, signal: AbortSignal): Promise<Screening> {
    const patches = await this.screener.decide(pixels, await this.#batches.add(pixels, signal), signal);
    signal.throwIfAborted();
    const screening = await this.#checkNoise(patches, pixels, signal);
    signal.throwIfAborted();
    return screening;
  }

  /** A patch can move the embedding too. With it blanked, what is measured is what a masked copy would hold. */
  async #checkNoise(screening: Screening, pixels: Tensor, signal: AbortSignal): Promise<Screening> {
    if (!this.#drifts) return screening;
    if (!screening.found.includes('patch')) return withNoise(screening, await this.#drifts.add(pixels, signal));
    using masked = await blanked(pixels, screening.boxes);
    return withNoise(screening, await this.#drifts.add(masked, signal));
  }
}

export interface ScreenOptions extends Given<typeof SCREEN_OPTIONS>, Bounds, TaskOptions {}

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
  const settings = parseSettings(SCREEN_OPTIONS, options);
  checkScreenOptions(settings);
  const bounds = parseOptions(BOUND_OPTIONS, options);
  return screenOn(await Pipeline.open(await openDetector(settings, settings), settings), bounds);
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
        parseOptions(BOUND_OPTIONS, { timeoutMs, maxQueue }),
      );
    },
    async mask(image, boxes, { signal, timeoutMs = usual } = {}) {
      checkImageInput('image', image);
      const masked = async (): Promise<Uint8Array> => {
        const view = await decodeView(image, viewFor(boxes), pipeline.maxViews);
        await blank(view, boxesFor(view, boxes));
        return await encodePng(view);
      };
      return await pipeline.decoding(masked, signal, parseOptions(BOUND_OPTIONS, { timeoutMs, maxQueue }));
    },
    dispose: () => pipeline[Symbol.dispose](),
  };
}
