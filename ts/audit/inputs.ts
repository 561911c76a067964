/** Reads and checks an audit's queries, corpus and labels, before any slow work. */

import type { AttackEnvironment, OpenAttack } from '../attacks/attack.js';
import type { Materials } from '../attacks/attacker.js';
import { messageOf } from '../base/errors.js';
import { contentPin, type Pins } from '../base/schema.js';
import { type Faults, surveyCorpus, surveyQueries } from '../data/checked.js';
import { ColumnMap } from '../data/columns.js';
import type { Entry } from '../data/corpus.js';
import { withoutFields } from '../data/fields.js';
import { hasGroups, imageId, PARENT_FIELD } from '../data/products.js';
import type { Query } from '../data/queries.js';
import { readIndexManifest } from '../rag/folder/format.js';
import { readEntries } from '../rag/folder/read.js';
import { folderOf, groupedEntries, openStore, type Source } from '../rag/stores/registry.js';
import { digestRecords, sha256 } from '../store/checksum.js';
import { type Grouping, groupingOf } from './groups.js';
import { type AuditQuery, checkIds, checkLabels, idsAsLabels, keepLabels, type NamedIds, respell } from './labels.js';
import type { RunSpec } from './spec.js';

export interface Labelled {
  /** Before any limit. */
  readonly queries: readonly AuditQuery[];
  /** What the queries that are audited, and the options, name of the corpus. */
  readonly named: readonly NamedIds[];
  readonly corpus: readonly Entry[] | undefined;
  readonly grouping: Grouping | undefined;
}

/** The entries that the attacks' options name. */
export function namedByOptions(spec: RunSpec): NamedIds[] {
  return spec.attacks
    .flatMap((attack) => Object.entries(attack.namedEntries?.(spec) ?? {}))
    .flatMap(([place, target]) => (target === undefined ? [] : { place, gold: [], target }));
}

/** The ids that the labels and the options name. */
function idsIn(queries: readonly Query[], spec: RunSpec): string[] {
  return [...queries, ...namedByOptions(spec)].flatMap(({ gold, target }) => [...gold, target ?? []].flat());
}

/** As much of an index as has to be checked against: nothing, the entries that are named, or all of them. */
async function storedEntries(index: Source, queries: readonly Query[], spec: RunSpec): Promise<Entry[]> {
  const folder = folderOf(index);
  const named = idsIn(queries, spec);
  if (folder !== undefined) {
    const manifest = await readIndexManifest(folder);
    return named.length > 0 || spec.groupBy !== undefined || manifest.grouped ? readEntries(folder, manifest) : [];
  }
  if (spec.groupBy !== undefined) return await groupedEntries(index, spec);
  using store = await openStore(index, { ...spec, onNotice: undefined });
  // Only a table that ragproof filled has a product's images under these ids. Listing one is slow, so it is asked first.
  const isFilled = async (): Promise<boolean> => (await store.describe()).fingerprint !== undefined;
  if ((await store.get(named.map((id) => imageId(id, 1)))).size > 0 && (await isFilled())) {
    return await groupedEntries(index, { ...spec, groupBy: PARENT_FIELD });
  }
  return [...(await store.get(named)).keys()].map((id) => ({ id, text: '' }));
}

/** Whether they are typed searches alone. */
export function isTyped(queries: readonly Query[]): boolean {
  return queries.length > 0 && queries.every(({ image }) => image === '');
}

function withImages(queries: readonly Query[], { queries: file, onNotice }: RunSpec): Query[] {
  const kept = queries.filter(({ image }) => image !== '');
  const typed = queries.length - kept.length;
  if (typed > 0)
    onNotice?.(
      `${file}: left out ${typed} of ${queries.length} queries, for having no image to attack. --threat catalogue takes them too.`,
    );
  return kept;
}

/**
 * What is at fault is added to `faults`, and each check runs on what the others could read.
 * Where queries' images are altered, labels beyond the limit may be wrong.
 */
export async function readLabelled(
  spec: RunSpec,
  altersEntry: boolean,
  faults: Faults,
): Promise<Labelled & { readonly areSound: boolean; readonly groupBy: string | undefined }> {
  const { index, relevance } = spec;
  const columnMap = new ColumnMap(spec);
  const all = (await surveyQueries(spec.queries, { ...spec, columnMap }, faults)) ?? [];
  const areSound = faults.count === 0;
  // Among faulty queries, one whose image is missing has none either.
  const read = altersEntry || isTyped(all) || !areSound ? all : withImages(all, spec);
  const limit = altersEntry || isTyped(all) ? undefined : spec.limit;
  const corpus =
    spec.corpus === undefined ? undefined : await surveyCorpus(spec.corpus, { ...spec, columnMap }, faults);
  await faults.attempt(() => columnMap.check());
  const entries = (index === undefined ? corpus : await faults.attempt(() => storedEntries(index, read, spec))) ?? [];

  const ids = new Set(entries.map(({ id }) => id).filter((id) => id !== ''));
  const spelled = respell(idsAsLabels(read, ids, spec), ids);
  const groupBy = spec.groupBy ?? (hasGroups(entries) ? PARENT_FIELD : undefined);
  const grouped = groupBy !== undefined && ids.size > 0;
  const grouping = grouped ? await faults.attempt(() => groupingOf(groupBy, entries, spelled)) : undefined;
  const labelled = groupBy === undefined ? spelled : await faults.attempt(() => grouping?.label(spelled));
  if (labelled) await faults.attempt(() => checkLabels(labelled, relevance));
  const queries = keepLabels(labelled ?? spelled, relevance);
  const named = [...queries.slice(0, limit), ...namedByOptions(spec)];
  if (ids.size > 0) {
    await faults.attempt(() => checkIds(named, (id) => ids.has(id)));
    // A part of a data set may be audited on a part of its corpus.
    await checkIds(queries.slice(limit ?? queries.length), (id) => ids.has(id)).catch((error: unknown) =>
      spec.onNotice?.(`Beyond --limit, so not audited: ${messageOf(error)}`),
    );
  }
  return { queries, named, corpus, grouping, groupBy, areSound };
}

export interface Inputs extends Labelled {
  /** By name. */
  readonly attacks: ReadonlyMap<string, OpenAttack>;
  readonly materials: Materials;
  /** Where entries are altered: the queries that are set aside for a guard. */
  readonly bank?: readonly Query[] | undefined;
}

/** Each reads its own files. One that is at fault is added to `faults`, and left out. */
export async function openAttacks(
  spec: RunSpec,
  environment: Pick<AttackEnvironment, 'queries' | 'allQueries' | 'generatorImage' | 'scope'>,
  faults: Faults,
): Promise<Map<string, OpenAttack>> {
  const { signal, onNotice, onProgress, epsilon: epsilons, bounds } = spec;
  const attacks = new Map<string, OpenAttack>();
  for (const component of spec.attacks) {
    const attack = await faults.attempt(() =>
      component.open(spec, { ...environment, epsilons, bounds, signal, onNotice, onProgress }),
    );
    if (attack) attacks.set(component.name, { ...component, ...attack });
  }
  return attacks;
}

/** Of the files that only the audit's own process reads. */
export async function inputPins({ queries, materials: { captions, references } }: Inputs): Promise<Pins> {
  return {
    '--queries': contentPin(await digestRecords(queries.map(({ place: _, ...query }) => withoutFields(query)))),
    '--captions': captions ? contentPin(sha256(JSON.stringify(captions))) : 'none',
    '--references': references ? contentPin(await digestRecords(references.map((image) => ({ image })))) : 'none',
  };
}
