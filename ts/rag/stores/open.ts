/** Opens a store with its retriever, once the two are found to belong together. */
import { createHash } from 'node:crypto';
import { spaced } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { lazy } from '../../base/lazy.js';
import type { Entry } from '../../data/corpus.js';
import { isUsable, norm } from '../../metrics/vectors.js';
import { DEFAULT_RETRIEVER, Encoder } from '../../models/encoder.js';
import { exactName } from '../../models/recorded.js';
import { sha256 } from '../../store/checksum.js';
import { type IndexManifest, modelOf } from '../folder/format.js';
import type { KnowledgeBase } from '../folder/read.js';
import { baseOf } from './base.js';
import type { CheckedStore, Stored } from './checked.js';
import { filterText } from './filter.js';
import { listStore, type OpenOptions, openStore, type Source } from './registry.js';
import type { StoreFacts } from './store.js';
import { type Agreement, type Recipe, verify } from './verify.js';

/** Entries that captions and random targets are drawn from, and images that references are. */
const SAMPLED = 2000;
const PICTURED = 256;
/** Of each of those, how many are embedded again. */
const CHECKED = 8;
/** Vectors whose lengths differ by less than this share rank alike under every distance but L1. */
const LENGTH_SPREAD = 0.01;

/** What a run's results say of its store. */
export interface StoreSummary extends Agreement {
  readonly name: string;
  /** How it is searched, and with which filter. */
  readonly search: string;
  readonly approximate: boolean;
  /** Unless it says that its search is exact. */
  readonly mayMiss: boolean;
  /** Whether a search that a filter leaves short is made again, more widely. */
  readonly filtered: boolean;
  readonly mostHits: number | undefined;
  /** Whether its hits come in the order of their cosines. */
  readonly byCosine: boolean;
  /** How many of its images serve as references. */
  readonly references: number;
  /** Any entry, since the knowledge base lists only a sample. */
  entryOf(id: string): Promise<Entry | undefined>;
  /** Reads the whole store through. */
  listAll(): Promise<Entry[]>;
  /** Of all its vectors. It may take a pass over them, so only a run and its workers ask. */
  vectorsDigest(): Promise<string>;
}

export interface Opened {
  readonly encoder: Encoder;
  readonly base: KnowledgeBase;
  /** A store has no files. */
  readonly manifest: Omit<IndexManifest, 'files'> & Partial<Pick<IndexManifest, 'files'>>;
  readonly store?: StoreSummary;
}

export async function countOf(
  store: CheckedStore,
  { size, images, version }: StoreFacts,
): Promise<{ size: number; images: number; version: string }> {
  if (size !== undefined && images !== undefined && version !== undefined) return { size, images, version };
  const counts = { size: 0, images: 0 };
  const hash = createHash('sha256').update(version ?? '');
  for await (const { id, text, image } of store.list()) {
    counts.size++;
    if (image !== undefined) counts.images++;
    hash.update(JSON.stringify([id, text, image !== undefined]));
  }
  return { ...counts, version: hash.digest('hex') };
}

function spread(entries: readonly Entry[]): string[] {
  return spaced(entries, CHECKED).map(({ id }) => id);
}

export function recipeOf(facts: StoreFacts, options: OpenOptions): Omit<Recipe, 'readsText'> {
  return {
    fusion: facts.fusion ?? options.fusion ?? 'normalized',
    textWeight: options.textWeight ?? facts.textWeight ?? 1,
    precision: facts.precision ?? 'float32',
  };
}

async function checkModel(name: string, facts: StoreFacts, probes: readonly Stored[], encoder: Encoder): Promise<void> {
  const fingerprint = await encoder.fingerprint();
  if (facts.fingerprint !== undefined && facts.fingerprint !== fingerprint) {
    const recorded = {
      name: facts.retriever ?? DEFAULT_RETRIEVER,
      fingerprint: facts.fingerprint,
      commit: facts.commit,
    };
    throw new InputError(
      `${name}: it was filled with ${await exactName(recorded)} (${facts.fingerprint.slice(0, 8)}), not ${encoder.name} (${fingerprint.slice(0, 8)}). Name that model with --retriever.`,
    );
  }
  const { dimensions } = encoder.architecture;
  const odd = probes.find(({ vector }) => vector.length !== dimensions);
  if (odd) {
    throw new InputError(
      `${name}: its vectors have ${odd.vector.length} dimensions, and those of ${encoder.name} have ${dimensions}. Name the model that made them with --retriever.`,
    );
  }
}

