/** The options of `craftPatch`, and the recipe that they come to under each method. */
import { badArgument, InputError } from '../../base/errors.js';
import { type Given, type Kind, kind, option, type Parsed, parseOptions } from '../../base/schema.js';
import type { TaskOptions } from '../../base/task.js';
import { flagOf } from '../../base/wording.js';
import type { Device } from '../../graph/gpu/device.js';
import { OPTIMIZERS } from '../../native/patches.js';
import { SHAPES } from '../../screen/patch.js';
import { FRAME } from '../../screen/placement.js';
import { TRAINING_OPTIONS } from '../training.js';

const PATCH_METHODS = ['brown', 'patchfool', 'pgd'] as const;
type PatchMethod = (typeof PATCH_METHODS)[number];

const PER_IMAGE = { steps: 100, batch: 1, scale: 0, turn: 0, start: 'noise' } as const;

/** The defaults that depend on the method. */
const DEFAULTS = {
  brown: { steps: 500, batch: 4, scale: 0.2, turn: 20, start: 'grey', optimizer: 'adam', attentionWeight: 0 },
  patchfool: { ...PER_IMAGE, optimizer: 'adam', attentionWeight: 5 },
  pgd: { ...PER_IMAGE, optimizer: 'sign', attentionWeight: 0 },
} as const;

/** The options that only some methods read. */
const READS: Record<PatchMethod, readonly (keyof CraftOptions)[]> = {
  brown: ['batch', 'scale', 'turn', 'print', 'window', 'holdOut', 'retriever', 'targetText'],
  patchfool: ['image', 'attentionWeight'],
  pgd: ['image', 'pieces'],
};

/** The first step of each optimizer, in levels. */
const RATES = { adam: 16, sign: 12, sgd: 12 };
const MOMENTUM = 0.8;
/** `readPatch` shrinks a larger one. */
const FINEST = 512;
const MOST_PIECES = 16;
/** A convolutional classifier halves the side five times. */
const LEAST_WINDOW = 32;

function upTo(most: number): Kind<number, number> {
  return kind.number(`a number from 0 to ${most}`, (value) => value >= 0 && value <= most);
}

const SIZE = kind.number(
  `a whole number of pixels from 1 to ${FRAME}, as on a ${FRAME} px photo,`,
  (size) => Number.isInteger(size) && size >= 1 && size <= FRAME,
);

const { brown, patchfool, pgd } = DEFAULTS;

/** How a patch is searched for. */
export const TUNING = {
  attack: option(kind.oneOf(PATCH_METHODS), {
    argument: '<name>',
    help: 'brown: one patch for all photos; patchfool or pgd: one for each',
    default: 'brown',
  }),
  size: option(SIZE, { argument: '<pixels>', help: `the patch's side on a ${FRAME} px photo`, default: 50 }),
  pieces: option(kind.whole(1, MOST_PIECES), {
    argument: '<n>',
    help: "pgd: split the patch's area into this many, each at a place of its own",
    default: 1,
  }),
  resolution: option(kind.whole(1, FINEST), {
    argument: '<pixels>',
    help: "the patch's own pixels along a side (default: the size)",
  }),
  mask: option(kind.oneOf(SHAPES), { argument: '<shape>', help: 'square, round or triangle', default: 'square' }),
  start: option(kind.path(), {
    argument: '<image>',
    help: `grey, noise, an image file, or photo for the pixels that it hides (default: ${brown.start} for brown, ${PER_IMAGE.start} for the others)`,
  }),
  steps: option(kind.whole(1), {
    argument: '<n>',
    help: `steps for a patch (default: ${brown.steps} for brown, ${PER_IMAGE.steps} for the others)`,
  }),
  optimizer: option(kind.oneOf(OPTIMIZERS), {
    argument: '<name>',
    help: `sign, adam or sgd (default: ${brown.optimizer}, or ${pgd.optimizer} for pgd)`,
  }),
  rate: option(
    kind.number('a number of levels above 0 and at most 255', (rate) => rate > 0 && rate <= 255),
    {
      argument: '<levels>',
      help: `the first step, out of 255 (default: ${RATES.adam} for adam, ${RATES.sign} for the others)`,
    },
  ),
  smooth: option(kind.nonNegative(), {
    argument: '<weight>',
    help: 'weight of total variation; 1 is strong',
    default: 0,
  }),
  batch: option(kind.whole(1), { argument: '<n>', help: `brown: photos a step (default: ${brown.batch})` }),
  scale: option(upTo(0.9), { argument: '<share>', help: `brown: most that the size varies (default: ${brown.scale})` }),
  turn: option(upTo(180), {
    argument: '<degrees>',
    help: `brown: most that the patch is turned (default: ${brown.turn})`,
  }),
  print: option(upTo(1), {
    argument: '<strength>',
    help: 'brown: print-like changes to survive, from 0 to 1',
    default: 0,
  }),
  window: option(kind.whole(LEAST_WINDOW, FRAME), {
    argument: '<pixels>',
    help: 'brown: train on crops of this side, which is faster',
    default: FRAME,
  }),
  attentionWeight: option(kind.nonNegative(), {
    argument: '<a>',
    help: `patchfool: weight of the attention term (default: ${patchfool.attentionWeight})`,
  }),
  ...TRAINING_OPTIONS,
};

