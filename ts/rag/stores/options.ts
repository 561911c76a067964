import { InputError } from '../../base/errors.js';
import { ifGiven, nonNegative, oneOf } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import { flagOf } from '../../base/wording.js';
import type { Fusion } from '../fusion.js';
import { filterOf, type Where } from './filter.js';

export const DISTANCES = ['cosine', 'l2', 'inner-product', 'l1'] as const;
export type Distance = (typeof DISTANCES)[number];

/** Where a PostgreSQL table keeps its entries. Each is found by itself where that leaves no doubt. */
export interface TableOptions {
  /** A table or a view, as `name` or `schema.name`. */
  readonly table?: string | undefined;
  readonly idColumn?: string | undefined;
  /** Or `none`. */
  readonly textColumn?: string | undefined;
  readonly vectorColumn?: string | undefined;
  /** It holds the paths of the images that went into the vectors. Or `none`. */
  readonly imageColumn?: string | undefined;
  /** Default: the one that the table's index serves, or else `cosine`. */
  readonly distance?: Distance | undefined;
}

/** For an `index` that is a store, and not a folder. */
export interface StoreOptions extends TableOptions {
  /** Only the entries with these values are the corpus, as in `{ collection: 'docs' }` or `'tenant=acme'`. */
  readonly where?: Where | undefined;
  /** The weight that an entry's text was given beside its image. Default: 1. */
  readonly textWeight?: number | undefined;
  /** The folder that the store's image paths start from. Default: `images`, or else the working folder. */
  readonly imageRoot?: string | undefined;
  /** Goes on, with a warning, where the retriever does not reproduce the stored vectors. */
  readonly allowMismatch?: boolean | undefined;
}

/** Those, and the commands' other options that bear on a store. */
export interface OpenOptions extends StoreOptions, TaskOptions {
  readonly retriever?: string | undefined;
  readonly fusion?: Fusion | undefined;
  readonly images?: string | undefined;
  readonly groupBy?: string | undefined;
  readonly poolSize?: number | undefined;
  /** To try a table out: where it holds several collections and none is chosen, one of them is taken. */
  readonly anyCollection?: boolean | undefined;
}

export type SourceKind = 'folder' | 'postgres' | 'own';

const NAMES = ['table', 'idColumn', 'textColumn', 'vectorColumn', 'imageColumn'] as const;

/** An option that would have no effect is refused. */
export function checkStoreOptions(kind: SourceKind, options: StoreOptions & TaskOptions): void {
  const forTable = [...NAMES, 'distance' as const].find((name) => options[name] !== undefined);
  if (forTable && kind !== 'postgres') {
    throw new InputError(`${flagOf(forTable)} is for a PostgreSQL table. Give --index its URL, or leave it out.`);
  }
  const forStore = (['imageRoot', 'allowMismatch'] as const).find((name) => options[name] !== undefined);
  if (forStore && kind === 'folder') {
    throw new InputError(`${flagOf(forStore)} is for a store that --index names by URL or module. Leave it out.`);
  }
  if (filterOf(options.where) && kind === 'folder') {
    throw new InputError(
      '--where is for a store that --index names by URL or module. Files and index folders are used whole, so make an index of the wanted entries alone.',
    );
  }
  // One object of options may serve buildIndex, which takes this one, and the calls that open its folder.
  if (kind === 'folder' && options.textWeight !== undefined) {
    options.onNotice?.('--text-weight has no effect here: an index folder keeps the weight that it was made with.');
  }
  for (const name of [...NAMES, 'imageRoot' as const]) ifGiven(name, options[name]);
  if (options.distance !== undefined) oneOf('distance', options.distance, DISTANCES);
  if (options.textWeight !== undefined) nonNegative('textWeight', options.textWeight);
}
