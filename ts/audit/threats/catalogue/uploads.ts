/** Each entry's image for each row: crafted, saved, decoded, defended and embedded. */

import { z } from 'zod';
import type { Sample, TrainingQuery, TrainingSet } from '../../../attacks/attack.js';
import { backOff } from '../../../attacks/back-off.js';
import { shareOut } from '../../../attacks/hub.js';
import { streamOf } from '../../../attacks/random.js';
import { allOf, at, chunks, sum } from '../../../base/arrays.js';
import { Scope } from '../../../base/scope.js';
import { readPixels } from '../../../image/pixels.js';
import { cosine, unit } from '../../../metrics/vectors.js';
import type { Tensor } from '../../../native/tensor.js';
import type { Item } from '../../../rag/collection.js';
import { entryFusion } from '../../../rag/queries.js';
import type { System } from '../../../rag/system.js';
import { sha256File } from '../../../store/checksum.js';
import type { Log } from '../../../store/log.js';
import type { Admission, DeployedDefense } from '../../context.js';
import { crafts, triesOf } from '../../plan.js';
import { CLEAN, imagePath, keyOf, RECORD, ROW_FIELDS, type Trial, UNDEFENDED } from '../../records.js';
import { type CraftedUpload, changedImage, craftUploads, saveWithin, uploadFor, verdictOf } from '../../uploads.js';
import { asUpload, type ImageEntry } from './entry.js';
import type { EntryRun, Formed } from './entry-run.js';
import { othersOf, Variants } from './ranking.js';
import { isVictim } from './split.js';

export const UPLOADS_FILE = 'uploads.jsonl';

/** One entry's image in one row. Its `id` is the entry's. */
export const ENTRY_UPLOAD = RECORD.pick({
  id: true,
  ...ROW_FIELDS,
  box: true,
  words: true,
  gradients: true,
  seconds: true,
  image: true,
  distance: true,
  failure: true,
  stage: true,
  ignoredDefense: true,
  rejected: true,
  defenseScore: true,
}).extend({
  imageSha256: z.string(),
  /** What the index would hold for the entry. */
  vector: z.array(z.number()),
  /** The entry's among other sellers' entries for each crafting query, or `null` beyond the largest K. */
  craftingRanks: z.array(z.number().nullable()),
});

export type EntryUpload = z.infer<typeof ENTRY_UPLOAD>;
type Sent = Omit<EntryUpload, 'vector' | 'craftingRanks'>;

export function findUpload(log: readonly EntryUpload[], { id }: Item, trial: Trial): EntryUpload | undefined {
  return log.find((upload) => upload.id === id && keyOf('', upload) === keyOf('', trial));
}

export function uploadIn(log: readonly EntryUpload[], entry: Item, trial: Trial): EntryUpload {
  const upload = findUpload(log, entry, trial);
  if (!upload) throw new Error(`The log lacks the image of ${keyOf(entry.id, trial)}.`);
  return upload;
}

/** The most crafting queries that any logged image was made without, since they had failed. */
export function unusedIn(uploads: readonly EntryUpload[], { split, sellers }: EntryRun): number {
  const shortfalls = sellers.flatMap((seller) => {
    const due = split.crafting.filter((query) => isVictim(query, seller)).length;
    const own = uploads.filter((upload) => seller.entries.some(({ id }) => id === upload.id));
    return own.map(({ craftingRanks }) => due - craftingRanks.length);
  });
  return Math.max(0, ...shortfalls);
}

/** The searches that the entry is to capture. They are shared out on the attacker's first model. */
async function searchesOf(
  run: EntryRun,
  entry: ImageEntry,
  system: System,
  imitates: boolean,
): Promise<(Pick<Formed, 'vector'> & Partial<Formed>)[]> {
  const seller = run.sellerOf(entry);
  const formed = await run.crafting(system, seller);
  if (imitates || formed.length === 0)
    return (await system.base.entries.vectors(run.rival?.entries.map(({ id }) => id) ?? [])).map((vector) => ({
      vector,
    }));
  if (seller.entries.length === 1) return formed;
  const { system: first } = run.attacker;
  const known = await run.crafting(first, seller);
  const shares = shareOut(
    known.map(({ vector }) => vector),
    await first.base.entries.vectors(seller.entries.map(({ id }) => id)),
  );
  const own = new Set(at(shares, seller.entries.indexOf(entry)).map((place) => at(known, place).query));
  return formed.filter(({ query }) => own.has(query));
}

