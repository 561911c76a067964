/** The flags that say which table and columns of a store are meant, and the names that need no flag. */

import { kind, option, type Parsed } from '../../base/schema.js';
import { IMAGE_NAMES } from '../../data/layout.js';
import { LOCATING } from './store.js';

export const DISTANCES = ['cosine', 'l2', 'inner-product', 'l1'] as const;
export type Distance = (typeof DISTANCES)[number];

/** How many tables or columns a message lists. */
export const LISTED = 30;

/** In lower case, likeliest first. */
export const TEXT_COLUMNS = ['text', 'content', 'document', 'passage', 'body', 'chunk'];
export const IMAGE_COLUMNS = ['image', ...IMAGE_NAMES];

const named = (help: string) => option(kind.name(), { ...LOCATING, argument: '<name>', help });

/** Each is found by itself where that leaves no doubt. */
export const COLUMN_OPTIONS = {
  idColumn: named("a store's ids (default: id, the primary key, or the collection's own)"),
  textColumn: named("a store's texts, or none (default: text, content or the like)"),
  imageColumn: named("a store's images, or none (default: image, image_path or the like)"),
};

export const VECTOR_OPTIONS = {
  vectorColumn: named("a table's column of vectors, or Qdrant's named vector (default: the only one)"),
};

/** For a store of tables, where each query chooses its distance. */
export const TABLE_OPTIONS = {
  table: named('for PostgreSQL or LanceDB: the table, as in public.items (default: the only one)'),
  ...COLUMN_OPTIONS,
  ...VECTOR_OPTIONS,
  distance: option(kind.oneOf(DISTANCES), {
    ...LOCATING,
    argument: '<kind>',
    help: "cosine, l2, inner-product or l1 (default: the index's, or else cosine in PostgreSQL and l2 in LanceDB)",
  }),
};

export type Columns = Parsed<typeof COLUMN_OPTIONS>;
