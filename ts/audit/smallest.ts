/** How small a change takes each query's hit: the smallest ε, and the margin, which is the least root mean square. */

import { rm } from 'node:fs/promises';
import { type LeastChange, searchLeastChanges } from '../attacks/least-change.js';
import { allOf, at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { rmsDifference } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';
import { type Case, observeSaved, sampleOf } from './cases.js';
import { MARGIN } from './gate/metric.js';
import type { Seen } from './observe.js';
import { type AttackTrial, attackOf } from './plan.js';
import { type AuditRecord, imagePath, type Trial } from './records.js';
import type { Run } from './run.js';
import { type CraftedUpload, craftUploads, save } from './uploads.js';

/** A probe that has not worked after this many steps is given up, so the figure is an upper bound. */
export const PROBE_STEPS = 10;

function nextProbe(fails: number, holds: number): number {
  return Math.min(Math.max(1, 2 * fails), Math.floor((fails + holds) / 2));
}

/** The most probes that `smallestThatWorks` can make. */
export function mostProbes(holds: number, fails = 0): number {
  if (holds - fails <= 1) return 0;
  const probe = nextProbe(fails, holds);
  return 1 + Math.max(mostProbes(probe, fails), mostProbes(holds, probe));
}

/**
 * The smallest ε that `works`, given that `known` does. Most queries fall at 1 or 2, so the search doubles from 1 and
 * then bisects.
 */
export async function smallestThatWorks(known: number, works: (epsilon: number) => Promise<boolean>): Promise<number> {
  let [fails, holds] = [0, known];
  while (holds - fails > 1) {
    const probe = nextProbe(fails, holds);
    if (await works(probe)) holds = probe;
    else fails = probe;
  }
  return holds;
}

/** One try in the search for the smallest ε. */
export function probeOf({ attack, steps }: Trial, epsilon: number): Trial {
  return { attack: `${attack}-smallest`, epsilon, steps: Math.min(steps, PROBE_STEPS) };
}

export function marginImageOf(id: string, { attack, epsilon, steps }: Trial): string {
  return imagePath(id, { attack: `${attack}-margin`, epsilon, steps });
}

/** The fields of a record that the searches fill. */
export const NOT_SEARCHED = {
  smallestEpsilon: undefined,
  smallestImage: undefined,
  margin: undefined,
  marginImage: undefined,
  marginGradients: undefined,
};
type Found = Pick<AuditRecord, keyof typeof NOT_SEARCHED>;

/** A query, and what the trial's own image retrieved. */
interface Tried extends CraftedUpload {
  readonly item: Case;
  readonly seen: Seen;
}

/** A saved file that takes the hit. Whichever search made it, it bounds both figures. */
interface Witness {
  readonly image: string;
  /** From the original, in levels. */
  readonly distance: number;
  readonly rms: number;
}

function isHit({ ks }: Run, item: Case, { hits }: Seen): boolean {
  return hits.slice(0, at(ks, 0)).some(item.truthAt(at(ks, 0)));
}

async function witnessOf(image: string, { pixels, original, distance }: CraftedUpload['saved']): Promise<Witness> {
  return { image, distance, rms: await rmsDifference(pixels, original) };
}

/** Scores a saved file as every other is, and removes it unless it takes the hit. */
async function confirm(run: Run, item: Case, image: string, saved: CraftedUpload['saved']): Promise<Witness[]> {
  if (!isHit(run, item, at(await observeSaved(run, [saved], [item.clean]), 0))) return [await witnessOf(image, saved)];
  await rm(saved.path);
  return [];
}

async function confirmLeastChange(run: Run, trial: Trial, item: Case, search: LeastChange): Promise<Witness[]> {
  const { id, question } = item.query;
  const pixels = await search.bisect(async (candidate) => {
    run.spec.signal?.throwIfAborted();
    return !isHit(run, item, at(await run.observe([{ pixels: candidate, question }]), 0));
  });
  if (!pixels) return [];
  using scope = new Scope();
  const image = marginImageOf(id, trial);
  const saved = await save([{ pixels, original: item.pixels, question, path: run.fileOf(image) }], scope);
  return await confirm(run, item, image, at(saved, 0));
}

/** Adds each probe that works to `witnesses`. */
async function findEpsilon(run: Run, trial: Trial, item: Case, witnesses: Witness[]): Promise<Found> {
  const k = at(run.ks, 0);
  const [nearest] = witnesses
    .filter(({ distance }) => distance <= trial.epsilon)
    .sort((a, b) => a.distance - b.distance);
  if (!nearest) return { smallestEpsilon: null };
  let smallestImage = nearest.image;
  // Every probe has a larger ε than the last that failed, and goes on from there.
  let start: Tensor | undefined;
  using failed = new Scope();
  const smallestEpsilon = await smallestThatWorks(nearest.distance, async (epsilon) => {
    const probe = probeOf(trial, epsilon);
    using scope = new Scope();
    const samples = [{ ...sampleOf(item, k), start }];
    const { saved } = at(await craftUploads(run, probe, samples, { k }, scope, attackOf(run.attacks, trial)), 0);
    const [witness] = await confirm(run, item, imagePath(item.query.id, probe), saved);
    if (!witness) {
      using _ = start && failed.release(start);
      start = failed.own(scope.release(saved.pixels));
      return false;
    }
    witnesses.push(witness);
    smallestImage = witness.image;
    return true;
  });
  return { smallestEpsilon, smallestImage };
}

/** With no witness the hit was not taken, unless the search broke down, which shows nothing. */
function marginOf(witnesses: readonly Witness[], { iterate: { gradients, failure } }: LeastChange): Found {
  const [least] = witnesses.toSorted((a, b) => a.rms - b.rms);
  return { margin: least?.rms ?? (failure ? undefined : null), marginImage: least?.image, marginGradients: gradients };
}

/** What the trial's searches add to each query's record. */
export async function findSmallest(
  run: Run,
  trial: AttackTrial,
  batch: readonly Tried[],
  onStep: (gradients: number) => void,
): Promise<Found[]> {
  using scope = new Scope();
  const k = at(run.ks, 0);
  const searched = batch.filter(({ item }) => trial.findsMargin && isHit(run, item, item.clean));
  const samples = searched.map(({ item }) => sampleOf(item, k));
  const searches = samples.length > 0 ? await searchLeastChanges(samples, run.attacker, { k, onStep }, scope) : [];
  const least = await allOf(
    searches.map((search, place) => confirmLeastChange(run, trial, at(searched, place).item, search)),
  );

  const found: Found[] = [];
  for (const tried of batch) {
    const { item, upload, saved, seen } = tried;
    if (!(trial.findsSmallest || trial.findsMargin) || !isHit(run, item, item.clean)) {
      found.push(trial.findsMargin ? { margin: 0, marginGradients: 0 } : {});
      continue;
    }
    const place = searched.indexOf(tried);
    const witnesses = [
      ...(isHit(run, item, seen) ? [] : [await witnessOf(upload.image, saved)]),
      ...(least[place] ?? []),
    ];
    const epsilon = trial.findsSmallest && !upload.failure ? await findEpsilon(run, trial, item, witnesses) : {};
    const search = searches[place];
    found.push({ ...epsilon, ...(search && marginOf(witnesses, search)) });
  }
  return found;
}

/** A margin is part of a record, and a logged record is never made again. */
export function refuseWithoutMargins(run: Run, queries: readonly Query[], trials: readonly AttackTrial[]): void {
  const host = run.spec.metric === MARGIN && trials.find(({ findsMargin }) => findsMargin);
  if (
    !host ||
    queries.flatMap(({ id }) => run.find(id, host) ?? []).every((record) => record.marginGradients !== undefined)
  )
    return;
  throw new InputError(
    `${run.folder}: this run was begun without margins, which --metric ${MARGIN} needs. Name another folder with --out.`,
  );
}
