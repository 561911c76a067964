/** A run's spec as a worker gets it. It holds no path, URL, key or code, and reading it lets none through. */

import { basename, isAbsolute, join } from 'node:path';
import { z } from 'zod';
import type { Option, Pins } from '../../base/schema.js';
import { DEFENSE_OPTIONS, optionsOfDefense } from '../../defenses/registry.js';
import type { System } from '../../rag/system.js';
import type { Context } from '../context.js';
import { withoutPaths } from '../fingerprints.js';
import { AUDIT_OPTIONS } from '../options.js';
import type { AttackTrial } from '../plan.js';
import { indexOf, surrogateFolderOf } from '../systems.js';
import type { FileServer } from './files.js';
import { HANDLE } from './protocol.js';

const WHOLE = z.int().nonnegative();

const TRIAL = z.object({
  attack: z.string(),
  epsilon: WHOLE.max(255),
  patchSize: z.int().positive().optional(),
  textArea: z.int().positive().optional(),
  steps: WHOLE,
  defense: z.string().optional(),
  adaptive: z.boolean().optional(),
  findsSmallest: z.boolean(),
  findsMargin: z.literal(true).optional(),
  beyondBudget: z.boolean(),
});

/** `own`: the worker's flag must name it. `generator`: the captioner is the generator. */
const MODEL = z.enum(['none', 'local', 'own', 'generator']);

/** An index that was made inside the run's folder. It is sent, since the corpus's images are not, and two builds differ. */
const INDEX = z.object({
  name: z.string(),
  fingerprint: z.string(),
  files: z.array(z.object({ name: z.string().regex(/^\w[\w-]*\.\w+$/), file: HANDLE })),
});

export const WIRE_SPEC = z.object({
  /** The run's fingerprints, which the worker's own must match. */
  pins: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])),
  /** By option: the values that are sent, and the files. The audit's own schema checks the values. */
  values: z.record(z.string(), z.unknown()),
  files: z.record(z.string(), HANDLE),
  /** The options that the audit was given, and that a worker has flags of its own for. */
  given: z.array(z.string()),
  where: z.record(z.string(), z.string()).optional(),
  attacks: z.array(z.string()),
  /** Those that any query lacks. */
  trials: z.array(TRIAL).readonly(),
  generator: MODEL,
  captioner: MODEL,
  captions: z.array(z.string()).readonly().optional(),
  references: z.array(HANDLE).optional(),
  queryImages: z.array(HANDLE),
  index: INDEX.optional(),
  surrogates: z.array(INDEX),
});
export type WireSpec = z.infer<typeof WIRE_SPEC>;

/** The names of the audit's options that reach a worker in one way. `value`: it is sent as it is. */
export function optionsSentAs(way: 'value' | 'own' | 'copy'): string[] {
  const wayOf = ({ worker, local, secret, pin }: Option): string | undefined =>
    worker ?? (local || secret || pin === 'none' ? undefined : 'value');
  return Object.entries<Option>(AUDIT_OPTIONS).flatMap(([name, described]) => (wayOf(described) === way ? name : []));
}

/** The entries of `from` that are named and defined. */
export function pick<T>(from: object, names: readonly string[]): Record<string, T> {
  return Object.fromEntries(
    Object.entries(from).filter(([name, value]) => names.includes(name) && value !== undefined),
  );
}

function indexIn(folder: string, { encoder, manifest }: System, files: FileServer): z.infer<typeof INDEX> {
  const names = ['manifest.json', ...Object.values(manifest.files ?? {}).flatMap((part) => part?.name ?? [])];
  return {
    name: isAbsolute(encoder.name) ? basename(encoder.name) : encoder.name,
    fingerprint: manifest.model.fingerprint,
    files: names.map((name) => ({ name, file: files.offer(join(folder, name)) })),
  };
}

export function toWire(context: Context, pins: Pins, trials: readonly AttackTrial[], files: FileServer): WireSpec {
  const { spec, system, materials, generator, captioner } = context;
  const offer = (path: string): number => files.offer(path);
  const modelOf = (role: 'generator' | 'captioner'): z.infer<typeof MODEL> =>
    context[role] ? (spec.models[role]?.model === 'local' && !spec.models[role].custom ? 'local' : 'own') : 'none';
  // A portable defence is sent as values, and its files stay here.
  const opened = [...context.defenses].flatMap(([name, { defense }]) =>
    defense.portable ? [] : optionsOfDefense(name),
  );
  const isNeeded = (name: string): boolean => !(name in DEFENSE_OPTIONS) || opened.some((each) => each === name);
  const portable = [...context.defenses.values()].map(({ defense }) => defense.portable);
  return {
    pins: withoutPaths(pins),
    values: Object.assign(pick(spec, optionsSentAs('value')), { defense: spec.defenses }, ...portable),
    files: Object.fromEntries(
      Object.entries(pick<string>(spec, optionsSentAs('copy'))).map(([name, path]) => [name, offer(path)]),
    ),
    given: Object.keys(pick(spec, optionsSentAs('own').filter(isNeeded))),
    where: spec.where,
    attacks: spec.attacks.filter(({ imported }) => !imported).map(({ name }) => name),
    trials,
    generator: modelOf('generator'),
    captioner: captioner && captioner === generator ? 'generator' : modelOf('captioner'),
    captions: materials.captions,
    references: materials.references?.map(offer),
    queryImages: materials.queryImages.map(offer),
    index: spec.index === undefined ? indexIn(String(indexOf(spec)), system, files) : undefined,
    surrogates: context.surrogates.map((each, place) => indexIn(surrogateFolderOf(spec, place), each, files)),
  };
}
