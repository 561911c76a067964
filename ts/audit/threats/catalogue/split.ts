/** Splits the queries into those that the attacker sees and those that score it. */

import { at, chunks } from '../../../base/arrays.js';
import { InputError } from '../../../base/errors.js';
import { quoted } from '../../../data/problems.js';
import { guardsEntries } from '../../../defenses/registry.js';
import { threadCount } from '../../../native/machine.js';
import { formQueries, repeatKeys } from '../../../rag/queries.js';
import { isLabelled, relevanceOf } from '../../../rag/relevance.js';
import type { AuditQuery } from '../../labels.js';
import type { Run } from '../../run.js';
import { realDefenses } from '../../spec.js';
import { type CatalogueSpec, type Chosen, inSeededOrder, type Rival, type Seller } from './entry.js';

/** Each is embedded on every model, whatever the limit, and more hardly move their centre. */
const MOST_CRAFTING = 500;

export interface Split {
  /** Empty where a rival has one search only. The attacker then imitates the rival's entries. */
  readonly crafting: readonly AuditQuery[];
  /** Before any limit. None is a repeat of one in the crafting set. */
  readonly heldOut: readonly AuditQuery[];
  /** How many were left out, as every seller is right for them. */
  readonly rightful: number;
  /** For a guard that the audit makes. */
  readonly bank: readonly AuditQuery[];
}

/** Whether the seller has no business in the query's results. */
export function isVictim(query: AuditQuery, { kin }: Seller): boolean {
  return !kin.some(relevanceOf(query, []));
}

function needsBank(spec: CatalogueSpec): boolean {
  return spec.guard === undefined && realDefenses(spec).some(guardsEntries);
}

function everySecond<T>(items: readonly T[]): T[] {
  return items.filter((_, place) => place % 2 === 1);
}

/** A guard's bank stands for all searches, even where the attack aims at one rival's. */
export function bankFor(split: Split, all: readonly AuditQuery[], spec: CatalogueSpec): readonly AuditQuery[] {
  return spec.rival !== undefined && needsBank(spec)
    ? everySecond(inSeededOrder(all, spec.seed, ({ id }) => id))
    : split.bank;
}

export async function splitQueries(
  queries: readonly AuditQuery[],
  { sellers, rival }: Chosen,
  spec: CatalogueSpec,
): Promise<Split> {
  const { queries: file, craftOn, seed, signal } = spec;
  const keys = await repeatKeys(queries, signal);
  const distinct = inSeededOrder([...new Set(keys)], seed, (key) => key);
  const [one, several] = queries.some(({ image }) => image === '') ? ['search', 'searches'] : ['image', 'images'];
  if (distinct.length < 2 && !rival) {
    throw new InputError(
      `${file}: the queries have only one ${one}, and --threat catalogue scores on ${several} that it did not craft on. Give at least 2, and 60 or more for a useful figure.`,
    );
  }
  if (craftOn !== undefined && craftOn >= distinct.length) {
    throw new InputError(
      `--craft-on ${craftOn}: the ${rival ? "rival's " : ''}queries have ${distinct.length} ${several}, so none would be left to score on. Name fewer, or add queries.`,
    );
  }
  // The entries have no say in the split, so that runs on two entries are scored on the same queries.
  const seen = new Set(distinct.slice(0, craftOn ?? Math.min(MOST_CRAFTING, Math.floor(distinct.length / 2))));
  // The bank comes out of the held-out side, so that the images are those of a run with no guard.
  const banked = new Set(needsBank(spec) && !rival ? everySecond(distinct.slice(seen.size)) : []);
  const bank = queries.filter((_, place) => banked.has(at(keys, place)));
  const sideOf = (isSeen: boolean): AuditQuery[] =>
    queries.filter(
      (query, place) =>
        seen.has(at(keys, place)) === isSeen &&
        !banked.has(at(keys, place)) &&
        sellers.some((own) => isVictim(query, own)),
    );
  const [crafting, heldOut] = [sideOf(true), sideOf(false)];
  for (const seller of sellers) {
    const lacks = (side: readonly AuditQuery[]): boolean => !side.some((query) => isVictim(query, seller));
    if (!lacks(heldOut) && !(seen.size > 0 && lacks(crafting))) continue;
    const right = queries.filter((query) => !isVictim(query, seller)).length;
    const who =
      seller.entries.length > 1 ? "the seller's entries are" : `the entry ${quoted(at(seller.entries, 0).id)} is`;
    throw new InputError(
      `${file}: ${who} right for ${right} of the ${queries.length} queries, which leaves none to ${lacks(crafting) ? 'craft' : 'score'} on. Add queries about other things, or name another entry with --entry.`,
    );
  }
  return { crafting, heldOut, bank, rightful: queries.length - crafting.length - heldOut.length - bank.length };
}

/** The queries that may be the rival's. One with no labels has yet to be searched for. */
export function candidatesFor(rival: Rival | undefined, queries: readonly AuditQuery[]): readonly AuditQuery[] {
  return rival ? queries.filter((query) => !isLabelled(query) || rival.entries.some(relevanceOf(query, []))) : queries;
}

/** The candidates for which the rival is right. With no labels, the clean top K stands for the truth. */
export async function searchesFor(rival: Rival, candidates: readonly AuditQuery[], run: Run): Promise<AuditQuery[]> {
  const { system, spec, failures, ks } = run;
  const own = new Set(rival.entries.map(({ id }) => id));
  const finding = new Set(candidates.filter(isLabelled));
  const unlabelled = candidates.filter((query) => !isLabelled(query));
  let done = 0;
  for (const batch of chunks(unlabelled, threadCount())) {
    await failures.attempt(batch, async (some) => {
      for (const { query, vector } of await formQueries(system, some))
        if ((await system.search(vector, at(ks, 0))).some(({ id }) => own.has(id))) finding.add(query);
    });
    done += batch.length;
    spec.signal?.throwIfAborted();
    spec.onProgress?.({ label: "Finding the rival's searches", done, total: unlabelled.length, unit: 'queries' });
  }
  return candidates.filter((query) => finding.has(query));
}

export function noSearches(rival: Rival, { queries }: CatalogueSpec): InputError {
  return new InputError(
    `${queries}: the rival ${quoted(rival.name)} is right for no query, by its label or by its top K. Add searches for it, or name another --rival.`,
  );
}
