/** One line of records.jsonl. The results are computed from these alone. */
import type { Box } from '../native/patches.js';
import type { Novelty } from '../report/evaluation/types.js';
import type { Outcome } from './defence.js';

/** What is known of an image before it is screened. */
export interface Truth {
  readonly file: string;
  /** `harmless` is a photo with a harmless sticker pasted on. */
  readonly truth: 'clean' | 'patched' | 'harmless';
  readonly boxes: readonly Box[];
  readonly size?: number | undefined;
  readonly patch?: string | undefined;
  /** The patch's family, the sticker's kind or the labelled photo's. */
  readonly family?: string | undefined;
  readonly novelty?: Novelty | undefined;
}

/** One classifier's top classes. */
export interface Answers {
  /** The photo's class, or else the answer on the clean photo. */
  readonly right: number;
  readonly clean: number | null;
  /** On the image as it was screened. */
  readonly undefended: number;
  /** After each defence. */
  readonly defended: readonly number[];
}

export interface PictureRecord extends Truth {
  /** One for each defence. */
  readonly outcomes: readonly Outcome[];
  /** One for each classifier, unless the image was not classified. */
  readonly answers: readonly Answers[];
}
