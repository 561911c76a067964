import { nonEmpty, nonNegative, oneOf } from '../base/options.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { readCheckedCorpus } from '../data/checked.js';
import { DEFAULT_RETRIEVER, Encoder } from '../models/encoder.js';
import { PRECISIONS, type Precision } from '../models/tower.js';
import { claimFolder } from '../store/manifest.js';
import { FUSIONS, type Fusion } from './fusion.js';
import { findImportFiles, type ImportOptions, openImports } from './import/imports.js';
import { type IndexSettings, SEARCH_METHODS, writeIndex } from './write-index.js';

export type { IndexSettings };

export interface IndexOptions extends ImportOptions, TaskOptions {
  /** A file of records, each an `id` with a `text`, an `image` or both. Or a folder of photos and texts. */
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
  /** Texts that were longer than the model reads. Those whose embeddings were imported are not counted. */
  readonly cutTexts: number;
  readonly dimensions: number;
  readonly search: 'exact' | 'hnsw';
}

export function indexSettings(options: Omit<IndexOptions, 'corpus' | 'out'>): IndexSettings {
  return {
    fusion: oneOf('fusion', options.fusion ?? 'normalized', FUSIONS),
    textWeight: nonNegative('textWeight', options.textWeight ?? 1),
    precision: oneOf('precision', options.precision ?? 'float32', PRECISIONS),
    search: oneOf('search', options.search ?? 'auto', SEARCH_METHODS),
  };
}

/** Embeds a corpus, and stores it as an index. Run again after a stop, it resumes. */
export async function buildIndex(options: IndexOptions): Promise<IndexSummary> {
  const settings = indexSettings(options);
  const out = nonEmpty('out', options.out);
  const given = await findImportFiles(options);
  const corpus = await readCheckedCorpus(options.corpus, options);
  using encoder = await Encoder.load(nonEmpty('retriever', options.retriever ?? DEFAULT_RETRIEVER), options);
  const claim = await claimFolder(out, 'index');
  try {
    using scope = new Scope();
    const imports = await openImports(
      given,
      { folder: out, entries: corpus, encoder, fusion: settings.fusion },
      scope,
      options,
    );
    const { model, entries, images, cutTexts, dimensions, files } = await writeIndex(
      out,
      encoder,
      corpus,
      settings,
      options,
      { imports },
    );
    return { retriever: model.name, entries, images, cutTexts, dimensions, search: files.graph ? 'hnsw' : 'exact' };
  } finally {
    await claim.release();
  }
}
