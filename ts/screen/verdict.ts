/** What the screen says about an image. These are the fields of `scan --json`. */

import type { Colours } from '../image/colours.js';
import type { Background } from '../image/image.js';
import type { Box } from '../native/patches.js';
import type { MethodName } from './method.js';

/** A visible patch, or faint noise over the whole image. */
export type AttackKind = 'patch' | 'noise';

/** `patch` is the search of the patch database, `vlm` a vision-language model's decision on it, and `noise` the drift. */
type Check = AttackKind | 'vlm';

/** How far the retriever's embedding moves under a mild change. An image is clean only under the threshold. */
export interface Noise {
  readonly score: number;
  readonly threshold: number;
  /** Present if the score reaches a threshold that was not set on such images. It gives the cause and the remedy. */
  readonly undetermined?: string;
}

export interface NearPatch {
  readonly name: string;
  readonly family: string;
  /** The cosine, or the distance negated: higher is nearer. */
  readonly similarity: number;
}

/** What came of one question to a vision-language model. */
export interface Answer {
  readonly answer: 'yes' | 'no' | 'undetermined';
  /** Its own words, if any came. */
  readonly reply: string | null;
  /** The probability of "yes" against "no", where the reply starts with one of them and the model gives it. */
  readonly probability?: number;
  /** The probability from which the answer is yes, where one was calibrated or given. */
  readonly threshold?: number;
  /** Present if the model gives probabilities and has no threshold. Its answer then changes no verdict. */
  readonly uncalibrated?: true;
  /** Why the answer is undetermined. */
  readonly reason?: string;
  /** How many examples it was shown. A small database may have fewer than were asked for. */
  readonly shots: number;
}

/** With a question a region, the fields of `Answer` are those of the region that decided. */
export interface Judgement extends Answer {
  readonly model: string;
  readonly regions?: readonly (Answer & { readonly box: Box })[];
}

/** Which of a file's views earned a verdict. With none of these, it is the first frame's stored colours. */
export interface ViewName {
  /** Present if only a later frame or page earns it. They are counted from 1. */
  readonly frame?: number;
  /** Present if the frame earns it only under its colour profile, under its gamma, or clipped to 8 bits. */
  readonly colours?: Colours;
  /** Present if a transparent image earns it only when it is laid over this colour. */
  readonly background?: Background;
}

/** The verdict on some pixels, wherever they came from. */
export interface Screening extends ViewName {
  readonly verdict: 'clean' | 'attacked' | 'undetermined';
  /** The checks that ran to a result on this image. */
  readonly checked: readonly Check[];
  /** The kinds of attack that were seen. Empty unless the verdict is `attacked`. */
  readonly found: readonly AttackKind[];
  /** The most suspect region's. A region whose score reaches the threshold is a candidate. */
  readonly score: number;
  readonly threshold: number;
  /** `[x, y, width, height]` in the upright image's pixels, most suspect first. None for a clean image, or for noise. */
  readonly boxes: readonly Box[];
  /** Of the upright image. */
  readonly width: number;
  readonly height: number;
  readonly method: MethodName;
  /** The known patches most like the most suspect regions, nearest first. A clean image has them too. */
  readonly nearest: readonly NearPatch[];
  /** Present if a vision-language model was asked. */
  readonly vlm?: Judgement;
  /** Present if noise was looked for. Where a patch was found, it is measured with the boxes blanked. */
  readonly noise?: Noise;
  /** Present if some view was not screened, and says why. The verdict is then never `clean`. */
  readonly unscreened?: string;
}

export interface Verdict extends Screening {
  /** The path that was given, or `null` for bytes. */
  readonly file: string | null;
}

/** A file that is missing or cannot be decoded. Nothing was checked. */
export interface Unreadable {
  readonly file: string;
  readonly verdict: 'undetermined';
  readonly checked: readonly [];
  readonly found: readonly [];
  readonly score: null;
  readonly threshold: number;
  readonly boxes: readonly [];
  /** One line, with the cause and the remedy. */
  readonly error: string;
}

export interface ReadFile extends Screening {
  readonly file: string;
  /** Where `maskTo` put the image. It leaves out one that is undetermined or may hold noise. */
  readonly masked?: string;
}

export type FileVerdict = ReadFile | Unreadable;

/** No mask removes noise, so such an image is never handed on. */
export function mayHoldNoise({ found, noise }: Pick<Screening, 'found' | 'noise'>): boolean {
  return found.includes('noise') || noise?.undetermined !== undefined;
}
