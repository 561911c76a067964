/** Every defence. A new one is its own file and one entry of `DEFENSES`. */
import { badArgument, InputError } from '../base/errors.js';
import { listOf } from '../base/options.js';
import { type Given, optionsOf, parseOptions } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { flagOf } from '../base/wording.js';
import { bitDepth } from './bit-depth.js';
import { type Defense, type DefenseComponent, type DefenseEnvironment, parseSpec, type Spec } from './defense.js';
import { diffender } from './diffender.js';
import { drift } from './drift.js';
import { guard } from './guard.js';
import { jpeg } from './jpeg.js';
import { masking } from './masking.js';
import { rescale } from './rescale.js';
import { sac } from './sac.js';
import { smooth } from './smooth.js';
import { vrag } from './vrag.js';

const DEFENSES = [jpeg, smooth, rescale, bitDepth, vrag, drift, sac, diffender, masking, guard] as const;

/** The defences that change an image. */
const FILTERS = DEFENSES.filter(
  (each): each is Extract<typeof each, { readonly rejects?: false }> => each.rejects !== true && !each.searches,
);

export const DEFENSE_OPTIONS = optionsOf(DEFENSES);
export const FILTER_OPTIONS = optionsOf(FILTERS);

export type DefenseOptions = Given<typeof DEFENSE_OPTIONS>;
export type FilterFiles = Given<typeof FILTER_OPTIONS>;
export interface DefenseContext extends DefenseOptions, DefenseEnvironment {}

function helpOf(components: readonly DefenseComponent[]): string {
  const names = components.map(({ name }) => name);
  return `${names.slice(0, -1).join(', ')} or ${names.at(-1)}; a setting follows a colon, as in jpeg:75`;
}

/** The help of `--defense`. */
export const DEFENSE_HELP = helpOf(DEFENSES);
/** The same, where each defence that changes an image is a row of the results. */
export const FILTER_HELP = `a row for each of ${helpOf(FILTERS)}`;

/** The filters' options alone, since a caller's other options may share a name with another defence's. */
export function filterOptions(options: FilterFiles): FilterFiles {
  return parseOptions(FILTER_OPTIONS, options);
}

function find(given: unknown): { spec: Spec; component: DefenseComponent } {
  const component = DEFENSES.find(({ name }) => typeof given === 'string' && given.split(/[:@]/)[0] === name);
  if (!component) throw badArgument('defense', `one of ${DEFENSES.map(({ name }) => name).join(', ')}`, given);
  return { spec: parseSpec(String(given), component), component };
}

/** Whether the defence only turns uploads away, and so has no image to give. */
export function onlyRejects(spec: string): boolean {
  return find(spec).component.rejects === true;
}

/** Whether the defence judges entries, and not queries. */
export function guardsEntries(spec: string): boolean {
  return find(spec).component.guardsEntries === true;
}

/** Whether the defence gives a verdict on each image. */
export function detects(spec: string): boolean {
  return find(spec).component.blind !== true;
}

/** Whether the defence changes the search, and so has neither an image nor a verdict to give. */
export function changesSearch(spec: string): boolean {
  return find(spec).component.searches === true;
}

/** The names of the options that the defence reads. */
export function optionsOfDefense(spec: string): (keyof DefenseOptions)[] {
  return Object.keys(find(spec).component.options) as (keyof DefenseOptions)[];
}

/**
 * Throws for whatever can be known to be wrong before slow work. Gives each defence's `name`, in order and with repeats
 * dropped: `jpeg:50` is `jpeg`. A name is itself a spec.
 */
export async function checkDefenses(specs: string | readonly string[], options: DefenseOptions): Promise<string[]> {
  const names = listOf('defense', specs, (spec) => find(spec).spec.name);
  parseOptions(FILTER_OPTIONS, options);
  for (const component of new Set(names.map((name) => find(name).component))) {
    await component.check?.(parseOptions(component.options, options));
  }
  return names;
}

/** Refuses an option that none of the named defences reads, since the run would not be the one that was meant. */
export function refuseUnused(names: readonly string[], options: DefenseOptions): void {
  const read = new Set<string>(names.flatMap(optionsOfDefense));
  for (const option of Object.keys(DEFENSE_OPTIONS)) {
    if (Reflect.get(options, option) === undefined || read.has(option)) continue;
    const readers = DEFENSES.filter((each) => option in each.options).map(({ name }) => name);
    throw new InputError(`${flagOf(option)} is for the defence ${readers.join(' or ')}. Add that to --defense.`);
  }
}

/** `spec` is a name with an optional setting, as in `jpeg` or `jpeg:75`. */
export async function openDefense(spec: string, context: DefenseContext, task: TaskOptions = {}): Promise<Defense> {
  await checkDefenses(spec, context);
  task.signal?.throwIfAborted();
  const { component, spec: parsed } = find(spec);
  const { encoder, queryImages, uploads, patchSize, guarded, isPinned } = context;
  return await component.open(
    parsed,
    { ...parseOptions(component.options, context), encoder, queryImages, uploads, patchSize, guarded, isPinned },
    task,
  );
}
