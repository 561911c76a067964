/** The entry's image for each row: crafted, saved, decoded, defended and embedded. */
import { join } from 'node:path';
import { z } from 'zod';
import { entryFusion, type Hunt, hubAttack } from '../../attacks/hub.js';
import { at, sum } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import { readPixels } from '../../image/pixels.js';
import { unit } from '../../metrics/vectors.js';
import type { Tensor } from '../../native/tensor.js';
import type { System } from '../../rag/system.js';
import { sha256File } from '../../store/checksum.js';
import type { Log } from '../../store/log.js';
import { guardFor, saveWithin, uploadFor } from '../cases.js';
import { attackOf, crafts } from '../plan.js';
import { CLEAN, imagePath, keyOf, RECORD, type Trial } from '../records.js';
import { asUpload } from './entry.js';
import { rivalsOf, Variants } from './ranking.js';
import type { Site } from './site.js';

export const UPLOADS_FILE = 'uploads.jsonl';

/** One row's image. Its `id` is the entry's. */
export const ENTRY_UPLOAD = RECORD.pick({
  id: true,
  attack: true,
  defense: true,
  adaptive: true,
  epsilon: true,
  steps: true,
  gradients: true,
  seconds: true,
  image: true,
  distance: true,
  failure: true,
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

async function huntOn({ brief: { entry }, crafting, ks }: Site, system: System): Promise<Hunt> {
  const prey = [];
  for (const query of await crafting(system)) {
    prey.push({ query: unit(query), cut: at(await rivalsOf(system, query, entry.id, at(ks, 0)), -1).score });
  }
  return { prey, fused: await entryFusion(system, entry) };
}

async function craft(site: Site, trial: Trial, onStep: (gradients: number) => void): Promise<Sent> {
  const { attacker, brief, original, ks } = site;
  const query = asUpload(brief.entry);
  using scope = new Scope();
  let made = { original, current: original, gradients: 0, failure: undefined as string | undefined };
  let seconds = 0;
  if (trial.attack !== CLEAN.attack) {
    const attack = trial.attack === 'direct' ? hubAttack((own) => huntOn(site, own)) : attackOf(brief.attacks, trial);
    const embedding = await attacker.cleanEmbedding(original);
    const victim = { id: query.id, question: '', pixels: original, embedding, isPositive: () => false };
    const budget = { ...trial, k: at(ks, 0), against: await guardFor(site, trial)?.known(), onStep };
    const started = performance.now();
    made = { ...made, ...at(await attack.craft([victim], attacker, budget), 0) };
    seconds = (performance.now() - started) / 1000;
    scope.own(made.current);
  }
  const saved = at(await saveWithin(site, trial, [{ ...made, query }], scope), 0);
  const { gradients, failure } = made;
  return { ...uploadFor(query, trial, saved), gradients, seconds, failure, imageSha256: await sha256File(saved.path) };
}

/** The file may be from an earlier sitting. */
async function reread({ folder, brief }: Site, sent: Sent): Promise<Tensor> {
  const file = join(folder, imagePath(brief.entry.id, sent));
  const digest = await sha256File(file).catch(() => undefined);
  if (digest === sent.imageSha256) return readPixels(file);
  throw new InputError(
    `${file}: this image of the run ${digest ? 'has been altered' : 'is missing'}, and a defence is scored on it. Restore it, or name another folder with --out.`,
  );
}

async function receive(site: Site, trial: Trial, sent: Sent, log: readonly EntryUpload[]): Promise<EntryUpload> {
  const { system, brief, ks } = site;
  using scope = new Scope();
  const pixels = scope.own(await reread(site, sent));
  const admitted = await guardFor(site, trial)?.admit(sent.id, pixels, scope);
  const { rejected, score, boxes } = admitted ?? {};
  const upload = {
    ...sent,
    defense: trial.defense ?? sent.defense,
    // A defence that says where its find lies mends the image, and is no detector that rejects.
    rejected: rejected || (score !== undefined && !boxes) ? rejected : undefined,
    defenseScore: Number.isFinite(score) ? score : undefined,
  };
  if (rejected) {
    const { vector, craftingRanks } = uploadIn(log, CLEAN);
    return { ...upload, vector, craftingRanks };
  }
  const fused = await entryFusion(system, brief.entry);
  const { vector } = fused(at(await system.embed([admitted?.pixels ?? pixels]), 0));
  const variants = scope.own(await Variants.of(system, brief.entry, [vector]));
  const craftingRanks = [];
  for (const query of await site.crafting(system)) {
    craftingRanks.push(at(await variants.merge(query, at(ks, -1)), 0).rank);
  }
  return { ...upload, vector: [...vector], craftingRanks };
}

/** `pending` is in the plan's order, in which an image is made before a defence is scored on it. */
export async function completeUploads(site: Site, pending: readonly Trial[], log: Log<EntryUpload>): Promise<void> {
  const { options, attacker, system } = site;
  if (pending.length === 0) return;
  const stepsOf = (trial: Trial): number => 1 + (crafts(trial) ? trial.steps : 0);
  // Beforehand, so that no row's time includes it.
  const hunts = pending.some((trial) => stepsOf(trial) > 1);
  for (const own of [system, ...(hunts ? attacker.ensemble.map((member) => member.system) : [])])
    await site.crafting(own);

  const total = sum(pending.map(stepsOf));
  let done = 0;
  const advance = (steps: number): void => {
    done += steps;
    options.onProgress?.({ label: 'Attacking', done, total, unit: 'steps' });
  };
  for (const trial of pending) {
    options.signal?.throwIfAborted();
    const end = done + stepsOf(trial);
    const sent = crafts(trial)
      ? await craft(site, trial, advance)
      : uploadIn(log.records, { ...trial, defense: undefined });
    const upload = await receive(site, trial, sent, log.records);
    await site.pinFor(upload);
    await log.append(upload);
    advance(end - done);
  }
}
