/** What a run was made with: stated in its results, and held fixed when it is resumed. */
import { resolve } from 'node:path';
import { z } from 'zod';
import { choosePool, type Materials } from '../attacks/materials.js';
import { InputError } from '../base/errors.js';
import type { Query } from '../data/queries.js';
import { instructionSets } from '../native/machine.js';
import type { Fusion } from '../rag/fusion.js';
import type { System } from '../rag/system.js';
import { sha256 } from '../store/checksum.js';
import { digestRecords } from '../store/digest.js';
import { readManifest, writeManifest } from '../store/manifest.js';
import type { AuditOptions, AuditSettings } from './options.js';

export interface AuditConfig extends AuditSettings {
  readonly retriever: string;
  readonly queries: string;
  readonly index: string;
  readonly entries: number;
  readonly questionWeight: number;
  readonly fusion: Fusion;
  readonly referencePool: string;
  readonly threat: 'query';
  readonly generator: 'none';
  readonly instructionSet: string;
}

export async function describeRun(
  options: AuditOptions,
  settings: AuditSettings,
  index: string,
  system: System,
  materials: Materials,
): Promise<AuditConfig> {
  return {
    retriever: system.encoder.name,
    queries: resolve(options.queries),
    index: resolve(index),
    entries: system.manifest.entries,
    questionWeight: system.questionWeight,
    fusion: system.fusion,
    ...settings,
    referencePool: (await choosePool(materials, system.manifest.images)).description,
    threat: 'query',
    generator: 'none',
    instructionSet: instructionSets().active,
  };
}

/** Everything that a record depends on, by the flag that sets it. Attacks, ε, steps and the limit only add records. */
export type Pinned = Readonly<Record<string, string | number | boolean>>;

const MANIFEST = z.object({ pinned: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])) });

/** What can be pinned before the model is loaded. */
export async function pinInputs(
  settings: AuditSettings,
  queries: readonly Query[],
  materials: Materials,
): Promise<Pinned> {
  const content = (digest: string): string => `content ${digest.slice(0, 16)}`;
  return {
    '--queries': content(await digestRecords(queries.map(({ place: _, ...query }) => query))),
    '--captions': materials.captions ? content(sha256(JSON.stringify(materials.captions))) : 'none',
    '--references': materials.references
      ? content(await digestRecords(materials.references.map((image) => ({ image }))))
      : 'none',
    '--relevance': settings.relevance,
    '-k': settings.k.join(),
    '--precision': settings.precision,
    '--seed': settings.seed,
    '--step-size': settings.stepSize,
    '--loss': settings.loss,
    '--beta': settings.beta,
    '--gamma': settings.gamma,
    '--pool-size': settings.poolSize,
    '--no-early-stop': !settings.earlyStop,
    '--no-smallest-epsilon': !settings.smallestEpsilon,
  };
}

export function pinSystem(parts: { fingerprint: string; corpus: string }): Pinned {
  return {
    '--retriever': `model ${parts.fingerprint.slice(0, 16)}`,
    'the corpus': `content ${parts.corpus.slice(0, 16)}`,
  };
}

/** Refuses to mix results made with other settings into a run. */
export async function checkPinned(folder: string, pinned: Pinned): Promise<void> {
  const before = (await readManifest(folder, 'run', MANIFEST))?.pinned ?? pinned;
  const changed = Object.keys(pinned).filter((name) => name in before && before[name] !== pinned[name]);
  if (changed.length === 0) return;
  const changes = changed.map((name) => `${name} was ${before[name]}, and is now ${pinned[name]}`).join('; ');
  throw new InputError(
    `${folder}: this run was made with other settings (${changes}). Restore them to resume it, or name another folder with --out.`,
  );
}

export async function pinRun(
  folder: string,
  inputs: Pinned,
  { manifest, questionWeight, fusion }: System,
): Promise<void> {
  const pinned = {
    ...inputs,
    ...pinSystem({ fingerprint: manifest.model.fingerprint, corpus: manifest.corpus }),
    'the index': `${manifest.precision}, ${manifest.fusion}, text weight ${manifest.textWeight}, ${manifest.files.graph ? 'hnsw' : 'exact'}`,
    '--question-weight': questionWeight,
    '--fusion': fusion,
  };
  await checkPinned(folder, pinned);
  await writeManifest(folder, 'run', { model: manifest.model, pinned });
}