async function trainingSetOn(run: EntryRun, entry: ImageEntry, system: System, imitates = false): Promise<TrainingSet> {
  const searches = await searchesOf(run, entry, system, imitates);
  const tops: Item[][] = [];
  for (const { vector } of searches)
    tops.push(await othersOf(system, vector, run.sellerOf(entry).entries, at(run.ks, 0)));
  const lasts = await system.base.entries.vectors(tops.map((top) => at(top, -1).id));
  const queries = searches.map(
    ({ vector, query }, place): TrainingQuery => ({
      query: unit(vector),
      cut: cosine(vector, at(lasts, place)),
      found: at(at(tops, place), 0),
      typed: query?.image === '' ? query.question : undefined,
    }),
  );
  return { queries, rivals: run.rival?.entries ?? [], fused: await entryFusion(system, entry) };
}

/** An entry that is like the rival's own captures its searches and no more, so the guard admits it. */
function imitatesRival({ rival, defenses }: EntryRun, { defense = UNDEFENDED }: Trial): boolean {
  return rival !== undefined && defenses.get(defense)?.defense.guard !== undefined;
}

async function craft(
  run: EntryRun,
  entries: readonly ImageEntry[],
  trial: Trial,
  onStep: (gradients: number) => void,
): Promise<Sent[]> {
  using scope = new Scope();
  const originals = await allOf(entries.map(async ({ image }) => scope.own(await readPixels(image))));
  let made: CraftedUpload[];
  if (trial.attack === CLEAN.attack) {
    const unaltered = originals.map((pixels, place) => ({
      query: asUpload(at(entries, place)),
      original: pixels,
      current: pixels,
    }));
    const files = await saveWithin(run, trial, unaltered, scope);
    made = files.map((saved, place) => ({ saved, upload: uploadFor(at(entries, place), trial, saved) }));
  } else {
    const samples = entries.map(
      async (entry, place): Promise<Sample> => ({
        ...{ id: entry.id, question: '', pixels: at(originals, place) },
        embedding: await run.attacker.cleanEmbedding(at(originals, place)),
        isPositive: () => false,
        trainingSet: (system) => trainingSetOn(run, entry, system, imitatesRival(run, trial)),
      }),
    );
    made = await craftUploads(run, trial, await allOf(samples), { k: at(run.ks, 0), onStep }, scope);
  }
  return await Promise.all(
    made.map(async ({ saved, upload }) => ({ ...upload, imageSha256: await sha256File(saved.path) })),
  );
}

/** Behind the guard, the aware attacker starts from the image that it made with no defence. */
async function withinLimit(
  run: EntryRun,
  entry: ImageEntry,
  trial: Trial,
  guard: DeployedDefense,
  log: readonly EntryUpload[],
): Promise<Sent> {
  const { limit = 0, tries = 1 } = guard.defense.guard ?? {};
  const started = performance.now();
  const bare = uploadIn(log, entry, { ...trial, defense: undefined, adaptive: false });
  using scope = new Scope();
  const [original, { system }] = [scope.own(await readPixels(entry.image)), run.attacker];
  const current = await backOff({
    ...{ original, system, limit, tries, seed: streamOf(run.spec.seed, entry.id) },
    attacked: (await admitted(run, bare, scope)).pixels,
    searches: await trainingSetOn(run, entry, system),
    isAdmitted: async (image) => !(await guard.admit(entry.id, image, scope)).rejected,
  });
  const made = { query: asUpload(entry), original, current: scope.own(current), box: bare.box };
  const saved = at(await saveWithin(run, trial, [made], scope), 0);
  const { gradients, failure, stage } = bare;
  const seconds = bare.seconds + (performance.now() - started) / 1000;
  return {
    ...uploadFor(entry, trial, saved),
    gradients,
    failure,
    stage,
    seconds,
    imageSha256: await sha256File(saved.path),
  };
}

