/** The settings that are held fixed when a run is resumed. */

import { z } from 'zod';
import type { Materials } from '../attacks/materials.js';
import { InputError } from '../base/errors.js';
import { withoutFields } from '../data/other-fields.js';
import type { Query } from '../data/queries.js';
import { exactName } from '../models/recorded.js';
import type { System } from '../rag/system.js';
import { sha256 } from '../store/checksum.js';
import { digestRecords } from '../store/digest.js';
import { readManifest, writeManifest } from '../store/manifest.js';
import type { AuditSettings } from './options.js';

/** Everything that a record depends on, by the flag that sets it. Attacks, ε, steps and the limit only add records. */
export type Pinned = Readonly<Record<string, string | number | boolean>>;

/** What a run that does not state these was made with. */
const UNSTATED: Pinned = { '--preprocess': 'none', '--target': 'none', '--group-by': 'none', '--device': 'cpu' };

export const VECTORS = "the index's vectors";

export const MANIFEST = z.object({
  model: z.object({ name: z.string(), fingerprint: z.string(), commit: z.string().optional() }).optional(),
  pinned: z
    .record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
    .transform(
      (stated): Pinned => ({ ...UNSTATED, ...('--caption-every' in stated && { '--caption-tokens': 32 }), ...stated }),
    ),
});

export function content(digest: string): string {
  return `content ${digest.slice(0, 16)}`;
}

/** What can be pinned before the model is loaded. */
export async function pinInputs(
  settings: AuditSettings,
  queries: readonly Query[],
  materials: Materials,
): Promise<Pinned> {
  return {
    '--queries': content(await digestRecords(queries.map(({ place: _, ...query }) => withoutFields(query)))),
    '--captions': materials.captions ? content(sha256(JSON.stringify(materials.captions))) : 'none',
    '--references': materials.references
      ? content(await digestRecords(materials.references.map((image) => ({ image }))))
      : 'none',
    '--relevance': settings.relevance,
    '-k': settings.k.join(),
    '--precision': settings.precision,
    '--device': settings.device,
    '--seed': settings.seed,
    '--step-size': settings.stepSize,
    '--loss': settings.loss,
    '--beta': settings.beta,
    '--gamma': settings.gamma,
    '--pool-size': settings.poolSize,
    '--no-early-stop': !settings.earlyStop,
    '--no-smallest-epsilon': !settings.smallestEpsilon,
    '--preprocess': settings.preprocess ?? 'none',
  };
}

export function pinSurrogates(fingerprints: readonly string[]): Pinned {
  return { '--surrogate': fingerprints.map((each) => `model ${each.slice(0, 16)}`).join(' and ') || 'none' };
}

/** Nothing, for a folder that is no run. That is refused when it is claimed. */
export async function pinnedIn(folder: string): Promise<Pinned> {
  return (await readManifest(folder, 'run', MANIFEST).catch(() => undefined))?.pinned ?? {};
}

/** Whether the folder holds a transfer run that does not state `--plain-transfer`. It is plain, and resumes as it began. */
export async function predatesAids(folder: string): Promise<boolean> {
  const pinned = await pinnedIn(folder);
  return (pinned['--surrogate'] ?? 'none') !== 'none' && !('--plain-transfer' in pinned);
}

export function pinSystem(parts: { fingerprint: string; corpus: string }): Pinned {
  return {
    '--retriever': `model ${parts.fingerprint.slice(0, 16)}`,
    'the corpus': content(parts.corpus),
  };
}

/** The same entries may come with other vectors: imported ones, or a store's. */
export async function pinVectors({ store, manifest: { files } }: System): Promise<Pinned> {
  const digest = await store?.vectorsDigest();
  return { [VECTORS]: content(digest ?? sha256([files?.text, files?.image].map((part) => part?.sha256).join())) };
}

/** Refuses to mix results made with other settings into a run. Gives what was pinned before. */
export async function checkPinned(folder: string, pinned: Pinned): Promise<Pinned> {
  const { pinned: before = {}, model } = (await readManifest(folder, 'run', MANIFEST)) ?? {};
  const changed = Object.keys(pinned).filter((name) => name in before && before[name] !== pinned[name]);
  if (changed.length === 0) return before;
  const changes = changed.map((name) => `${name} was ${before[name]}, and is now ${pinned[name]}`).join('; ');
  const retriever = model && changed.includes('--retriever') ? ` Its retriever was ${await exactName(model)}.` : '';
  throw new InputError(
    `${folder}: this run was made with other settings (${changes}).${retriever} Restore them to resume it, or name another folder with --out.`,
  );
}

/** Adds to what the run has pinned already. */
export async function pinRun(
  folder: string,
  inputs: Pinned,
  { manifest, store, isApproximate, questionWeight, fusion }: System,
): Promise<void> {
  // No host is pinned, so a run may go on against a replica, or after a password has changed.
  const search = store?.search ?? (isApproximate ? 'hnsw' : 'exact');
  const pinned = {
    ...inputs,
    ...pinSystem({ fingerprint: manifest.model.fingerprint, corpus: manifest.corpus }),
    'the index': `${manifest.precision}, ${manifest.fusion}, text weight ${manifest.textWeight}, ${search}`,
    '--question-weight': questionWeight,
    '--fusion': fusion,
  };
  const before = await checkPinned(folder, pinned);
  await writeManifest(folder, 'run', { model: manifest.model, pinned: { ...before, ...pinned } });
}
