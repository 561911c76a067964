/** The options of making an index, and what comes back. */
import { type Given, kind, option, type Parsed, parseOptions } from '../../base/schema.js';
import type { TaskOptions } from '../../base/task.js';
import { READ_OPTIONS } from '../../data/options.js';
import { PRECISIONS } from '../../models/tower.js';
import { FUSIONS } from '../fusion.js';

const SETTINGS = {
  fusion: option(kind.oneOf(FUSIONS), {
    argument: '<kind>',
    help: 'normalized or raw terms in the sum',
    default: 'normalized',
  }),
  textWeight: option(kind.nonNegative(), {
    argument: '<w>',
    help: "weight of an entry's text beside its image",
    default: 1,
  }),
  precision: option(kind.oneOf(PRECISIONS), {
    argument: '<kind>',
    help: "int16, which gives float32's vectors to 0.9999; int8 for more speed; or float32",
    default: 'int16',
  }),
  search: option(kind.oneOf(['auto', 'exact', 'hnsw']), {
    argument: '<method>',
    help: 'exact, hnsw, or auto: hnsw from 200,000 entries',
    default: 'auto',
  }),
};

export const FOLDER_OPTIONS = {
  corpus: option(kind.path(), {
    argument: '<path>',
    help: 'a file of records (id, with text, image or both), or a folder of photos and texts',
    required: true,
  }),
  images: option(kind.path(), {
    argument: '<dir>',
    help: "folder that the corpus's image paths start from (default: the file's own)",
  }),
  ...READ_OPTIONS,
  retriever: option(kind.path(), { argument: '<model>', help: 'hub id, folder or .onnx file (default: SigLIP base)' }),
  embeddings: option(kind.path(), {
    argument: '<file>',
    help: "the texts' embeddings, as NPY or Parquet, in place of computing them",
  }),
  imageEmbeddings: option(kind.path(), { argument: '<file>', help: "the same for the entries' images" }),
  ...SETTINGS,
};

export type IndexSettings = Parsed<typeof SETTINGS>;
export type FolderOptions = Parsed<typeof FOLDER_OPTIONS> & TaskOptions;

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

export function indexSettings(options: Given<typeof SETTINGS>): IndexSettings {
  return parseOptions(SETTINGS, options);
}