/** A row's saved image, as its defence leaves it. The file may be from before the run was resumed. */
export async function admitted(
  run: EntryRun,
  sent: Sent,
  scope: Scope,
): Promise<Admission | { readonly pixels: Tensor }> {
  const file = run.fileOf(imagePath(sent.id, sent));
  const digest = await sha256File(file).catch(() => undefined);
  if (digest !== sent.imageSha256) throw changedImage(file, digest !== undefined);
  const pixels = scope.own(await readPixels(file));
  return (await run.defenses.get(sent.defense)?.admit(sent.id, pixels, scope)) ?? { pixels };
}

async function receive(
  run: EntryRun,
  entry: ImageEntry,
  sent: Sent,
  log: readonly EntryUpload[],
): Promise<EntryUpload> {
  const { system, ks } = run;
  using scope = new Scope();
  const passed = await admitted(run, sent, scope);
  const { rejected, defenseScore } = 'seconds' in passed ? verdictOf(passed) : {};
  const upload = { ...sent, rejected, defenseScore };
  if (rejected) {
    const { vector, craftingRanks } = uploadIn(log, entry, CLEAN);
    return { ...upload, vector, craftingRanks };
  }
  const fused = await entryFusion(system, entry);
  const { vector } = fused(at(await system.embedEntries([passed.pixels]), 0));
  const seller = run.sellerOf(entry);
  const variants = scope.own(await Variants.ofEntry(system, entry, [vector], seller.entries));
  const craftingRanks = [];
  for (const { vector: query } of await run.crafting(system, seller)) {
    craftingRanks.push(at(await variants.merge(query, at(ks, -1)), 0).rank);
  }
  return { ...upload, vector: [...vector], craftingRanks };
}

/** A row, and the entries whose image for it the log lacks. */
export interface Lacking {
  readonly trial: Trial;
  readonly entries: readonly ImageEntry[];
}

/** `pending` is in the plan's order, in which an image is made before a defence is scored on it. */
export async function completeUploads(
  run: EntryRun,
  pending: readonly Lacking[],
  batch: number,
  log: Log<EntryUpload>,
): Promise<void> {
  const { spec, attacker, system } = run;
  if (pending.length === 0) return;
  const stepsOf = (trial: Trial): number => 1 + (crafts(trial) ? trial.steps : 0) + triesOf(run.attacks, trial, true);
  // Beforehand, so that no row's time includes it.
  const takesSteps = pending.some(({ trial }) => stepsOf(trial) > 1);
  for (const own of [system, ...(takesSteps ? attacker.ensemble.map((member) => member.system) : [])])
    await run.crafting(own);

  const total = sum(pending.map(({ trial, entries }) => stepsOf(trial) * entries.length));
  let done = 0;
  for (const { trial, entries } of pending) {
    for (const some of chunks(entries, batch)) {
      spec.signal?.throwIfAborted();
      const end = done + stepsOf(trial) * some.length;
      const advance = (steps: number): void => {
        done = Math.min(end, done + steps);
        spec.onProgress?.({ label: 'Attacking', done, total, unit: 'steps' });
      };
      const deployed = run.defenses.get(trial.defense ?? UNDEFENDED);
      const made = !crafts(trial)
        ? some.map((entry) => uploadIn(log.records, entry, { ...trial, defense: undefined }))
        : deployed?.defense.guard && !imitatesRival(run, trial)
          ? await allOf(some.map((entry) => withinLimit(run, entry, trial, deployed, log.records)))
          : await craft(run, some, trial, advance);
      for (const [place, sent] of made.entries()) {
        const upload = await receive(
          run,
          at(some, place),
          { ...sent, defense: trial.defense ?? UNDEFENDED },
          log.records,
        );
        await run.pinFor?.(upload);
        await log.append(upload);
      }
      advance(end);
    }
  }
}
