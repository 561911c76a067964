/** The options of the screen and of its database. Every command loads this file, so it imports no model. */
import { z } from 'zod';
import { badArgument } from '../base/errors.js';
import { type Kind, kind, type Options, option, type Parsed, parseOptions, without } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT } from '../models/vlm/open.js';
import { PROMPT_NAMES } from './judge/prompts.js';
import { DISTANCES, METHODS } from './method.js';
import { MASKS } from './patch.js';
import { FRAME } from './placement.js';

/** A table's options, checked and with their defaults, and the caller's signal and listeners. */
export type Settings<T extends Options> = Parsed<T> & TaskOptions;

export function parseSettings<T extends Options>(table: T, given: TaskOptions): Settings<T> {
  const parsed = parseOptions(table, given);
  const { signal, onProgress, onNotice } = given;
  return { ...parsed, signal, onProgress, onNotice };
}

/** A path may hold a comma, so several are given as several arguments. */
export const PATHS = { ...kind.list(kind.path()), many: 'whole' } as const;

export const SEED = option(kind.whole(0), { argument: '<n>', help: 'for every random choice', default: 0 });

export const LIST_OPTIONS = {
  db: option(kind.path(), { argument: '<dir>', help: 'patch database (default: the built-in one)' }),
};

export const DETECTOR_OPTIONS = {
  ...LIST_OPTIONS,
  method: option(kind.oneOf(METHODS), {
    argument: '<name>',
    help: 'dense, or paper for the 5×5 grid as published (default: dense)',
  }),
  encoder: option(kind.path(), {
    argument: '<model>',
    help: "hub id or folder of the image model (default: the database's own)",
  }),
  distance: option(kind.oneOf(DISTANCES), {
    argument: '<name>',
    help: 'cosine, l2, l1 or wasserstein, for --method paper',
    default: 'cosine',
  }),
};

/** One database under several distances. */
export const DETECTORS_OPTIONS = {
  ...DETECTOR_OPTIONS,
  distance: option(kind.list(kind.oneOf(DISTANCES)), {
    argument: '<names>',
    help: 'any of cosine, l2, l1 and wasserstein, for --method paper',
    default: 'cosine',
  }),
};

export const SHOTS = kind.whole(0, 6);

export const JUDGE_OPTIONS = {
  vlm: option(kind.path(), {
    argument: '<model>',
    help: 'the model that decides: local, a hub id, a folder or an OpenAI-compatible URL',
    default: 'none',
  }),
  vlmModel: option(kind.name(), { argument: '<name>', help: "the model's name at that URL" }),
  vlmThreshold: option(
    kind.number('a probability above 0 and at most 1', (chance) => chance > 0 && chance <= 1),
    { argument: '<p>', help: "the probability from which its answer is yes (default: the database's for this judge)" },
  ),
  shots: option(SHOTS, { argument: '<n>', help: 'retrieved examples to show it, from 0 to 6 (default: 4)' }),
  prompt: option(kind.oneOf(PROMPT_NAMES), {
    argument: '<name>',
    help: 'combined, instruction, images, patches or reasoning (default: combined)',
  }),
  /** `candidates` asks once about an image that has any, `region` once about each, and `always` about every image. */
  ask: option(kind.oneOf(['candidates', 'region', 'always']), {
    argument: '<when>',
    help: 'candidates, region or always (default: candidates, or always for --method paper)',
  }),
  maxTokens: option(kind.whole(1), {
    argument: '<n>',
    help: 'its longest reply (default: 64, or 512 for --prompt reasoning)',
  }),
  concurrency: option(kind.whole(1), {
    argument: '<n>',
    help: 'most requests in flight to an endpoint',
    default: DEFAULT_CONCURRENCY,
  }),
  timeout: option(kind.positive('seconds'), {
    argument: '<seconds>',
    help: 'for one request to an endpoint',
    default: DEFAULT_TIMEOUT,
  }),
};

