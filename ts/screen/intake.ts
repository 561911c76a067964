/** Reads the photos that set or test a threshold, leaving out those that would flatter it. */

import { InputError } from '../base/errors.js';
import { progressReporter } from '../base/progress.js';
import type { TaskOptions } from '../base/task.js';
import { decodeImage } from '../image/decode.js';
import type { RawImage } from '../image/image.js';
import { listImages } from '../image/list.js';
import { threadCount } from '../native/machine.js';
import type { Detector } from './method.js';
import { photoDigest } from './placement.js';

interface Admitted {
  readonly file: string;
  readonly image: RawImage;
  readonly digest: string;
  /** Whether it set a threshold that is stored for one of the detectors. */
  readonly calibrated: boolean;
}

/** How many files were left out, for each reason. */
export interface LeftOut {
  readonly unreadable: number;
  readonly duplicates: number;
  /** Those that went into the database or its statistics. */
  readonly built: number;
}

/** After so many, unreadable files are only counted. */
const MOST_NAMED = 10;

/** The image files in and below each folder. */
export async function imagesIn(folders: string | readonly string[]): Promise<string[]> {
  const lists = [folders].flat().map(async (folder) => {
    const files = await listImages(folder);
    if (files.length === 0) throw new InputError(`${folder}: no images found. Name a folder of photos.`);
    return files;
  });
  return [...new Set((await Promise.all(lists)).flat())];
}

export class Intake {
  readonly #seen = new Set<string>();
  readonly #leftOut = { unreadable: 0, duplicates: 0, built: 0 };
  #queries = 0;

  constructor(
    private readonly detectors: readonly Detector[],
    private readonly task: TaskOptions,
    /** The digests of an audit's queries. */
    private readonly queries?: ReadonlySet<string>,
  ) {}

  get leftOut(): LeftOut {
    return { ...this.#leftOut };
  }

  /** Undefined for a file that is left out. */
  async admit(file: string): Promise<Admitted | undefined> {
    this.task.signal?.throwIfAborted();
    const image = await decodeImage(file).catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      if (this.#leftOut.unreadable++ < MOST_NAMED) this.task.onNotice?.(error.message);
    });
    if (!image) return undefined;
    const digest = photoDigest(image);
    const uses = this.detectors.map((detector) => detector.usedPhoto(digest));
    if (uses.includes('build')) this.#leftOut.built++;
    else if (this.queries?.has(digest)) this.#queries++;
    else if (this.#seen.has(digest)) this.#leftOut.duplicates++;
    else {
      this.#seen.add(digest);
      return { file, image, digest, calibrated: uses.includes('calibrate') };
    }
    return undefined;
  }

  /** The files that are admitted. A batch counts as progress once the caller has asked for the next. */
  async *batches(files: readonly string[], label: string): AsyncIterable<Admitted[]> {
    const report = progressReporter({ label, total: files.length, unit: 'images' }, this.task);
    let opened = 0;
    async function* admitted(intake: Intake): AsyncIterable<Admitted> {
      for (const file of files) {
        opened++;
        const image = await intake.admit(file);
        if (image) yield image;
      }
    }
    for await (const batch of inBatches(admitted(this))) {
      yield batch;
      report(opened);
    }
  }

  /** As in "2 duplicates, 1 unreadable". Empty if nothing was left out. */
  describe(): string {
    const { unreadable, duplicates, built } = this.#leftOut;
    return [
      built && `${built} that built the database`,
      this.#queries && `${this.#queries} among the queries`,
      duplicates && `${duplicates} duplicate${duplicates === 1 ? '' : 's'}`,
      unreadable && `${unreadable} unreadable`,
    ]
      .filter(Boolean)
      .join(', ');
  }

  /** Throws unless `count`, of the images that `flag` named, can set a threshold. */
  checkEnough(flag: string, count: number): void {
    if (count >= 2) return;
    const aside = this.describe() && ` (left out: ${this.describe()})`;
    throw new InputError(
      `${flag} has ${count === 0 ? 'no' : 'only one'} image to calibrate on${aside}. Add clean images: 1% needs about 300.`,
    );
  }

  announce(): void {
    if (this.describe()) this.task.onNotice?.(`Images left out: ${this.describe()}.`);
  }
}

/** A batch runs one image a thread. */
export function batchSize(): number {
  return Math.max(4, threadCount());
}

export async function* inBatches<T>(items: AsyncIterable<T>, size = batchSize()): AsyncIterable<T[]> {
  let batch: T[] = [];
  for await (const item of items) {
    if (batch.push(item) < size) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}
