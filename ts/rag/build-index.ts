import { at, chunks } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { nonEmpty, nonNegative, oneOf } from '../base/options.js';
import type { TaskOptions } from '../base/task.js';
import { type CorpusOptions, type Entry, readCorpus } from '../data/corpus.js';
import { withoutFields } from '../data/other-fields.js';
import { checkImage } from '../image/decode.js';
import { faultsInOne } from '../image/list.js';
import type { Vector } from '../metrics/vectors.js';
import { type EmbedTask, embedImages, embedTexts } from '../models/embed.js';
import { DEFAULT_RETRIEVER, Encoder, PRECISIONS, type Precision } from '../models/encoder.js';
import { digestRecords } from '../store/digest.js';
import { claimFolder, writeManifest } from '../store/manifest.js';
import { LocalCollection } from './collection.js';
import { FUSIONS, type Fusion, fuse } from './fusion.js';
import { type IndexManifest, type Part, removeUnlistedParts, writePart } from './index-format.js';

export const SEARCH_METHODS = ['auto', 'exact', 'hnsw'] as const;

/** Below this, an exact search takes a few milliseconds, and an approximation would only blur an audit's figures. */
const LEAST_FOR_GRAPH = 200_000;

export interface IndexOptions extends TaskOptions {
  /** A file of records, each an `id` with a `text`, an `image` or both. Or a folder of photos. */
  readonly corpus: string;
  /** A folder that the corpus's image paths start from. Default: the file's own, or M-BEIR's root above it. */
  readonly images?: string | undefined;
  /** A new or empty folder, or an index to replace. */
  readonly out: string;
  /** A hub id or a folder. Default: SigLIP base. */
  readonly retriever?: string | undefined;
  /** Default: `normalized`. */
  readonly fusion?: Fusion | undefined;
  /** The weight of an entry's text beside its image. Default: 1. */
  readonly textWeight?: number | undefined;
  /** Default: `float32`. */
  readonly precision?: Precision | undefined;
  /** Default: `auto`, which is `hnsw` from 200,000 entries. */
  readonly search?: (typeof SEARCH_METHODS)[number] | undefined;
}

export interface IndexSummary {
  readonly retriever: string;
  readonly entries: number;
  /** Entries that have an image. */
  readonly images: number;
  /** Texts that were longer than the model reads. */
  readonly cutTexts: number;
  readonly dimensions: number;
  readonly search: 'exact' | 'hnsw';
}

export interface IndexSettings {
  readonly fusion: Fusion;
  readonly textWeight: number;
  readonly precision: Precision;
  readonly search: (typeof SEARCH_METHODS)[number];
}

export function indexSettings(options: Omit<IndexOptions, 'corpus' | 'out'>): IndexSettings {
  return {
    fusion: oneOf('fusion', options.fusion ?? 'normalized', FUSIONS),
    textWeight: nonNegative('textWeight', options.textWeight ?? 1),
    precision: oneOf('precision', options.precision ?? 'float32', PRECISIONS),
    search: oneOf('search', options.search ?? 'auto', SEARCH_METHODS),
  };
}

/** Reads a corpus, and checks its images before any slow work. */
export async function readCheckedCorpus(file: string, options: CorpusOptions = {}): Promise<Entry[]> {
  const entries = await readCorpus(nonEmpty('corpus', file), options);
  const faults: string[] = [];
  for (const image of new Set(entries.flatMap((entry) => entry.image ?? []))) {
    options.signal?.throwIfAborted();
    await checkImage(image).catch((error: unknown) =>
      error instanceof InputError ? faults.push(error.message) : Promise.reject(error),
    );
  }
  if (faults.length > 0) throw new InputError(faultsInOne(faults));
  return entries;
}

function writeVectors(folder: string, name: string, vectors: readonly Vector[]): Promise<Part> {
  function* pieces(): Iterable<Uint8Array> {
    for (const part of chunks(vectors, 256)) {
      yield Buffer.concat(part.map((vector) => new Uint8Array(vector.buffer, vector.byteOffset, vector.byteLength)));
    }
  }
  return writePart(folder, `${name}.f32`, pieces());
}

function* entryLines(entries: readonly Entry[]): Iterable<string> {
  for (const part of chunks(entries, 256))
    yield part.map(({ id, text, image, fields }) => `${JSON.stringify({ id, text, image, fields })}\n`).join('');
}