export const NOISE_OPTIONS = {
  noise: option(kind.boolean(), { help: "also look for faint noise over the whole image, such as HV-Attack's" }),
  retriever: option(kind.path(), {
    argument: '<model>',
    help: "hub id, folder or .onnx file, for --noise (default: the index's, or SigLIP base)",
  }),
  // A score lies between 0 and 2, so a threshold outside that flags everything or nothing.
  noiseThreshold: option(
    kind.number('a number above 0 and at most 2', (score) => score > 0 && score <= 2),
    { argument: '<score>', help: "the score from which an image holds noise (default: the retriever's stored one)" },
  ),
};

/** What `openScreen` and `scanFiles` share. */
export const SCREEN_OPTIONS = {
  ...DETECTOR_OPTIONS,
  threshold: option(
    kind.number('a number', () => true),
    { argument: '<score>', help: "the score from which a region is a candidate (default: the database's)" },
  ),
  // A transparent image with a colour profile has six.
  maxViews: option(kind.whole(1), {
    argument: '<n>',
    help: 'most frames, tiles and other views to screen in one file',
    default: 8,
  }),
  ...NOISE_OPTIONS,
  ...JUDGE_OPTIONS,
};

/** `Infinity` is no limit. */
function limit({ schema }: Kind<number, number>): Kind<number, number> {
  return {
    schema: z.custom<number>().superRefine((given, context) => {
      const [issue] = given === Infinity ? [] : (schema.safeParse(given).error?.issues ?? []);
      if (issue) context.addIssue(issue.message);
    }),
  };
}

/** On the calls to an open screen. */
export const BOUND_OPTIONS = {
  /** The longest that a call may take, its wait included. It then fails with a `TimedOutError`. */
  timeoutMs: option(limit(kind.positive('milliseconds')), {}),
  /** The most calls pending, whether waiting or being worked on. One more fails with a `BusyError`. */
  maxQueue: option(limit(kind.whole(1)), {}),
};

/** The share of clean images that a threshold flags. */
export const DEFAULT_RATE = 0.01;

/** A bare 0.5 or 1 is more likely meant as a percentage than as a share, and is refused. */
function parseRate(name: string, given: number | string): number {
  const text = typeof given === 'string' || typeof given === 'number' ? String(given).trim() : '';
  const rate = text.endsWith('%') ? Number((Number(text.slice(0, -1)) / 100).toPrecision(12)) : Number(text);
  if (rate > 0 && rate < 0.5) return rate;
  throw badArgument(name, 'a rate above 0 and below a half, such as 1% or 0.01', given);
}

export const CALIBRATE_OPTIONS = {
  ...DETECTORS_OPTIONS,
  db: option(kind.path(), {
    argument: '<dir>',
    help: 'patch database; a new folder starts as a copy of the built-in one',
    required: true,
  }),
  images: option(PATHS, {
    argument: '<dirs...>',
    help: 'folders of clean images, like those that you will scan',
    required: true,
  }),
  falsePositives: option(
    kind.checked((given: number | string) => parseRate('falsePositives', given)),
    {
      argument: '<rate>',
      help: 'share of clean images to flag, as 1% or 0.01',
      default: `${100 * DEFAULT_RATE}%`,
    },
  ),
  misses: option(
    kind.checked((given: number | string) => parseRate('misses', given)),
    {
      argument: '<rate>',
      help: `share of patched images that --vlm may clear (default: ${100 * DEFAULT_RATE}%, unless it is asked always)`,
    },
  ),
  roc: option(kind.boolean(), { help: "paste patches on half of the images, and take the ROC curve's best point" }),
  patches: option(PATHS, {
    argument: '<paths...>',
    help: "files or folders, for --roc or --vlm (default: the database's own)",
  }),
  seed: { ...SEED, help: 'for the pasting' },
  noise: { ...NOISE_OPTIONS.noise, help: 'set the threshold of scan --noise and of the drift defence instead' },
  retriever: { ...NOISE_OPTIONS.retriever, help: 'hub id, folder or .onnx file, for --noise (default: SigLIP base)' },
  ...without(JUDGE_OPTIONS, 'vlmThreshold'),
  vlm: { ...JUDGE_OPTIONS.vlm, help: "set this judge's threshold instead: local, a hub id, a folder or a URL" },
};