export const CRAFT_OPTIONS = {
  out: option(kind.path(), {
    argument: '<path>',
    help: 'the .png file to write, or for patchfool and pgd a new folder',
    required: true,
  }),
  images: option(kind.path(), { argument: '<dir>', help: "folder of photos (default: the demo's)" }),
  image: option(kind.path(), { argument: '<file>', help: 'one photo, for patchfool and pgd' }),
  holdOut: option(kind.whole(0), {
    argument: '<n>',
    help: 'brown: photos kept for measuring (default: a fifth, at most 100)',
  }),
  classifier: option(kind.list(kind.path()), {
    argument: '<models>',
    help: 'hub ids or folders (default: ResNet-50, or ViT-B/16 for patchfool)',
  }),
  // `findClass` checks it, once the classes are known.
  targetClass: option(
    kind.checked((given: number | string) => given),
    { argument: '<class>', help: 'a number or a name (default: toaster for brown, any wrong class for the others)' },
  ),
  targetText: option(kind.text(), {
    argument: '<text>',
    help: "pull a retriever's embedding to this text, in place of fooling a classifier",
  }),
  retriever: option(kind.path(), { argument: '<model>', help: 'the model for --target-text (default: SigLIP base)' }),
  ...TUNING,
};

export interface CraftOptions extends Given<typeof CRAFT_OPTIONS>, TaskOptions {}

type Tuning = Omit<Parsed<typeof TUNING>, 'device'>;

/** What shapes a patch, besides the images, the models and the target. */
export type PatchRecipe = { readonly [Name in keyof Tuning]: NonNullable<Tuning[Name]> } & {
  readonly momentum: number;
  /** Only where it was a GPU. */
  readonly device?: Device | undefined;
};

export function patchRecipe(given: Given<typeof TUNING>): PatchRecipe {
  const tuning = parseOptions(TUNING, given);
  const { attack, size, window } = tuning;
  if (window < size) {
    throw new InputError(`A patch of ${size} px does not fit a window of ${window} px. Raise --window.`);
  }
  if (tuning.pieces > 1 && (attack !== 'pgd' || tuning.resolution !== undefined)) {
    throw new InputError("--pieces is for --attack pgd, at the photo's own resolution. Leave it out.");
  }
  if (tuning.start === 'photo' && attack === 'brown') {
    throw new InputError(
      '--start photo is for --attack patchfool or pgd, whose patch has one place. Name another start.',
    );
  }
  const usual = DEFAULTS[attack];
  const optimizer = tuning.optimizer ?? usual.optimizer;
  return {
    attack,
    size,
    pieces: tuning.pieces,
    resolution: tuning.resolution ?? size,
    mask: tuning.mask,
    steps: tuning.steps ?? usual.steps,
    batch: tuning.batch ?? usual.batch,
    scale: tuning.scale ?? usual.scale,
    turn: tuning.turn ?? usual.turn,
    print: tuning.print,
    window,
    smooth: tuning.smooth,
    optimizer,
    rate: tuning.rate ?? RATES[optimizer],
    // Plain PGD has none.
    momentum: attack === 'pgd' && optimizer === 'sign' ? 0 : MOMENTUM,
    start: tuning.start ?? usual.start,
    attentionWeight: tuning.attentionWeight ?? usual.attentionWeight,
    precision: tuning.precision,
    seed: tuning.seed,
  };
}

/** What is crafted on and against, and where it goes. */
export type CraftInputs = Omit<Parsed<typeof CRAFT_OPTIONS>, keyof typeof TUNING>;

/** An option that would have no effect is refused, since the patch would not be the one that was meant. */
export function parseCraftOptions(options: CraftOptions): CraftInputs {
  const parsed = parseOptions(CRAFT_OPTIONS, options);
  const { attack, out, classifier = [] } = parsed;
  const given = (name: keyof CraftOptions): boolean => options[name] !== undefined;
  const unread = Object.values(READS)
    .flat()
    .find((name) => given(name) && !READS[attack].includes(name));
  if (unread) {
    const readers = PATCH_METHODS.filter((method) => READS[method].includes(unread));
    throw new InputError(`${flagOf(unread)} is for --attack ${readers.join(' or ')}, not ${attack}. Leave it out.`);
  }
  if (given('image') && given('images')) throw new InputError('Pass --image or --images, not both.');
  if (/\.png$/i.test(out) !== (attack === 'brown')) {
    const expected = attack === 'brown' ? 'a name that ends in .png' : `a folder, as ${attack} writes several files,`;
    throw badArgument('out', expected, out);
  }
  if (given('retriever') && !given('targetText')) {
    throw new InputError('A patch against a retriever needs a text to pull photos to. Pass --target-text.');
  }
  const extra = (['classifier', 'targetClass', 'window'] as const).find(given);
  if (given('targetText') && extra) {
    throw new InputError(`${flagOf(extra)} is for classifiers, and --target-text attacks a retriever. Leave one out.`);
  }
  if (attack !== 'brown' && classifier.length > 1) {
    throw new InputError(`${attack} attacks one classifier at a time. Name one, or use --attack brown.`);
  }
  return parsed;
}
