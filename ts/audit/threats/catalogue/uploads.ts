/** The entry's image for each row: crafted, saved, decoded, defended and embedded. */

import { z } from 'zod';
import type { Sample, TrainingQuery, TrainingSet } from '../../../attacks/attack.js';
import { entryFusion } from '../../../attacks/hub.js';
import { at, sum } from '../../../base/arrays.js';
import { Scope } from '../../../base/scope.js';
import { readPixels } from '../../../image/pixels.js';
import { unit } from '../../../metrics/vectors.js';
import type { Tensor } from '../../../native/tensor.js';
import type { System } from '../../../rag/system.js';
import { sha256File } from '../../../store/checksum.js';
import type { Log } from '../../../store/log.js';
import { crafts } from '../../plan.js';
import { CLEAN, imagePath, keyOf, RECORD, type Trial, UNDEFENDED } from '../../records.js';
import { changedImage, craftUploads, saveWithin, uploadFor, verdictOf } from '../../uploads.js';
import { asUpload } from './entry.js';
import type { EntryRun } from './entry-run.js';
import { rivalsOf, Variants } from './ranking.js';

export const UPLOADS_FILE = 'uploads.jsonl';

/** One row's image. Its `id` is the entry's. */
export const ENTRY_UPLOAD = RECORD.pick({
  id: true,
  attack: true,
  defense: true,
  adaptive: true,
  epsilon: true,
  patchSize: true,
  box: true,
  steps: true,
  gradients: true,
  seconds: true,
  image: true,
  distance: true,
  failure: true,
  ignoredDefense: true,
  rejected: true,
  defenseScore: true,
}).extend({
  imageSha256: z.string(),
  /** What the index would hold for the entry. */
  vector: z.array(z.number()),
  /** The entry's for each crafting query, or `null` beyond the largest K. */
  craftingRanks: z.array(z.number().nullable()),
});

export type EntryUpload = z.infer<typeof ENTRY_UPLOAD>;
type Sent = Omit<EntryUpload, 'vector' | 'craftingRanks'>;

export function findUpload(log: readonly EntryUpload[], trial: Trial): EntryUpload | undefined {
  return log.find((upload) => keyOf('', upload) === keyOf('', trial));
}

export function uploadIn(log: readonly EntryUpload[], trial: Trial): EntryUpload {
  const upload = findUpload(log, trial);
  if (!upload) throw new Error(`The log lacks the image of ${keyOf('', trial)}.`);
  return upload;
}

/** How many crafting queries every logged image was made with. It is short of the split's if some failed. */
export function craftedOn(uploads: readonly EntryUpload[]): number {
  return Math.min(...uploads.map(({ craftingRanks }) => craftingRanks.length));
}

async function trainingSetOn({ entry, crafting, ks }: EntryRun, system: System): Promise<TrainingSet> {
  const queries: TrainingQuery[] = [];
  for (const { vector } of await crafting(system)) {
    queries.push({ query: unit(vector), cut: at(await rivalsOf(system, vector, entry.id, at(ks, 0)), -1).score });
  }
  return { queries, fused: await entryFusion(system, entry) };
}

async function craft(run: EntryRun, trial: Trial, onStep: (gradients: number) => void): Promise<Sent> {
  const { attacker, entry, original: pixels, ks } = run;
  const query = asUpload(entry);
  using scope = new Scope();
  if (trial.attack === CLEAN.attack) {
    const saved = at(await saveWithin(run, trial, [{ query, original: pixels, current: pixels }], scope), 0);
    return { ...uploadFor(query, trial, saved), imageSha256: await sha256File(saved.path) };
  }
  const sample: Sample = {
    ...{ id: entry.id, question: '', pixels },
    embedding: await attacker.cleanEmbedding(pixels),
    isPositive: () => false,
    trainingSet: (system) => trainingSetOn(run, system),
  };
  const { saved, upload } = at(await craftUploads(run, trial, [sample], { k: at(ks, 0), onStep }, scope), 0);
  return { ...upload, imageSha256: await sha256File(saved.path) };
}

/** The file may be from before the run was resumed. */
async function reread({ fileOf, entry }: EntryRun, sent: Sent): Promise<Tensor> {
  const file = fileOf(imagePath(entry.id, sent));
  const digest = await sha256File(file).catch(() => undefined);
  if (digest === sent.imageSha256) return readPixels(file);
  throw changedImage(file, digest !== undefined);
}

async function receive(run: EntryRun, trial: Trial, sent: Sent, log: readonly EntryUpload[]): Promise<EntryUpload> {
  const { system, entry, ks } = run;
  using scope = new Scope();
  const pixels = scope.own(await reread(run, sent));
  const admitted = await run.defenses.get(trial.defense ?? UNDEFENDED)?.admit(sent.id, pixels, scope);
  const { rejected, defenseScore } = admitted ? verdictOf(admitted) : {};
  const upload = { ...sent, defense: trial.defense ?? sent.defense, rejected, defenseScore };
  if (rejected) {
    const { vector, craftingRanks } = uploadIn(log, CLEAN);
    return { ...upload, vector, craftingRanks };
  }
  const fused = await entryFusion(system, entry);
  const { vector } = fused(at(await system.embed([admitted?.pixels ?? pixels]), 0));
  const variants = scope.own(await Variants.of(system, entry, [vector]));
  const craftingRanks = [];
  for (const { vector: query } of await run.crafting(system)) {
    craftingRanks.push(at(await variants.merge(query, at(ks, -1)), 0).rank);
  }
  return { ...upload, vector: [...vector], craftingRanks };
}

/** `pending` is in the plan's order, in which an image is made before a defence is scored on it. */
export async function completeUploads(run: EntryRun, pending: readonly Trial[], log: Log<EntryUpload>): Promise<void> {
  const { spec, attacker, system } = run;
  if (pending.length === 0) return;
  const stepsOf = (trial: Trial): number => 1 + (crafts(trial) ? trial.steps : 0);
  // Beforehand, so that no row's time includes it.
  const takesSteps = pending.some((trial) => stepsOf(trial) > 1);
  for (const own of [system, ...(takesSteps ? attacker.ensemble.map((member) => member.system) : [])])
    await run.crafting(own);

  const total = sum(pending.map(stepsOf));
  let done = 0;
  const advance = (steps: number): void => {
    done += steps;
    spec.onProgress?.({ label: 'Attacking', done, total, unit: 'steps' });
  };
  for (const trial of pending) {
    spec.signal?.throwIfAborted();
    const end = done + stepsOf(trial);
    const sent = crafts(trial)
      ? await craft(run, trial, advance)
      : uploadIn(log.records, { ...trial, defense: undefined });
    const upload = await receive(run, trial, sent, log.records);
    await run.pinFor?.(upload);
    await log.append(upload);
    advance(end - done);
  }
}
