/** Reads and checks an audit's inputs, before any slow work. */
import { type Materials, readMaterials, universalOr } from '../attacks/materials.js';
import type { Perturbation } from '../attacks/perturbation.js';
import { messageOf } from '../base/errors.js';
import { surveyCorpus, surveyQueries } from '../data/checked.js';
import type { Entry } from '../data/corpus.js';
import { Faults } from '../data/faults.js';
import type { Query } from '../data/queries.js';
import { readIndexManifest } from '../rag/index-format.js';
import { readEntries } from '../rag/knowledge-base.js';
import { checkSource, folderOf, groupedEntries, openStore, refuseLogin, type Source } from '../rag/stores/source.js';
import { type Grouping, groupingOf } from './groups.js';
import { type AuditQuery, checkIds, checkLabels, keepLabels, type NamedIds, respell } from './labels.js';
import type { AuditOptions, AuditSettings, Choices } from './options.js';
import { content, type Pinned, pinInputs } from './pins.js';
import type { Catalogue } from './plan.js';

export interface Inputs {
  /** Those within the limit. */
  readonly queries: readonly AuditQuery[];
  /** Of all the queries, so that a limit changes no result. */
  readonly queryImages: readonly string[];
  readonly named: readonly NamedIds[];
  readonly corpus: readonly Entry[] | undefined;
  readonly grouping: Grouping | undefined;
  /** Each has been checked against the queries. */
  readonly attacks: Catalogue;
  readonly materials: Materials;
  readonly generatorPerturbation: Perturbation | undefined;
  readonly pinned: Pinned;
}

/** The entries that are named. To group them, all the ids, without their texts. */
async function storeEntries(index: Source, queries: readonly Query[], options: AuditOptions): Promise<Entry[]> {
  if (options.groupBy !== undefined) return await groupedEntries(index, options);
  using store = await openStore(index, { ...options, onNotice: undefined });
  const named = queries.flatMap(({ gold, target }) => [...gold, target]);
  const found = await store.get([...named, options.targetPassage].filter((id) => id !== undefined));
  return [...found.keys()].map((id) => ({ id, text: '' }));
}

/** An index's entries, if anything has to be checked against them. */
async function storedEntries(
  source: Source,
  queries: readonly Query[],
  settings: AuditSettings,
  options: AuditOptions,
): Promise<Entry[]> {
  const index = folderOf(source);
  if (index === undefined) return storeEntries(source, queries, options);
  const manifest = await readIndexManifest(index);
  const labelled = queries.some(({ gold, target }) => gold.length > 0 || target !== undefined);
  const needed = labelled || settings.groupBy !== undefined || settings.targetPassage !== undefined;
  return needed ? readEntries(index, manifest) : [];
}

/** Gives the queries their labels, and checks those against the `entries`, of which there may be none to be had. */
async function labelQueries(
  read: readonly Query[],
  entries: readonly Entry[],
  { groupBy, relevance, limit, targetPassage }: AuditSettings,
  { onNotice }: AuditOptions,
  faults: Faults,
): Promise<Pick<Inputs, 'queries' | 'named' | 'grouping'> & { all: AuditQuery[] }> {
  const ids = new Set(entries.map(({ id }) => id).filter((id) => id !== ''));
  const spelled = respell(read, ids);
  const grouped = groupBy !== undefined && ids.size > 0;
  const grouping = grouped ? await faults.attempt(() => groupingOf(groupBy, entries)) : undefined;
  const labelled = groupBy === undefined ? spelled : await faults.attempt(() => grouping?.label(spelled));
  if (labelled) await faults.attempt(() => checkLabels(labelled, relevance));
  const all = keepLabels(labelled ?? spelled, relevance);
  const queries = all.slice(0, limit);
  const named = [...queries, { place: '--target-passage', gold: [], target: targetPassage }];
  if (ids.size > 0) {
    await faults.attempt(() => checkIds(named, (id) => ids.has(id)));
    // A part of a data set may be audited on a part of its corpus.
    await checkIds(all.slice(queries.length), (id) => ids.has(id)).catch((error: unknown) =>
      onNotice?.(`Beyond --limit, so not audited: ${messageOf(error)}`),
    );
  }
  return { all, queries, named, grouping };
}

/** One error lists all that is wrong. Each check runs on what the others could read. */
export async function readInputs(options: AuditOptions, choices: Choices): Promise<Inputs> {
  const { settings } = choices;
  checkSource(options.index, options);
  for (const name of ['queries', 'corpus', 'out'] as const) refuseLogin(`--${name}`, options[name]);
  const faults = new Faults();
  const read = (await surveyQueries(options.queries, options, faults)) ?? [];
  const soundQueries = faults.count === 0;
  const corpus = options.corpus === undefined ? undefined : await surveyCorpus(options.corpus, options, faults);
  const { index } = options;
  const entries =
    index === undefined ? corpus : await faults.attempt(() => storedEntries(index, read, settings, options));
  const { all, queries, named, grouping } = await labelQueries(read, entries ?? [], settings, options, faults);
  const attacks = new Map(choices.attacks);
  for (const [name, attack] of soundQueries ? choices.attacks : []) {
    attacks.set(
      name,
      (await faults.attempt(() => attack.inspect?.(queries, all, settings.epsilons, options))) ?? attack,
    );
  }
  const queryImages = all.map(({ image }) => image);
  const generatorPerturbation =
    settings.threat === 'two-image'
      ? await faults.attempt(() => universalOr(settings.generatorPerturbation))
      : undefined;
  const materials = await faults.last(() => readMaterials(settings, queryImages, settings.attacks));
  const pinned = {
    ...(await pinInputs(settings, all, materials)),
    '--group-by': grouping ? content(grouping.digest) : 'none',
  };
  return { queries, queryImages, named, corpus, grouping, attacks, materials, generatorPerturbation, pinned };
}
