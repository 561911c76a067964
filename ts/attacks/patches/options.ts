import { badArgument, InputError } from '../../base/errors.js';
import {
  ifGiven,
  listOf,
  nonEmpty,
  nonNegative,
  oneOf,
  someText,
  wholeBetween,
  wholeNumber,
} from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import { flagOf } from '../../base/wording.js';
import type { Device, DeviceOptions } from '../../graph/gpu/device.js';
import { DEFAULT_CLASSIFIER } from '../../models/classifiers/load.js';
import { PRECISIONS, type Precision } from '../../models/tower.js';
import { OPTIMIZERS, type Optimizer } from '../../native/patch-step.js';
import { SHAPES, type Shape } from '../../screen/patch.js';
import { FRAME } from '../../screen/placement.js';
import { patchSize } from './size.js';

export const PATCH_ATTACKS = ['brown', 'patchfool', 'pgd'] as const;
export type PatchAttack = (typeof PATCH_ATTACKS)[number];

const DEFAULT_TRANSFORMER = 'vit-b16';

/** How a patch is searched for. */
export interface PatchTuning {
  /** `brown` makes one patch for every photo, and the others one for each. Default: `brown`. */
  readonly attack?: PatchAttack | undefined;
  /** The patch's side, in pixels on a 224 px photo. Default: 50. */
  readonly size?: number | undefined;
  /** The patch's own pixels along a side. Default: the size. */
  readonly resolution?: number | undefined;
  /** Default: `square`. */
  readonly mask?: Shape | undefined;
  /** Default: 500 for `brown`, and 100 for the others. */
  readonly steps?: number | undefined;
  /** Photos a step, for each model. Default: 4. */
  readonly batch?: number | undefined;
  /** The most that the size varies, as a share of it. Default: 0.2. */
  readonly scale?: number | undefined;
  /** The most that the patch is turned, in degrees either way. Default: 20. */
  readonly turn?: number | undefined;
  /** How much of a printer's and a camera's changes the patch must survive, from 0 to 1. Default: 0. */
  readonly print?: number | undefined;
  /** The side of the crops that a convolutional classifier is shown. Smaller is faster. Default: 224. */
  readonly window?: number | undefined;
  /** The weight of total variation. Default: 0. */
  readonly smooth?: number | undefined;
  /** Default: `sign` for `pgd`, and `adam` for the others. */
  readonly optimizer?: Optimizer | undefined;
  /** The first step, in levels. It falls as the steps go by. Default: 16 for `adam`, and 12 for the others. */
  readonly rate?: number | undefined;
  /** `grey`, `noise` or an image file. Default: `grey` for `brown`, and `noise` for the others. */
  readonly start?: string | undefined;
  /** α of `patchfool`. Default: 5. */
  readonly attentionWeight?: number | undefined;
  /** The arithmetic of the search. On a GPU, `int8` means float16. Measuring is always float32. Default: `int8`. */
  readonly precision?: Precision | undefined;
  /** Default: 0. */
  readonly seed?: number | undefined;
}

export interface CraftOptions extends PatchTuning, DeviceOptions, TaskOptions {
  /** A PNG file for `brown`, and a folder for the others. */
  readonly out: string;
  /** A folder of photos. Default: the demo's. */
  readonly images?: string | undefined;
  /** One photo, for `patchfool` and `pgd`. */
  readonly image?: string | undefined;
  /** Hub ids or folders. Default: ViT-B/16 for `patchfool`, and ResNet-50 for the others. */
  readonly classifier?: string | readonly string[] | undefined;
  /** A class's number or name. Default: ImageNet's toaster for `brown`, and any wrong class for the others. */
  readonly targetClass?: number | string | undefined;
  /** The model whose embedding is pulled to `targetText`. Default: SigLIP base. */
  readonly retriever?: string | undefined;
  /** Makes `brown` attack a retriever, and no classifier. */
  readonly targetText?: string | undefined;
  /** Photos that `brown` keeps out of its training, to measure on. Default: a fifth, and at most 100. */
  readonly holdOut?: number | undefined;
}

/** What shapes a patch, besides the photos, the models and the target. */
export type PatchRecipe = { readonly [Name in keyof PatchTuning]-?: NonNullable<PatchTuning[Name]> } & {
  readonly momentum: number;
  /** Only where it was a GPU. */
  readonly device?: Device | undefined;
};

const MOMENTUM = 0.8;
/** `readPatch` shrinks a larger one. */
const FINEST = 512;
/** A convolutional classifier halves the side five times. */
const LEAST_WINDOW = 32;

function between(name: string, value: unknown, least: number, most: number): number {
  if (typeof value === 'number' && value >= least && value <= most) return value;
  throw badArgument(name, `a number from ${least} to ${most}`, value);
}

