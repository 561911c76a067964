/** From an evaluation's records to its figures, and the reasons to doubt them. */

import { at, mean } from '../base/arrays.js';
import {
  areaUnder,
  boxOverlap,
  imagesNeeded,
  meanRate,
  type Rate,
  type RocPoint,
  rateOf,
  rocCurve,
} from '../metrics/detection.js';
import type { Box } from '../native/patches.js';
import {
  type ClassifierRow,
  type DefenceResult,
  type HarmlessGroup,
  NOVELTIES,
  type Novelty,
  type PatchedGroup,
  type PhotoCounts,
  type Verdicts,
} from '../report/evaluation/types.js';
import { counted, percent } from '../report/format.js';
import type { Judgement, Screening } from '../screen/verdict.js';

/** The false-positive rate at which detection is also reported. */
export const STRICT_RATE = 0.01;

/** What one defence made of one image. */
export interface Outcome {
  /** `null` from a filter that detects nothing. */
  readonly verdict: Screening['verdict'] | null;
  /** Higher is more suspect. */
  readonly score: number | null;
  readonly boxes: readonly Box[];
  /** `null` where reused work makes the time too short. */
  readonly seconds: number | null;
  readonly vlm?: Judgement | undefined;
}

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

/** One line of records.jsonl. The results are computed from these alone. */
export interface ImageRecord extends Truth {
  /** One for each defence. */
  readonly outcomes: readonly Outcome[];
  /** One for each classifier, unless the image was not classified. */
  readonly answers: readonly Answers[];
}

export type RowFacts = Pick<DefenceResult, 'name' | 'settings' | 'threshold' | 'thresholdAt1Percent'>;

/** A record, with one defence's outcome picked out. */
interface Judged extends ImageRecord {
  readonly outcome: Outcome;
}

function share<T>(items: readonly T[], holds: (item: T) => boolean): Rate {
  return rateOf(items.filter(holds).length, items.length);
}

/** Those without a key are left out. */
function groupedBy<Key>(images: readonly Judged[], keyOf: (image: Judged) => Key | undefined): [Key, Judged[]][] {
  const keys = new Set(images.map(keyOf).filter((key) => key !== undefined));
  return [...keys].map((key) => [key, images.filter((image) => keyOf(image) === key)]);
}

function families(images: readonly Judged[]): [string, Judged[]][] {
  return groupedBy(images, ({ family }) => family).sort(([one], [other]) => (one < other ? -1 : 1));
}

/** `records` must hold a clean photo. `place` is the defence's among their outcomes. */
export function resultOf(
  row: RowFacts,
  place: number,
  records: readonly ImageRecord[],
  classifiers: readonly string[],
): DefenceResult {
  const { name, settings, threshold, thresholdAt1Percent: strict } = row;
  const judged = records.map((record) => ({ ...record, outcome: at(record.outcomes, place) }));
  const where = (wanted: ImageRecord['truth']): Judged[] => judged.filter(({ truth }) => truth === wanted);
  const [clean, harmless] = [where('clean'), where('harmless')];
  const sizes = groupedBy(where('patched'), ({ size }) => size ?? null);
  const times = judged.flatMap(({ outcome }) => outcome.seconds ?? []);
  const kinds = families([...clean, ...harmless]);
  if (harmless.length > 0) kinds.unshift(['all', harmless]);
  const detects = judged.some(({ outcome }) => outcome.verdict !== null);
  return {
    name,
    settings,
    threshold,
    thresholdAt1Percent: strict,
    secondsPerImage: times.length > 0 ? mean(times) : null,
    clean: detects ? verdictsOf(clean, strict) : null,
    patched: (detects ? sizes : []).flatMap(([size, images]) =>
      partsOf(images).map(([by, name, part]) => ({ by, name, size, ...detection(part, clean, strict) })),
    ),
    harmless: (detects ? kinds : []).map(([name, images]): HarmlessGroup => ({ name, ...verdictsOf(images, strict) })),
    classifiers: classifiers.flatMap((classifier, index) =>
      [[null, clean] as const, ...sizes].flatMap(([size, images]) => {
        const answers = images.flatMap((image) => image.answers[index] ?? []);
        return answers.length > 0 ? [{ classifier, size, ...accuracies(answers, images !== clean, place) }] : [];
      }),
    ),
  };
}

