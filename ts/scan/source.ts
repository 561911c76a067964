/** What a scan is pointed at: files and folders, a corpus, or an index. */
import { stat } from 'node:fs/promises';
import { InputError } from '../base/errors.js';
import { ifGiven, listOf, nonEmpty } from '../base/options.js';
import type { TaskOptions } from '../base/task.js';
import { extensionOf } from '../data/records.js';
import { checkImage } from '../image/decode.js';
import type { StoreOptions } from '../rag/stores/options.js';
import { isPostgres } from '../rag/stores/postgres/address.js';
import { checkSource, folderOf, refuseLogin } from '../rag/stores/source.js';
import type { Store } from '../rag/stores/store.js';
import { corpusInputs, indexInputs } from './entries.js';
import { type Inputs, listInputs } from './inputs.js';

/** One of `paths`, `corpus` and `index`. */
export interface SourceOptions extends TaskOptions, Omit<StoreOptions, 'textWeight' | 'allowMismatch' | 'distance'> {
  /** Image files, and folders to search for them. A corpus file, if it is the only path, stands for `corpus`. */
  readonly paths?: string | readonly string[] | undefined;
  /** A corpus file or a folder of photos. Each entry with an image gets a verdict, with its `id`. */
  readonly corpus?: string | undefined;
  /** The same for the entries of an index or a store. Its model is the default `retriever`. */
  readonly index?: string | Store | undefined;
  /** A folder that the corpus's image paths start from. Default: the file's own. */
  readonly images?: string | undefined;
}

const RECORDS = ['.jsonl', '.ndjson', '.json', '.csv', '.tsv', '.parquet'];

/** Only a lone path counts, so that a stray table among `uploads/*` can neither stop a scan nor widen it. */
export async function corpusAmong([path, ...others]: readonly string[]): Promise<string | undefined> {
  if (path === undefined || others.length > 0 || !RECORDS.includes(extensionOf(path))) return undefined;
  if (!(await stat(path).catch(() => undefined))?.isFile()) return undefined;
  // An image is an image whatever it is called.
  return checkImage(path).then(
    () => undefined,
    () => path,
  );
}

export async function inputsOf(options: SourceOptions, maskTo: string | undefined): Promise<Inputs> {
  const given = [options.paths, options.corpus, options.index].filter((source) => source !== undefined);
  if (given.length !== 1) {
    const cause = given.length === 0 ? 'There is nothing to scan' : 'A scan takes one source';
    throw new InputError(`${cause}. Name either images and folders, or --corpus, or --index.`);
  }
  const paths = options.paths === undefined ? [] : listOf('paths', options.paths, (path) => nonEmpty('paths', path));
  if (paths.some(isPostgres)) throw new InputError('A database is no path. Give its URL to --index.');
  const { index } = options;
  checkSource(index, options);
  refuseLogin('--corpus', options.corpus);
  const corpus = ifGiven('corpus', options.corpus) ?? (await corpusAmong(paths));
  if (corpus !== undefined) return corpusInputs(corpus, maskTo, options);
  if (options.images !== undefined && (index === undefined || folderOf(index) !== undefined)) {
    throw new InputError("--images is only for a corpus's image paths. Add --corpus, or leave it out.");
  }
  return index === undefined ? listInputs(paths, maskTo, options.onNotice) : indexInputs(index, options);
}