export function patchRecipe(tuning: PatchTuning): PatchRecipe {
  const attack = oneOf('attack', tuning.attack ?? 'brown', PATCH_ATTACKS);
  const universal = attack === 'brown';
  const size = patchSize('size', tuning.size);
  const optimizer = oneOf('optimizer', tuning.optimizer ?? (attack === 'pgd' ? 'sign' : 'adam'), OPTIMIZERS);
  const rate = tuning.rate ?? (optimizer === 'adam' ? 16 : 12);
  if (!(typeof rate === 'number' && rate > 0 && rate <= 255)) {
    throw badArgument('rate', 'a number of levels above 0 and at most 255', rate);
  }
  const recipe = {
    attack,
    size,
    resolution: wholeBetween('resolution', tuning.resolution ?? size, 1, FINEST),
    mask: oneOf('mask', tuning.mask ?? 'square', SHAPES),
    steps: wholeNumber('steps', tuning.steps ?? (universal ? 500 : 100), 1),
    batch: wholeNumber('batch', tuning.batch ?? (universal ? 4 : 1), 1),
    scale: between('scale', tuning.scale ?? (universal ? 0.2 : 0), 0, 0.9),
    turn: between('turn', tuning.turn ?? (universal ? 20 : 0), 0, 180),
    print: between('print', tuning.print ?? 0, 0, 1),
    window: wholeBetween('window', tuning.window ?? FRAME, LEAST_WINDOW, FRAME),
    smooth: nonNegative('smooth', tuning.smooth ?? 0),
    optimizer,
    rate,
    // Plain PGD has none.
    momentum: attack === 'pgd' && optimizer === 'sign' ? 0 : MOMENTUM,
    start: nonEmpty('start', tuning.start ?? (universal ? 'grey' : 'noise')),
    attentionWeight: nonNegative('attentionWeight', tuning.attentionWeight ?? (attack === 'patchfool' ? 5 : 0)),
    precision: oneOf('precision', tuning.precision ?? 'int8', PRECISIONS),
    seed: wholeNumber('seed', tuning.seed ?? 0, 0),
  };
  if (recipe.window < size) {
    throw new InputError(`A patch of ${size} px does not fit a window of ${recipe.window} px. Raise --window.`);
  }
  return recipe;
}

/** Options that mean something to some attacks only. */
const ONLY_FOR: Partial<Record<keyof CraftOptions, readonly PatchAttack[]>> = {
  ...Object.fromEntries(
    ['batch', 'scale', 'turn', 'print', 'window', 'holdOut', 'retriever', 'targetText'].map((name) => [
      name,
      ['brown'],
    ]),
  ),
  image: ['patchfool', 'pgd'],
  attentionWeight: ['patchfool'],
};

/** An option that would have no effect is refused, lest the user believe in a patch that was never made. */
export function checkCraftOptions(options: CraftOptions): { classifiers: string[]; recipe: PatchRecipe } {
  const recipe = patchRecipe(options);
  const given = (name: string): boolean => options[name as keyof CraftOptions] !== undefined;
  for (const [name, attacks] of Object.entries(ONLY_FOR)) {
    if (given(name) && !attacks.includes(recipe.attack)) {
      throw new InputError(
        `${flagOf(name)} is for --attack ${attacks.join(' or ')}, not ${recipe.attack}. Leave it out.`,
      );
    }
  }
  for (const name of ['images', 'image', 'retriever'] as const) ifGiven(name, options[name]);
  nonEmpty('out', options.out);
  if (given('holdOut')) wholeNumber('holdOut', options.holdOut, 0);
  if (given('image') && given('images')) throw new InputError('Pass --image or --images, not both.');
  if (/\.png$/i.test(options.out) !== (recipe.attack === 'brown')) {
    const expected =
      recipe.attack === 'brown' ? 'a name that ends in .png' : `a folder, as ${recipe.attack} writes several files,`;
    throw badArgument('out', expected, options.out);
  }
  if (given('retriever') && !given('targetText')) {
    throw new InputError('A patch against a retriever needs a text to pull photos to. Pass --target-text.');
  }
  if (given('targetText')) {
    someText('targetText', options.targetText);
    const extra = ['classifier', 'targetClass', 'window'].find(given);
    if (extra)
      throw new InputError(
        `${flagOf(extra)} is for classifiers, and --target-text attacks a retriever. Leave one out.`,
      );
  }
  const usual = recipe.attack === 'patchfool' ? DEFAULT_TRANSFORMER : DEFAULT_CLASSIFIER;
  const classifiers = listOf('classifier', options.classifier ?? usual, (name) => nonEmpty('classifier', name));
  if (recipe.attack !== 'brown' && classifiers.length > 1) {
    throw new InputError(`${recipe.attack} attacks one classifier at a time. Name one, or use --attack brown.`);
  }
  return { classifiers, recipe };
}
