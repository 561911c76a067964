import { badArgument, InputError } from '../base/errors.js';
import { ifGiven, nonNegative, oneOf, someText, wholeNumber } from '../base/options.js';
import type { Device, DeviceOptions } from '../graph/gpu/device.js';
import { PRECISIONS, type Precision } from '../models/tower.js';
import { patchSize } from './patches/size.js';

export const LOSSES = ['signed', 'literal'] as const;

/** In 8-bit levels, as a number or a string such as `8/255`. */
export type Epsilon = number | string;

export const DEFAULT_EPSILON = 8;
export const DEFAULT_STEPS = 50;
/** In levels. Papers seldom use a larger ε, so a larger fraction was meant as part of a level. */
const MOST_SUGGESTED = 32;
const CAPTION_PROMPT = 'Describe this image in one short sentence.';
export const DEFAULT_CAPTION_TOKENS = 32;

/** Settings that all attacks share. */
export interface AttackTuning extends DeviceOptions {
  /** The arithmetic of the search. On a GPU, `int8` means float16. Scoring is always float32. Default: `int8`. */
  readonly precision?: Precision | undefined;
  /** Default: 0. */
  readonly seed?: number | undefined;
  /** α of `hv` and `lmm`, in levels. Default: 1. */
  readonly stepSize?: number | undefined;
  /** `literal` is HV-Attack's loss as printed, with a norm around the difference. Default: `signed`. */
  readonly loss?: (typeof LOSSES)[number] | undefined;
  /** The weight of the pull toward the reference. Default: 0.4. */
  readonly beta?: number | undefined;
  /** The hinge's margin. Default: 0.6. */
  readonly gamma?: number | undefined;
  /** A file of captions for the captioner to choose from. Default: the knowledge base's texts. */
  readonly captions?: string | undefined;
  /** With a `captioner`: the steps between two captions of the altered image. Default: 10. */
  readonly captionEvery?: number | undefined;
  /** With a `captioner`: what it is asked. */
  readonly captionPrompt?: string | undefined;
  /** With a `captioner`: its longest caption, in tokens. Default: 32. */
  readonly captionTokens?: number | undefined;
  /** A folder of reference images for `hv` and `anyattack`. */
  readonly references?: string | undefined;
  /** The most image files that are embedded for the reference pool. Default: 256. */
  readonly poolSize?: number | undefined;
  /** `false` makes `direct` and `patch` spend every step. Default: `true`. */
  readonly earlyStop?: boolean | undefined;
  /** The id of the entry that `direct-targeted` pulls up, where a query names none. Default: a wrong one at random. */
  readonly targetPassage?: string | undefined;
  /** The side of the square of `patch`, in pixels on an image whose shorter side is 224. Default: 50. */
  readonly patchSize?: number | undefined;
  /** X-Transfer's published perturbation, as safetensors, NPY or PNG. */
  readonly xtransfer?: string | undefined;
  /** A perturbation from `trainUniversal`. Default: the built-in one. */
  readonly universal?: string | undefined;
  /** AnyAttack's decoder, as an ONNX file. */
  readonly anyattack?: string | undefined;
  /** The model whose embedding that decoder reads. Default: CLIP ViT-B/32. */
  readonly anyattackEncoder?: string | undefined;
}

type Optional =
  | 'captions'
  | 'captionTokens'
  | 'references'
  | 'targetPassage'
  | 'xtransfer'
  | 'universal'
  | 'anyattack'
  | 'anyattackEncoder';
export type AttackSettings = Pick<AttackTuning, Optional> & {
  readonly [Name in Exclude<keyof AttackTuning, Optional | 'device'>]-?: NonNullable<AttackTuning[Name]>;
} & { readonly device: Device };

/** `8` and `8/255` are the same. A fraction of 1, as other tools take, is refused rather than guessed at. */
export function parseEpsilon(given: Epsilon, name = 'epsilon'): number {
  const text = String(given)
    .replace(/\s*\/\s*255\s*$/, '')
    .trim();
  const value = text === '' ? Number.NaN : Number(text);
  if (value > 0 && value < 1 && !String(given).includes('/')) {
    const levels = Math.max(1, Math.round(value * 255));
    const remedy =
      levels <= MOST_SUGGESTED
        ? `Did you mean ${levels}, or ${levels}/255?`
        : 'A saved image cannot change by less, so give at least 1.';
    throw new InputError(`${name} is in 8-bit levels from 0 to 255, so ${given} is less than one level. ${remedy}`);
  }
  if (!Number.isInteger(value) || value < 0 || value > 255) {
    throw badArgument(name, 'a whole number of 8-bit levels from 0 to 255, such as 8 or 8/255', given);
  }
  return value;
}

/** For the CPU. Choosing a device opens it, so callers do that once their other checks have passed. */
export function attackSettings(tuning: AttackTuning): AttackSettings {
  return {
    device: 'cpu',
    precision: oneOf('precision', tuning.precision ?? 'int8', PRECISIONS),
    seed: wholeNumber('seed', tuning.seed ?? 0, 0),
    stepSize: wholeNumber('stepSize', parseEpsilon(tuning.stepSize ?? 1, 'stepSize'), 1),
    loss: oneOf('loss', tuning.loss ?? 'signed', LOSSES),
    beta: nonNegative('beta', tuning.beta ?? 0.4),
    gamma: nonNegative('gamma', tuning.gamma ?? 0.6),
    captions: ifGiven('captions', tuning.captions),
    captionEvery: wholeNumber('captionEvery', tuning.captionEvery ?? 10, 1),
    captionPrompt: someText('captionPrompt', tuning.captionPrompt ?? CAPTION_PROMPT),
    captionTokens:
      tuning.captionTokens === undefined ? undefined : wholeNumber('captionTokens', tuning.captionTokens, 1),
    references: ifGiven('references', tuning.references),
    poolSize: wholeNumber('poolSize', tuning.poolSize ?? 256, 1),
    earlyStop: tuning.earlyStop !== false,
    targetPassage: ifGiven('targetPassage', tuning.targetPassage),
    patchSize: patchSize('patchSize', tuning.patchSize),
    xtransfer: ifGiven('xtransfer', tuning.xtransfer),
    universal: ifGiven('universal', tuning.universal),
    anyattack: ifGiven('anyattack', tuning.anyattack),
    anyattackEncoder: ifGiven('anyattackEncoder', tuning.anyattackEncoder),
  };
}
