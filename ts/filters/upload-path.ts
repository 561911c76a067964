/** What a server does to every upload, as in `resize:1024,jpeg:80`. */
import { badArgument, InputError } from '../base/errors.js';
import { chain, type Stage } from '../graph/stage.js';
import {
  BICUBIC,
  BILINEAR,
  cropStage,
  depthStage,
  LANCZOS,
  lossyStage,
  medianStage,
  resizeStage,
  scaled,
} from './stages.js';

export interface UploadPath {
  /** Its steps in their plainest form. Absent where it has none. */
  readonly name: string | undefined;
  /** From an upload's levels to those that the system sees. The attacker differentiates the very stage that is scored. */
  readonly stage: Stage;
}

const RESAMPLING = new Map(Object.entries({ bicubic: BICUBIC, bilinear: BILINEAR, lanczos: LANCZOS }));
const LONGEST_SIDE = 16384;

interface Step {
  /** How it is written, for an error. */
  readonly form: string;
  /** Nothing, for a setting that it does not take. */
  stageOf(setting: string, filter: number): Stage | undefined;
  readonly resamples?: true;
}

function within(text: string, least: number, most: number): number | undefined {
  return /^\d+$/.test(text) && Number(text) >= least && Number(text) <= most ? Number(text) : undefined;
}

function resize(setting: string, filter: number): Stage | undefined {
  const sides = setting.split('x').map((side) => within(side, 1, LONGEST_SIDE));
  const [wide, high] = [sides[0], sides.at(-1)];
  if (!wide || !high || sides.length > 2) return undefined;
  return resizeStage(filter, (own) => scaled(own, Math.min(1, wide / own.width, high / own.height)));
}

/** The crop comes first, so that a long strip is never enlarged whole. */
function square(setting: string, filter: number): Stage | undefined {
  const side = within(setting, 1, LONGEST_SIDE);
  if (!side) return undefined;
  const centre = cropStage(({ width, height }) => {
    const shorter = Math.min(width, height);
    return [Math.floor((width - shorter) / 2), Math.floor((height - shorter) / 2), shorter, shorter];
  });
  return chain([centre, resizeStage(filter, () => ({ width: side, height: side }))]);
}

function counted(form: string, least: number, most: number, stageOf: (value: number) => Stage | undefined): Step {
  return {
    form: `${form} from ${least} to ${most}`,
    stageOf(setting) {
      const value = within(setting, least, most);
      return value === undefined ? undefined : stageOf(value);
    },
  };
}

const STEPS = new Map<string, Step>([
  [
    'resize',
    { form: 'the longest side or a box, as in resize:1024 or resize:800x600', stageOf: resize, resamples: true },
  ],
  ['crop', { form: "the square's side, as in crop:512", stageOf: square, resamples: true }],
  ['jpeg', counted('a quality', 1, 100, (quality) => lossyStage('JPEG', quality))],
  ['webp', counted('a quality', 1, 100, (quality) => lossyStage('WebP', quality))],
  ['smooth', counted('an odd window', 3, 15, (window) => (window % 2 ? medianStage(window) : undefined))],
  ['bit-depth', counted('a count of bits', 1, 7, depthStage)],
]);

function readStep(text: string): { name: string; stage: Stage } {
  const [written = '', setting = '', resampling, ...rest] = text.toLowerCase().replaceAll('×', 'x').split(':');
  const kind = written === 'jpg' ? 'jpeg' : written;
  const refuse = (remedy: string): InputError => new InputError(`--preprocess ${JSON.stringify(text)}: ${remedy}.`);
  const step = STEPS.get(kind);
  if (!step) throw refuse(`there is no such step. Use ${[...STEPS.keys()].join(', ')}, separated by commas`);
  const filter = RESAMPLING.get(resampling ?? 'bicubic');
  if (!filter && step.resamples) throw refuse(`name the filter as one of ${[...RESAMPLING.keys()].join(', ')}`);
  const surplus = rest.length > 0 || (resampling !== undefined && !step.resamples);
  const stage = surplus ? undefined : step.stageOf(setting, filter ?? BICUBIC);
  if (!stage) throw refuse(`after "${kind}:", give ${step.form}`);
  return { name: [kind, setting, ...(filter === BICUBIC ? [] : [resampling])].join(':'), stage };
}

/** The steps run in the order given, and one may come twice. */
export function uploadPath(given: string | readonly string[] = 'none'): UploadPath {
  const texts: unknown[] = [given].flat();
  if (!texts.every((text) => typeof text === 'string')) {
    throw badArgument('preprocess', 'steps such as resize:1024,jpeg:80', given);
  }
  const parts = texts.flatMap((text) => text.split(',')).map((text) => text.trim());
  const steps = parts.join() === 'none' ? [] : parts.map(readStep);
  return { name: steps.map(({ name }) => name).join() || undefined, stage: chain(steps.map(({ stage }) => stage)) };
}