function partsOf(images: Judged[]): [PatchedGroup['by'], string, Judged[]][] {
  const novelties = groupedBy(images, ({ novelty }) => novelty).sort(
    ([one], [other]) => NOVELTIES.indexOf(one) - NOVELTIES.indexOf(other),
  );
  return [
    ['all', 'all', images],
    ...novelties.map((group): ['novelty', string, Judged[]] => ['novelty', ...group]),
    ...families(images).map((group): ['family', string, Judged[]] => ['family', ...group]),
  ];
}

function verdictsOf(images: readonly Judged[], strict: number | null): Verdicts {
  const count = (wanted: Outcome['verdict']): number =>
    images.filter(({ outcome }) => outcome.verdict === wanted).length;
  return {
    attacked: count('attacked'),
    clean: count('clean'),
    undetermined: count('undetermined'),
    flagged: rateOf(count('attacked'), images.length),
    flaggedAt1Percent:
      strict === null ? null : share(images, ({ outcome: { score } }) => score !== null && score >= strict),
  };
}

function detection(
  patched: readonly Judged[],
  clean: readonly Judged[],
  strict: number | null,
): Omit<PatchedGroup, 'by' | 'name' | 'size'> {
  const verdicts = verdictsOf(patched, strict);
  const passed = share(clean, ({ outcome }) => outcome.verdict === 'clean');
  const scores = (images: readonly Judged[]): number[] => images.flatMap(({ outcome }) => outcome.score ?? []);
  const curve = scores(clean).length > 0 && scores(patched).length > 0 ? rocCurve(scores(clean), scores(patched)) : [];
  const overlaps = patched
    .filter(({ outcome, boxes }) => outcome.verdict === 'attacked' && boxes.length > 0)
    .map(({ outcome, boxes }) => boxOverlap(outcome.boxes, boxes));
  const [iou, covered] = [mean(overlaps.map((each) => each.iou)), mean(overlaps.map((each) => each.covered))];
  return {
    ...verdicts,
    accuracy: meanRate(verdicts.flagged, passed),
    auc: curve.length > 0 ? areaUnder(curve) : null,
    roc: corners(curve),
    overlap: overlaps.length > 0 ? { iou, covered, pictures: overlaps.length } : null,
  };
}

/** Drops the points in the middle of a level or upright run. */
function corners(curve: readonly RocPoint[]): [number, number][] {
  const points = curve.map((point): [number, number] => [point.falsePositiveRate, point.detectionRate]);
  return points.filter((_, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    return !before || !after || (before[0] !== after[0] && before[1] !== after[1]);
  });
}

function accuracies(
  answers: readonly Answers[],
  patched: boolean,
  place: number,
): Omit<ClassifierRow, 'classifier' | 'size'> {
  return {
    patched,
    clean: answers.every(({ clean }) => clean !== null) ? share(answers, ({ clean, right }) => clean === right) : null,
    attacked: patched ? share(answers, ({ undefended, right }) => undefended === right) : null,
    defended: share(answers, ({ defended, right }) => defended[place] === right),
  };
}

/** Reasons to doubt the figures. `provisional` says whether a row's threshold is. */
export function warningsOf(
  { calibration }: PhotoCounts,
  defences: readonly DefenceResult[],
  provisional: boolean,
): string[] {
  const warnings: string[] = [];
  if (provisional) {
    warnings.push(
      'The database\'s threshold is provisional, from a few photos. Set it with "ragproof patches calibrate".',
    );
  }
  if (calibration === 0) {
    warnings.push(
      'No photos set a threshold for 1% false positives. That takes about 300 in --images, besides those of the test.',
    );
  } else if (calibration < imagesNeeded(STRICT_RATE)) {
    warnings.push(
      `The threshold for 1% false positives rests on ${counted(calibration, 'photo')}, and needs about 300.`,
    );
  }
  for (const { name, clean, patched } of defences) {
    if (!clean) continue;
    const strict = clean.flaggedAt1Percent;
    if (strict && strict.low > STRICT_RATE) {
      warnings.push(
        `${name}: the threshold for 1% flags ${percent(strict.value)} of the test's clean photos, so detection at it is flattered.`,
      );
    }
    const undetermined = patched.reduce(
      (total, group) => total + (group.by === 'all' ? group.undetermined : 0),
      clean.undetermined,
    );
    if (undetermined > 0) {
      warnings.push(
        `${name}: ${counted(undetermined, 'image')} got no verdict. They count against accuracy, and are not in the ROC curve.`,
      );
    }
  }
  return warnings;
}
