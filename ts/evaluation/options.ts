import { badArgument, InputError } from '../base/errors.js';
import { ifGiven, listOf, nonEmpty, oneOf, wholeBetween, wholeNumber } from '../base/options.js';
import type { TaskOptions } from '../base/task.js';
import type { FilterFiles } from '../defenses/catalogue.js';
import type { DetectorsOptions } from '../screen/database/open.js';
import { chooseJudge, type JudgeOptions } from '../screen/judge/judge.js';
import { PROMPT_NAMES, PROMPTS, type PromptName } from '../screen/judge/prompts.js';
import { MASKS, type MaskName } from '../screen/patch.js';
import { FRAME, PAPER_SIZES } from '../screen/placement.js';

const PER_IMAGE_ATTACKS = ['pgd', 'patchfool'] as const;
export type PerImageAttack = (typeof PER_IMAGE_ATTACKS)[number];

type Several<T> = T | readonly T[] | undefined;

export interface EvaluateOptions
  extends DetectorsOptions,
    Omit<FilterFiles, 'db'>,
    Omit<JudgeOptions, 'shots' | 'prompt'>,
    TaskOptions {
  /** Folders of clean photos. */
  readonly images?: Several<string>;
  /** A file that says which photos show a patch. They are screened whole, and nothing is pasted. */
  readonly labels?: string | undefined;
  /** Photos to test on, half of them patched. Default: 400, or as many as there are. */
  readonly count?: number | undefined;
  /** Further clean photos, which set the threshold for 1% false positives. Default: 300, or as many as are left. */
  readonly calibration?: number | undefined;
  /** In pixels on a 224 px photo. Default: 25, 50, 55 and 65. */
  readonly sizes?: Several<number>;
  /** Files or folders. A patch's family is its folder's name. Default: the database's own. */
  readonly patches?: Several<string>;
  /** The outline that patches and harmless stickers are cut to. Default: `alpha`. */
  readonly mask?: MaskName | undefined;
  /** The most that a patch is turned, in degrees either way. Default: 0. */
  readonly turn?: number | undefined;
  /** Saves every test image, clean or not, as a JPEG of this quality before it is screened. */
  readonly jpeg?: number | undefined;
  /** Crafts a patch for each photo, against the first classifier. */
  readonly attack?: PerImageAttack | undefined;
  /** For that attack. Default: its own. */
  readonly steps?: number | undefined;
  /** Harmless stickers of each kind. Default: a quarter of `count`. */
  readonly harmless?: number | undefined;
  /** Classifiers whose accuracy is measured clean, attacked and after masking. */
  readonly classifier?: Several<string>;
  /** Other defences, such as `jpeg:75` or `sac`. Each is a row of the results. */
  readonly defense?: Several<string>;
  /** A file with each photo's class. Default: from ImageNet's names, or else the prediction on the clean photo. */
  readonly classes?: string | undefined;
  /** Default: the database's, or if it has none the one for 1% false positives. */
  readonly threshold?: number | undefined;
  /** Each number of shots is a row of the results. */
  readonly shots?: Several<number>;
  /** Each prompt is a row of the results. */
  readonly prompt?: Several<PromptName>;
  /** A folder for results.json, records.jsonl and report.html. */
  readonly out?: string | undefined;
  /** Default: 0. */
  readonly seed?: number | undefined;
}

/** The options, checked. What is undefined here depends on the photos. */
export interface Protocol {
  readonly labels: string | undefined;
  readonly count: number | undefined;
  readonly calibration: number | undefined;
  readonly harmless: number | undefined;
  readonly sizes: readonly number[];
  readonly mask: MaskName;
  readonly turn: number;
  readonly jpeg: number | undefined;
  readonly attack: PerImageAttack | undefined;
  readonly steps: number | undefined;
  readonly classifiers: readonly string[];
  readonly threshold: number | undefined;
  /** One for each way of questioning the model. */
  readonly judges: readonly JudgeOptions[];
  readonly seed: number;
}

const PASTING = ['sizes', 'patches', 'mask', 'turn', 'attack', 'harmless'] as const;

function refuseStrays(options: EvaluateOptions): void {
  const given = (name: keyof EvaluateOptions): boolean => options[name] !== undefined;
  if (!given('images') && !given('labels')) {
    throw new InputError(
      'There is nothing to evaluate on. Name clean photos with --images, or labelled ones with --labels.',
    );
  }
  const pasting = given('labels') && PASTING.find(given);
  if (pasting)
    throw new InputError(`--${pasting} is for pasted patches, and --labels pastes none. Leave one of them out.`);
  const needless = given('attack') && (['patches', 'turn'] as const).find(given);
  if (needless) throw new InputError(`--attack crafts and places its own patches. Leave out --${needless}.`);
  if (given('steps') && !given('attack'))
    throw new InputError('--steps is for --attack. Name an attack, or leave it out.');
  if (given('classes') && !given('classifier') && !given('attack')) {
    throw new InputError('--classes is for a classifier. Name one with --classifier, or leave it out.');
  }
}

/** Every prompt at every number of shots. Among several, a prompt that shows no examples is asked once, with none. */
function judgesOf({ shots, prompt, ...shared }: EvaluateOptions): JudgeOptions[] {
  const prompts =
    prompt === undefined ? [prompt] : listOf('prompt', prompt, (name) => oneOf('prompt', name, PROMPT_NAMES));
  const counts = shots === undefined ? [shots] : listOf('shots', shots, (count) => count);
  return prompts
    .flatMap((prompt) => {
      const bare = prompt !== undefined && prompts.length > 1 && PROMPTS[prompt].shots === 0;
      return (bare ? [0] : counts).map((shots) => ({ ...shared, prompt, shots }));
    })
    .filter((judge) => chooseJudge(judge) !== undefined);
}

export function protocolOf(options: EvaluateOptions): Protocol {
  refuseStrays(options);
  const { count, calibration, harmless, jpeg, attack, steps, classifier, threshold } = options;
  if (threshold !== undefined && !Number.isFinite(threshold)) throw badArgument('threshold', 'a number', threshold);
  ifGiven('out', options.out);
  ifGiven('classes', options.classes);
  return {
    labels: ifGiven('labels', options.labels),
    count: count === undefined ? count : wholeNumber('count', count, 2),
    calibration: calibration === undefined ? calibration : wholeNumber('calibration', calibration, 0),
    harmless: harmless === undefined ? harmless : wholeNumber('harmless', harmless, 0),
    sizes: listOf('sizes', options.sizes ?? PAPER_SIZES, (size) => wholeBetween('sizes', size, 1, FRAME)),
    mask: oneOf('mask', options.mask ?? 'alpha', MASKS),
    turn: wholeBetween('turn', options.turn ?? 0, 0, 180),
    jpeg: jpeg === undefined ? jpeg : wholeBetween('jpeg', jpeg, 1, 100),
    attack: attack === undefined ? attack : oneOf('attack', attack, PER_IMAGE_ATTACKS),
    steps: steps === undefined ? steps : wholeNumber('steps', steps, 1),
    classifiers:
      classifier === undefined ? [] : listOf('classifier', classifier, (name) => nonEmpty('classifier', name)),
    threshold,
    judges: judgesOf(options),
    seed: wholeNumber('seed', options.seed ?? 0, 0),
  };
}