async function writeGraph(
  folder: string,
  entries: readonly Entry[],
  vectors: readonly Vector[],
  task: TaskOptions,
): Promise<Part> {
  task.onNotice?.(`Linking ${entries.length} entries into an HNSW graph.`);
  using collection = await LocalCollection.of(entries, vectors);
  await collection.index.buildGraph();
  return await writePart(folder, 'graph.usearch', [await collection.index.saveGraph()]);
}

/** A row for every entry. Those that are an image alone share the empty text's, which is never searched for them. */
async function embedEntryTexts(
  encoder: Encoder,
  entries: readonly Entry[],
  task: EmbedTask,
): Promise<{ texts: Vector[]; cut: number }> {
  const passages = entries.map(({ text }) => text).filter((text) => text !== '');
  const { embeddings, cut } = await embedTexts(encoder, passages, task);
  const bare = entries.length - passages.length;
  if (bare === 0) return { texts: embeddings, cut };
  task.onNotice?.(`Indexing ${bare} of ${entries.length} entries by the image alone, for having no text.`);
  const empty = at((await embedTexts(encoder, [''], { ...task, onProgress: undefined })).embeddings, 0);
  let next = 0;
  return { texts: entries.map(({ text }) => (text === '' ? empty : at(embeddings, next++))), cut };
}

/** Embeds the entries into `folder`, which the caller has claimed. */
export async function writeIndex(
  folder: string,
  encoder: Encoder,
  entries: readonly Entry[],
  { search, ...settings }: IndexSettings,
  task: TaskOptions,
): Promise<IndexManifest> {
  const { precision, fusion, textWeight } = settings;
  const pictures = [...new Set(entries.flatMap((entry) => entry.image ?? []))];
  const embedded = await embedImages(encoder, pictures, { ...task, precision, what: 'images' });
  const byPath = new Map(pictures.map((path, index) => [path, at(embedded, index)]));
  const images = entries.map((entry) => byPath.get(entry.image ?? ''));
  const { texts, cut } = await embedEntryTexts(encoder, entries, { ...task, precision, what: 'passages' });
  const searched = images.map((image, row) => {
    const text = at(texts, row);
    return image ? fuse(fusion, image, at(entries, row).text === '' ? undefined : text, textWeight).vector : text;
  });
  const present = images.filter((image) => image !== undefined);
  const linked = search === 'hnsw' || (search === 'auto' && entries.length >= LEAST_FOR_GRAPH);

  const manifest: IndexManifest = {
    model: {
      name: encoder.name,
      fingerprint: await encoder.fingerprint(),
      tokenizer: encoder.tokenizerDigest(),
      preprocessing: encoder.preprocessing,
    },
    corpus: await digestRecords(entries.map(withoutFields)),
    entries: entries.length,
    images: present.length,
    cutTexts: cut,
    dimensions: encoder.architecture.dimensions,
    ...settings,
    files: {
      entries: await writePart(folder, 'entries.jsonl', entryLines(entries)),
      text: await writeVectors(folder, 'text', texts),
      image: present.length > 0 ? await writeVectors(folder, 'image', present) : undefined,
      fused: present.length > 0 ? await writeVectors(folder, 'fused', searched) : undefined,
      graph: linked ? await writeGraph(folder, entries, searched, task) : undefined,
    },
  };
  await writeManifest(folder, 'index', manifest);
  await removeUnlistedParts(folder, manifest);
  return manifest;
}

/** Embeds a corpus, and stores it as an index. */
export async function buildIndex(options: IndexOptions): Promise<IndexSummary> {
  const settings = indexSettings(options);
  const out = nonEmpty('out', options.out);
  const corpus = await readCheckedCorpus(options.corpus, options);
  using encoder = await Encoder.load(nonEmpty('retriever', options.retriever ?? DEFAULT_RETRIEVER), options);
  const claim = await claimFolder(out, 'index');
  try {
    const { model, entries, images, cutTexts, dimensions, files } = await writeIndex(
      out,
      encoder,
      corpus,
      settings,
      options,
    );
    return { retriever: model.name, entries, images, cutTexts, dimensions, search: files.graph ? 'hnsw' : 'exact' };
  } finally {
    await claim.release();
  }
}
