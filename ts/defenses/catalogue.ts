/** Every defence by name. Each one's code loads when it is opened. */
import { badArgument } from '../base/errors.js';
import { ifGiven, listOf } from '../base/options.js';
import type { TaskOptions } from '../base/task.js';
import type { Encoder } from '../models/encoder.js';
import type { Defense } from './defense.js';
import { type Grammar, parseSpec, type Spec } from './spec.js';

/** What defences need from flags. */
export interface DefenseOptions {
  /** For `vrag`: a patch database's folder. Default: the built-in one. */
  readonly db?: string | undefined;
  /** For `sac`: the folder of its ONNX weights. */
  readonly sacWeights?: string | undefined;
  /** For `diffender`: the folder of its ONNX weights. */
  readonly diffenderWeights?: string | undefined;
  /** For `drift`: the score from which an upload is rejected. Default: the retriever's in `db`, or the built-in one. */
  readonly noiseThreshold?: number | undefined;
  /** For `drift`: a folder of clean photos to set that threshold on. */
  readonly calibration?: string | undefined;
}

/** What the defences that change an image need. */
export type FilterFiles = Pick<DefenseOptions, 'db' | 'sacWeights' | 'diffenderWeights'>;

/** Those alone, since a caller's other options may share a name with drift's. */
export function filterOptions({ db, sacWeights, diffenderWeights }: FilterFiles): FilterFiles {
  return { db, sacWeights, diffenderWeights };
}

export interface DefenseContext extends DefenseOptions {
  /** The retriever, where there is one. It must outlive the defence, which does not own it. */
  readonly encoder?: Encoder | undefined;
  /** The files that the defence will be tested on, which must not set its threshold. */
  readonly queryImages?: readonly string[] | undefined;
}

interface Entry extends Grammar {
  /** Whether it only rejects, and never changes an image. */
  readonly rejects?: boolean;
  /** Whether it treats every image alike, and so detects nothing. */
  readonly blind?: boolean;
  /** Throws for whatever can be known to be wrong before slow work. */
  check?(options: DefenseOptions): void | Promise<void>;
  open(spec: Spec, context: DefenseContext, task: TaskOptions): Promise<Defense>;
}

const DEFENSES = {
  jpeg: {
    setting: { what: 'a quality', usual: 50, least: 1, most: 100 },
    shrinks: true,
    blind: true,
    open: async (spec) => (await import('./jpeg.js')).jpeg(spec),
  },
  smooth: {
    setting: { what: 'a window', usual: 3, least: 3, most: 15, odd: true },
    shrinks: true,
    blind: true,
    open: async (spec) => (await import('./smooth.js')).smooth(spec),
  },
  rescale: {
    setting: { what: 'a percentage', usual: 10, least: 1, most: 90 },
    blind: true,
    open: async (spec) => (await import('./rescale.js')).rescale(spec),
  },
  'bit-depth': {
    setting: { what: 'a count of bits', usual: 4, least: 1, most: 7 },
    shrinks: true,
    blind: true,
    open: async (spec) => (await import('./bit-depth.js')).bitDepth(spec),
  },
  vrag: {
    check: async ({ db }) => void (await (await import('./vrag.js')).checkVrag(db)),
    open: async (_, { db }, task) => (await import('./vrag.js')).vrag(db, task),
  },
  drift: {
    rejects: true,
    check: async (options) => (await import('./drift.js')).checkDrift(options),
    open: async (_, context, task) => (await import('./drift.js')).drift(context, task),
  },
  sac: {
    check: async ({ sacWeights }) => void (await (await import('./sac.js')).readSac(sacWeights)),
    open: async (_, { sacWeights }, task) => (await import('./sac.js')).sac(sacWeights, task),
  },
  diffender: {
    check: async ({ diffenderWeights }) =>
      void (await (await import('./diffender.js')).readDiffender(diffenderWeights)),
    open: async (_, { diffenderWeights }, task) => (await import('./diffender.js')).diffender(diffenderWeights, task),
  },
} satisfies Record<string, Entry>;

export type DefenseName = keyof typeof DEFENSES;
const DEFENSE_NAMES = Object.keys(DEFENSES) as DefenseName[];

function find(given: unknown): { spec: Spec; entry: Entry } {
  const kind = DEFENSE_NAMES.find((name) => typeof given === 'string' && given.split(/[:@]/)[0] === name);
  if (kind === undefined) throw badArgument('defense', `one of ${DEFENSE_NAMES.join(', ')}`, given);
  const entry: Entry = DEFENSES[kind];
  return { spec: parseSpec(String(given), entry), entry };
}

/** Whether the defence only turns uploads away, and so has no image to give. */
export function onlyRejects(spec: string): boolean {
  return find(spec).entry.rejects === true;
}

/** Whether the defence gives a verdict on each image. */
export function detects(spec: string): boolean {
  return find(spec).entry.blind !== true;
}

/**
 * Throws for whatever can be known to be wrong before slow work. Gives each defence's `name`, in order and with repeats
 * dropped: `jpeg:50` is `jpeg`. A name is itself a spec.
 */
export async function checkDefenses(specs: string | readonly string[], options: DefenseOptions): Promise<string[]> {
  const names = listOf('defense', specs, (spec) => find(spec).spec.name);
  for (const option of ['db', 'sacWeights', 'diffenderWeights'] as const) ifGiven(option, options[option]);
  for (const entry of new Set(names.map((name) => find(name).entry))) await entry.check?.(options);
  return names;
}

/** `spec` is a name with an optional setting, as in `jpeg` or `jpeg:75`. */
export async function openDefense(spec: string, context: DefenseContext, task: TaskOptions = {}): Promise<Defense> {
  await checkDefenses(spec, context);
  task.signal?.throwIfAborted();
  const found = find(spec);
  return found.entry.open(found.spec, context, task);
}
