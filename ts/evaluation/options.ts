/** The options of an evaluation, and which of them go together. */
import { patchRecipe, TUNING } from '../attacks/patches/options.js';
import { InputError } from '../base/errors.js';
import { type Given, kind, option, without } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { FILTER_HELP, FILTER_OPTIONS } from '../defenses/registry.js';
import { PROMPT_NAMES } from '../screen/judge/prompts.js';
import {
  DETECTORS_OPTIONS,
  JUDGE_OPTIONS,
  PATCH_OPTIONS,
  PATHS,
  parseSettings,
  SCREEN_OPTIONS,
  SEED,
  type Settings,
  SHOTS,
} from '../screen/options.js';
import { FRAME, PAPER_SIZES } from '../screen/placement.js';

/** Fewer are taken if the photos are too few, unless the caller named the number. */
export const USUAL_PHOTOS = { count: 400, calibration: 300 };

const ROWS = 'a list gives a row for each';

export const EVALUATE_OPTIONS = {
  images: option(PATHS, { argument: '<dirs...>', help: 'folders of clean photos' }),
  labels: option(kind.path(), {
    argument: '<file>',
    help: 'photos labelled as patched or not, or COCO annotations; nothing is pasted',
  }),
  count: option(kind.whole(2), {
    argument: '<n>',
    help: `photos to test on, half of them patched (default: ${USUAL_PHOTOS.count})`,
  }),
  calibration: option(kind.whole(0), {
    argument: '<n>',
    help: `further photos, to set the threshold for 1% false positives (default: ${USUAL_PHOTOS.calibration})`,
  }),
  sizes: option(kind.list(kind.whole(1, FRAME)), {
    argument: '<pixels>',
    help: `on a ${FRAME} px photo`,
    default: PAPER_SIZES,
  }),
  patches: option(PATHS, {
    argument: '<paths...>',
    help: "files or folders; a folder's name is the family (default: the database's own)",
  }),
  /** The outline that patches and harmless stickers are cut to. */
  mask: PATCH_OPTIONS.mask,
  turn: option(kind.whole(0, 180), {
    argument: '<degrees>',
    help: 'most that a patch is turned, either way',
    default: 0,
  }),
  jpeg: option(kind.whole(1, 100), { argument: '<quality>', help: 'save every test image as a JPEG first' }),
  attack: option(kind.oneOf(['pgd', 'patchfool']), {
    argument: '<name>',
    help: 'pgd or patchfool: craft a patch for each photo',
  }),
  steps: option(kind.whole(1), { argument: '<n>', help: 'for that attack (default: 100)' }),
  pieces: TUNING.pieces,
  start: option(kind.oneOf(['noise', 'grey', 'photo']), {
    argument: '<name>',
    help: 'what that attack starts from: noise, grey, or photo for the pixels that it hides (default: noise)',
  }),
  harmless: option(kind.whole(0), {
    argument: '<n>',
    help: 'harmless stickers of each kind (default: a quarter of --count)',
  }),
  classifier: option(kind.list(kind.path()), {
    argument: '<models>',
    help: 'measure their accuracy clean, attacked and behind each defence',
  }),
  classes: option(kind.path(), {
    argument: '<file>',
    help: "each photo's class (default: from ImageNet's names, or the clean prediction)",
  }),
  threshold: { ...SCREEN_OPTIONS.threshold, help: "the score that flags an image (default: the database's)" },
  out: option(kind.path(), { argument: '<dir>', help: 'write results.json, records.jsonl and report.html' }),
  seed: SEED,
  ...DETECTORS_OPTIONS,
  ...JUDGE_OPTIONS,
  shots: option(kind.list(SHOTS), { argument: '<n>', help: `${JUDGE_OPTIONS.shots.help}; ${ROWS}` }),
  prompt: option(kind.list(kind.oneOf(PROMPT_NAMES)), {
    argument: '<name>',
    help: `${JUDGE_OPTIONS.prompt.help}; ${ROWS}`,
  }),
  defense: option(kind.list(kind.name()), { argument: '<names>', help: FILTER_HELP }),
  ...without(FILTER_OPTIONS, 'db'),
};

export interface EvaluateOptions extends Given<typeof EVALUATE_OPTIONS>, TaskOptions {}

/** The options, checked. What is undefined here depends on the photos. */
export type Protocol = Settings<typeof EVALUATE_OPTIONS>;

const PASTING = ['sizes', 'patches', 'mask', 'turn', 'attack', 'harmless'] as const;

export function protocolOf(options: EvaluateOptions): Protocol {
  const protocol = parseSettings(EVALUATE_OPTIONS, options);
  const given = (name: keyof EvaluateOptions): boolean => options[name] !== undefined;
  if (!given('images') && !given('labels')) {
    throw new InputError(
      'There is nothing to evaluate on. Name clean photos with --images, or labelled ones with --labels.',
    );
  }
  const pasting = given('labels') && PASTING.find(given);
  if (pasting) {
    throw new InputError(`--${pasting} is for pasted patches, and --labels pastes none. Leave one of them out.`);
  }
  const needless = given('attack') && (['patches', 'turn'] as const).find(given);
  if (needless) throw new InputError(`--attack crafts and places its own patches. Leave out --${needless}.`);
  const crafting = !given('attack') && (['steps', 'pieces', 'start'] as const).find(given);
  if (crafting) throw new InputError(`--${crafting} is for --attack. Name an attack, or leave it out.`);
  // Throws now, and not after the calibration.
  patchRecipe({ attack: protocol.attack, pieces: protocol.pieces });
  if (given('classes') && !given('classifier') && !given('attack')) {
    throw new InputError('--classes is for a classifier. Name one with --classifier, or leave it out.');
  }
  return protocol;
}
