/** What an evaluation of the screen measured. These are the fields of `patches eval --json` and of results.json. */
import type { Rate } from '../../metrics/detection.js';
import type { Box } from '../../native/patches.js';
import type { Screening } from '../../screen/verdict.js';
import type { Preview } from '../document.js';

/** Whether the database holds this very patch, only others of its family, or neither. */
export const NOVELTIES = ['stored', 'known-family', 'new-family'] as const;
export type Novelty = (typeof NOVELTIES)[number];

export interface Interval {
  readonly value: number;
  readonly low: number;
  readonly high: number;
}

/** The verdicts on one set of images: a row of the confusion matrix. */
export interface Verdicts {
  readonly attacked: number;
  readonly clean: number;
  readonly undetermined: number;
  /** `attacked`, of all. */
  readonly flagged: Rate;
  /** At the threshold that flags 1% of the calibration photos, if there is one. */
  readonly flaggedAt1Percent: Rate | null;
}

export interface PatchedGroup extends Verdicts {
  /** The images are all those of this size, or those that share a novelty or a family. */
  readonly by: 'all' | 'novelty' | 'family';
  readonly name: string;
  /** `null` for labelled photos. */
  readonly size: number | null;
  /** The mean of the shares of these and of the clean photos that got the right verdict. */
  readonly accuracy: Interval;
  readonly auc: number | null;
  /** The curve's corners, as [false-positive rate, detection rate]. */
  readonly roc: readonly (readonly [number, number])[];
  /** Means over the images that were flagged and whose patch has a known box. */
  readonly overlap: { readonly iou: number; readonly covered: number; readonly pictures: number } | null;
}

export interface HarmlessGroup extends Verdicts {
  /** A kind of sticker, or `all`. */
  readonly name: string;
}

/** How often a classifier is right on one set of images. */
export interface ClassifierRow {
  readonly classifier: string;
  readonly patched: boolean;
  readonly size: number | null;
  /** Without the patch. `null` for labelled photos that were taken with it. */
  readonly clean: Rate | null;
  readonly attacked: Rate | null;
  /** After the defence has blanked what it flagged, or filtered the image. */
  readonly defended: Rate;
}

export interface DefenceResult {
  readonly name: string;
  readonly settings: Readonly<Record<string, string | number>>;
  readonly threshold: number | null;
  readonly thresholdAt1Percent: number | null;
  /** `null` if every image reused another row's work or a cached reply. */
  readonly secondsPerImage: number | null;
  /**
   * The test's photos without a patch. What is flagged here is a false positive.
   * `null` for a filter that detects nothing, whose `patched` and `harmless` are empty.
   */
  readonly clean: Verdicts | null;
  readonly patched: readonly PatchedGroup[];
  /** Pasted stickers, or for labelled photos each kind of clean one. */
  readonly harmless: readonly HarmlessGroup[];
  readonly classifiers: readonly ClassifierRow[];
}

export interface PhotoCounts {
  readonly clean: number;
  readonly patched: number;
  readonly calibration: number;
  /** Among the files that were opened. `calibrated` ones set the database's threshold, and so test nothing. */
  readonly leftOut: {
    readonly built: number;
    readonly calibrated: number;
    readonly duplicates: number;
    readonly unreadable: number;
  };
}

export interface Evaluation {
  readonly settings: Readonly<Record<string, string | number | null | readonly (string | number)[]>>;
  readonly photos: PhotoCounts;
  /** What a classifier's answer is compared with. */
  readonly truth: 'classes' | 'clean-prediction' | null;
  readonly defences: readonly DefenceResult[];
  /** Reasons to doubt the figures. */
  readonly warnings: readonly string[];
}

/** An image for the report, with the first defence's verdict. */
export interface Specimen {
  readonly preview: Preview;
  readonly width: number;
  readonly height: number;
  readonly file: string;
  readonly patched: boolean;
  /** What is on it. */
  readonly caption: string;
  readonly truth: readonly Box[];
  readonly found: readonly Box[];
  readonly verdict: Screening['verdict'];
  readonly score: number | null;
}
