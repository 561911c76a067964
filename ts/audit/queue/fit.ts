/** What a worker must have in common with the audit. Things count by their content, wherever they lie. */
import { basename, isAbsolute } from 'node:path';
import { z } from 'zod';
import type { VisionLanguageModel } from '../../models/vlm/model.js';
import type { System } from '../../rag/system.js';
import { sha256, sha256File } from '../../store/checksum.js';
import type { Inputs } from '../inputs.js';
import type { Stand } from '../stand.js';
import { Refusal } from './protocol.js';

/** By what messages call each part. */
export const FIT = z.record(z.string(), z.object({ name: z.string(), digest: z.string(), remedy: z.string() }));
export type Fit = z.infer<typeof FIT>;

export function shortName(model: string): string {
  return isAbsolute(model) ? basename(model) : model;
}

function part(name: string, content: unknown, remedy: string): Fit[string] {
  return { name: shortName(name), digest: sha256(JSON.stringify([content])), remedy };
}

export async function systemFit({ encoder, manifest, store }: System): Promise<Fit> {
  const { model, corpus, entries, precision, fusion, textWeight, files, walk } = manifest;
  // Two builds of an HNSW graph differ, and so do vectors made with two instruction sets.
  const stored = [files?.text, files?.image, files?.fused, files?.graph].map((file) => file?.sha256);
  return {
    retriever: part(
      encoder.name,
      [model.fingerprint, encoder.tokenizerDigest()],
      "Give it a copy of the audit's index, and that model with --retriever.",
    ),
    index: part(
      `one of ${entries} entries`,
      [corpus, precision, fusion, textWeight, stored, walk?.effort, store?.search, await store?.vectorsDigest()],
      store
        ? "Give it the audit's --index and table flags, and no other --where."
        : "Give it a copy of the audit's index with --index.",
    ),
  };
}

/** The attacks that draw on the pool of reference images. */
export function usesPool(attack: string): boolean {
  return /^(hv(-stage[12])?|anyattack)$/.test(attack);
}

/** A store holds no vectors of its images alone, so each process embeds the files that it finds. */
async function storePictures({ base }: System): Promise<Fit[string]> {
  const digests: string[] = [];
  for (const { image } of await base.list()) {
    if (image !== undefined) digests.push(await sha256File(image).catch(() => ''));
  }
  const remedy = 'Give it a copy of them with --image-root, or give the audit --references.';
  return part(`${digests.filter(Boolean).length} files`, digests, remedy);
}

function speakerFit(role: string, model: VisionLanguageModel | undefined): Fit {
  return model ? { [role]: part(model.name, model.identity, `Name the audit's with --${role}.`) } : {};
}

export async function fitOf(
  { system, attacker, speakers, guards }: Pick<Stand, 'system' | 'attacker' | 'speakers' | 'guards'>,
  {
    attacks,
    grouping,
    materials,
    generatorPerturbation,
  }: Pick<Inputs, 'attacks' | 'grouping' | 'materials' | 'generatorPerturbation'>,
): Promise<Fit> {
  const fit = {
    ...(await systemFit(system)),
    ...speakerFit('generator', speakers.generator),
    ...speakerFit('captioner', speakers.captioner),
  };
  if (grouping) fit.grouping = part('by --group-by', grouping.digest, "Give it a copy of the audit's index.");
  for (const [name, { source, imports }] of attacks) {
    if (source !== undefined)
      fit[`attack ${name}`] = part('code', [source, imports], 'Give it the same module with --attack.');
  }
  for (const [name, { defense }] of guards) {
    const remedy = 'Give it the same --db, --sac-weights or --diffender-weights.';
    fit[`defence ${name}`] = part('content', defense.identity, remedy);
  }
  if (attacker.system.store && !materials.references && [...attacks.keys()].some(usesPool)) {
    fit["set of the store's images"] = await storePictures(system);
  }
  if (attacks.has('anyattack')) {
    const remedy = 'Give it the same --anyattack and --anyattack-encoder.';
    fit['AnyAttack decoder'] = part('content', (await attacker.decoder()).digest, remedy);
  }
  const digests = [materials.xtransfer, materials.universal, generatorPerturbation].map((each) => each?.digest);
  fit['stored perturbation'] = part('content', digests, 'Leave its file as it was when the audit began.');
  return fit;
}

export function digestOfFit(fit: Fit): string {
  const digests = Object.values(fit).map(({ digest }) => digest);
  return sha256(digests.join());
}

/** Names the first of the worker's parts that differs. */
export function checkFit(own: Fit, wanted: Fit): void {
  const shown = (each: Fit[string] | undefined): string =>
    each ? `${each.name} (${each.digest.slice(0, 8)})` : 'none';
  for (const [what, each] of Object.entries(own)) {
    if (each.digest === wanted[what]?.digest) continue;
    throw new Refusal(`its ${what} is ${shown(each)}, and the audit's is ${shown(wanted[what])}. ${each.remedy}`);
  }
}
