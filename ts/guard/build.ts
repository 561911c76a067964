/** Makes a guard from an index and a bank of searches. */

import { InputError } from '../base/errors.js';
import { type Given, type Parsed, parseOptions } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { those } from '../base/wording.js';
import { Faults, surveyQueries } from '../data/checked.js';
import type { Entry } from '../data/corpus.js';
import { requiredColumn } from '../data/field-values.js';
import type { Query } from '../data/queries.js';
import { checkSource, folderOf, fullNameOf, refuseLogin } from '../rag/stores/registry.js';
import { System } from '../rag/system.js';
import { claimFolder } from '../store/manifest.js';
import { type Bank, effectiveSize, embedBank } from './bank.js';
import { writeGuard } from './format.js';
import type { Rules } from './guard.js';
import { boundOf } from './limit.js';
import { BUILD_OPTIONS, checkLimitOptions, LIMIT_DEFAULTS, type LIMIT_OPTIONS } from './options.js';
import { type SellerOf, type Standing, Survey } from './survey.js';

export type GuardBuildOptions = Given<typeof BUILD_OPTIONS> & TaskOptions;

export interface GuardSummary {
  readonly k: number;
  /** The bank's searches, and how many independent ones they are worth. */
  readonly searches: number;
  readonly effective: number;
  readonly tries: number;
  readonly confidence: number;
  /** The share of the bank that an entry may capture, and the most that it then captures of future searches. */
  readonly limit: number;
  readonly bound: number;
  /** The same for all of a seller's entries. */
  readonly seller?: { readonly limit: number; readonly bound: number };
  /** Of the index. */
  readonly entries: number;
  readonly held: number;
  /** Reasons why the bound is weak. */
  readonly warnings: readonly string[];
}

/** With fewer independent searches, the bound is several points above the limit. */
const FEW_SEARCHES = 200;
/** A bank that is worth under this share of its size is called repetitive. */
const REPETITIVE = 0.7;

export function summaryOf(rules: Rules, entries: number, held: number): GuardSummary {
  const { k, searches, effective, tries, confidence, limits } = rules;
  const stated = (count: number) => ({ limit: count / searches, bound: boundOf(count, rules) });
  const { limit, bound } = stated(limits.entry);
  const gap = `the bound is ${(100 * (bound - limit)).toFixed(1)} points above the limit`;
  const isRepetitive = effective < REPETITIVE * searches;
  const warnings = those(
    [
      isRepetitive,
      `The bank is repetitive: its ${searches} searches are worth ${effective} independent ones, and ${gap}. Draw them from more people, and over a longer time.`,
    ],
    [
      !isRepetitive && effective < FEW_SEARCHES,
      `The bank is small: with ${searches} searches${effective < searches ? `, worth ${effective} independent ones` : ''}, ${gap}. Give it at least ${FEW_SEARCHES} that differ, and thousands if you can.`,
    ],
  );
  const seller = limits.seller === undefined ? {} : { seller: stated(limits.seller) };
  return { k, searches, effective, tries, confidence, limit, bound, ...seller, entries, held, warnings };
}

/** Every entry, in the index's order. A store's are read through. */
export async function entriesOf({ base, store }: System): Promise<readonly Entry[]> {
  return store ? store.listAll() : base.list();
}

/** An entry with no value for the field has a limit of its own. */
export function sellersAmong(entries: readonly Pick<Entry, 'id' | 'fields'>[], by: string): Map<string, string> {
  const column = requiredColumn('--by', by, entries);
  return new Map(entries.flatMap(({ id }, row) => (column[row] === undefined ? [] : [[id, column[row]]])));
}

export function checkGuardable({ store, manifest }: System, k: number): void {
  if (store?.byCosine === false) {
    throw new InputError(
      `${store.name}: its order depends on its vectors' lengths, and the guard counts by cosine. Store vectors of unit length.`,
    );
  }
  if (manifest.entries <= 2 * k) {
    throw new InputError(
      `With ${manifest.entries} entries, an honest one is in the top ${k} of most searches, so no limit means anything. Give a smaller -k.`,
    );
  }
}

interface Settings extends Partial<Parsed<typeof LIMIT_OPTIONS>>, TaskOptions {
  readonly k: number;
  readonly confidence?: number;
  readonly sellers?: ReadonlyMap<string, string> | undefined;
}

/** Embeds the bank, and sets the limits on the index's entries. */
export async function fitGuard(
  system: System,
  queries: readonly Query[],
  settings: Settings,
): Promise<{ rules: Rules; bank: Bank; standing: Standing }> {
  const { k, maxCapture, sellers } = settings;
  const {
    holdRate = LIMIT_DEFAULTS.holdRate,
    tries = LIMIT_DEFAULTS.tries,
    confidence = LIMIT_DEFAULTS.confidence,
  } = settings;
  checkGuardable(system, k);
  const bank = await embedBank(system, queries, settings);
  const survey = new Survey(system.base.entries, bank.vectors, k, settings);
  const sellerOf: SellerOf | undefined = sellers && ((id) => sellers.get(id));
  const stated = maxCapture === undefined ? undefined : Math.floor(maxCapture * queries.length + 1e-9);
  const entry = stated ?? (await survey.entryLimit(holdRate));
  const seller =
    sellerOf && (stated ?? (await survey.sellerLimit(entry, holdRate, sellerOf, new Set(sellers?.values()).size)));
  const rules = {
    k,
    searches: queries.length,
    effective: await effectiveSize(bank.vectors),
    tries,
    confidence,
    limits: { entry, seller },
  };
  if (boundOf(entry, rules) === 1) {
    throw new InputError(
      `The bank's ${queries.length} searches are too few, or too alike, for any bound. Give at least ${FEW_SEARCHES} different ones.`,
    );
  }
  return { rules, bank, standing: await survey.standing(rules.limits, sellerOf) };
}

/** Stores a guard for an index. The folder holds the searches, so keep it as private as they are. */
export async function buildGuard(given: GuardBuildOptions): Promise<GuardSummary> {
  const { signal, onNotice, onProgress } = given ?? {};
  const options = { ...parseOptions(BUILD_OPTIONS, given), signal, onNotice, onProgress };
  const { index, out, by } = options;
  checkLimitOptions(options);
  checkSource(index, options);
  for (const name of ['queries', 'out'] as const) refuseLogin(`--${name}`, options[name]);
  const faults = new Faults();
  const read = await surveyQueries(options.queries, options, faults);
  const queries = await faults.last(() => read ?? []);

  const claim = await claimFolder(out, 'guard');
  try {
    using system = await System.open(index, { ...options, groupBy: by });
    const all = await entriesOf(system);
    const sellers = by === undefined ? undefined : sellersAmong(all, by);
    const { rules, bank, standing } = await fitGuard(system, queries, { ...options, sellers });
    const { model, dimensions, precision, fusion, textWeight, corpus, entries } = system.manifest;
    const { preprocessing: _, ...named } = model;
    const manifest = {
      ...{ model: named, dimensions, precision, fusion, textWeight, ...rules, by },
      index: { name: fullNameOf(index), isFolder: folderOf(index) !== undefined, corpus, entries },
    };
    const seen = all.filter(({ id }) => standing.admitted.has(id)).map(({ id, fields }) => ({ id, fields }));
    await writeGuard(out, { manifest, bank, tops: standing.tops, entries: seen });
    return summaryOf(rules, entries, standing.held.size);
  } finally {
    await claim.release();
  }
}