/** How patch files are read. */
export const PATCH_OPTIONS = {
  mask: option(kind.oneOf(MASKS), {
    argument: '<shape>',
    help: "alpha (the file's own outline), square, round or triangle",
    default: 'alpha',
  }),
  family: option(kind.text(), {
    argument: '<name>',
    help: "the patches' family (default: the name of each one's folder)",
  }),
};

const SIZES = kind.ascending(kind.whole(1, FRAME));

/** Cells of 7 px on a stored photo, and a thousand embeddings an image. */
const FINEST_GRID = 32;

/** How a patch's examples and entries are made. */
export const RECIPE_OPTIONS = {
  photosPerPatch: option(kind.whole(1), { argument: '<n>', help: 'photos that each patch is pasted on', default: 8 }),
  placements: option(kind.whole(1), { argument: '<n>', help: 'times that it is pasted on each', default: 1 }),
  /** Or one size for all. */
  sizes: option(
    { ...SIZES, schema: SIZES.schema.refine(({ length }) => length <= 2, 'the smallest size and the largest') },
    { argument: '<pixels>', help: `smallest and largest patch, on a photo of ${FRAME} px`, default: [25, 65] },
  ),
  grid: option(kind.whole(1, FINEST_GRID), {
    argument: '<n>',
    help: 'cells along each side, for the paper method',
    default: 5,
  }),
  cover: option(
    kind.number('a share from 0 to 1', (share) => share >= 0 && share <= 1),
    { argument: '<share>', help: "least share of a stored cell that the patch hides (default: the method's own)" },
  ),
  seed: SEED,
};

export const BUILD_OPTIONS = {
  /** A new or empty folder, or a patch database to replace. */
  out: option(kind.path(), { argument: '<dir>', help: 'folder for the database', required: true }),
  patches: option(PATHS, {
    argument: '<paths...>',
    help: 'patch images, or folders of them (default: the built-in patches)',
  }),
  images: option(kind.path(), { argument: '<dir>', help: "ordinary photos to paste them on (default: the demo's)" }),
  method: option(kind.list(kind.oneOf(METHODS)), {
    argument: '<names>',
    help: 'dense, paper or both (default: dense for DINOv2, otherwise paper)',
  }),
  encoder: { ...DETECTOR_OPTIONS.encoder, help: 'hub id or folder of the image model (default: DINOv2-small)' },
  background: option(PATHS, {
    argument: '<dirs...>',
    help: "photos to measure the dense method's statistics on; they are not stored",
  }),
  ...PATCH_OPTIONS,
  ...RECIPE_OPTIONS,
};

export const ADD_OPTIONS = {
  /** Image files, or folders of them. */
  patches: option(PATHS, { required: true }),
  db: { ...LIST_OPTIONS.db, help: 'the database; a new or empty folder starts as a copy of the built-in one' },
  encoder: { ...DETECTOR_OPTIONS.encoder, help: "where the database's encoder is, if it has moved" },
  ...PATCH_OPTIONS,
};

export const PREPARE_OPTIONS = {
  /** A new or empty folder, one that was prepared before, or `db` itself. */
  out: option(kind.path(), {
    argument: '<dir>',
    help: 'folder to write, which scan then takes as --db',
    required: true,
  }),
  ...LIST_OPTIONS,
  encoder: {
    ...DETECTOR_OPTIONS.encoder,
    help: "hub id or folder that holds the database's encoder (default: where it says)",
  },
};