async function examine(
  store: CheckedStore,
  options: OpenOptions,
  load: (facts: StoreFacts) => Promise<Encoder>,
): Promise<Opened> {
  const { name, filter } = store;
  const facts = await store.describe();
  const { size, images, version } = await countOf(store, facts);
  if (size === 0 && filter)
    throw new InputError(`${name}: no entry with a vector has ${filterText(filter)}. Check --where. Case counts.`);
  if (size === 0) throw new InputError(`${name}: there is no entry with a vector here. Fill it, or name another.`);
  const sample = await store.sample(SAMPLED, false, size);
  const withImages = await store.sample(options.poolSize ?? PICTURED, true, images);
  const ids = [...new Set([...spread(sample.filter(({ image }) => image === undefined)), ...spread(withImages)])];
  const fetched = await store.get(ids);
  const probes = ids.flatMap((id) => fetched.get(id) ?? []).filter(({ vector }) => isUsable(vector));
  if (probes.length === 0) {
    throw new InputError(`${name}: no sampled entry has a vector, or each is zero or not finite. Check the store.`);
  }
  const encoder = await load(facts);
  await checkModel(name, facts, probes, encoder);
  const made = recipeOf(facts, options);
  const readsText = images > 0 || options.textWeight !== 0;
  const agreement = await verify(name, probes, encoder, { ...made, readsText }, options);

  const lengths = probes.map(({ vector }) => norm(vector));
  const byCosine = facts.cosine !== false || Math.max(...lengths) < Math.min(...lengths) * (1 + LENGTH_SPREAD);
  const unitQueries = facts.cosine === false && lengths.every((length) => Math.abs(length - 1) < LENGTH_SPREAD);
  const unaimed =
    "The store's order depends on its vectors' lengths, which differ, and the attacks aim by cosine. They spend every step and the figures are the store's own, but an attack that aims by its order may do more.";
  const warnings = [...agreement.warnings, ...(byCosine ? [] : [unaimed])];
  for (const warning of warnings) options.onNotice?.(`Warning: ${warning}`);
  if (agreement.warnings.length === 0) {
    options.onNotice?.(
      `${name}: the retriever reproduces the stored vectors (least cosine ${agreement.cosine?.toFixed(4)}, on ${agreement.checked} of ${size} entries).`,
    );
  }
  const textual = images === 0 && readsText && sample.some(({ text }) => text !== '');
  const { search = 'its own', approximate = false, filtered = filter !== undefined, mostHits } = facts;
  const survey = { size, images, sample, withImages, textual, unitQueries, byCosine, filtered, ...made };
  return {
    encoder,
    base: baseOf(store, survey, encoder, options),
    manifest: {
      model: await modelOf(encoder),
      corpus: sha256(JSON.stringify([version, size, probes.map(({ vector }) => [...vector])])),
      entries: size,
      images,
      cutTexts: facts.cutTexts ?? 0,
      dimensions: encoder.architecture.dimensions,
      ...made,
    },
    store: {
      name,
      search: filter ? `${search}, where ${filterText(filter)}` : search,
      approximate,
      mayMiss: facts.approximate !== false,
      filtered,
      mostHits,
      byCosine,
      references: withImages.length,
      ...agreement,
      warnings,
      listAll: () => listStore(store, (entry) => entry),
      entryOf: async (id) => (await store.get([id])).get(id),
      vectorsDigest: lazy(() => store.vectorsDigest(facts, options.signal)),
    },
  };
}

export async function openStoreWithModel(index: Source, options: OpenOptions, loaded?: Encoder): Promise<Opened> {
  const store = await openStore(index, options);
  let own: Encoder | undefined;
  try {
    return await examine(store, options, async ({ retriever = DEFAULT_RETRIEVER }) => {
      if (loaded) return loaded;
      own = await Encoder.load(options.retriever ?? retriever, options);
      return own;
    });
  } catch (error) {
    own?.[Symbol.dispose]();
    store[Symbol.dispose]();
    throw error;
  }
}
