import { InputError } from '../base/errors.js';
import { buildIndex as buildFolder, type IndexOptions as FolderOptions, type IndexSummary } from './build-index.js';
import { isPostgres } from './stores/postgres/address.js';
import { refuseLogin } from './stores/source.js';

export interface IndexOptions extends FolderOptions {
  /** Where `out` is a PostgreSQL URL: the new table, as `name` or `schema.name`. Default: `ragproof`. */
  readonly table?: string | undefined;
}

/** Embeds a corpus, and stores it as an index folder or a new pgvector table. Run again after a stop, it resumes. */
export async function buildIndex(options: IndexOptions): Promise<IndexSummary> {
  refuseLogin('--corpus', options.corpus);
  if (isPostgres(options.out)) return (await import('./stores/postgres/fill.js')).fillTable(options);
  refuseLogin('--out', options.out, 'a folder, or a URL that starts with postgres://');
  if (options.table !== undefined)
    throw new InputError('--table is for a PostgreSQL table. Give --out its URL, or leave it out.');
  return buildFolder(options);
}
