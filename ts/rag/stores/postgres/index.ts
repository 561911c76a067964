/** PostgreSQL with pgvector, as the registry knows it. */

import { TABLE_OPTIONS } from '../columns.js';
import type { StoreKind, StoreWriter } from '../store.js';
import { addressOf, FILL_OPTIONS, filledPlace, isPostgres } from './options.js';

export const POSTGRES = {
  summary: 'a PostgreSQL table',
  addresses: 'a URL that starts with postgres://',
  isPath: false,
  filters: true,
  options: TABLE_OPTIONS,
  recognises: isPostgres,
  nameOf: (url, flag) => addressOf(url, flag).name,
  open: async (url, own, context) => (await import('./store.js')).openTable(url, { ...context, ...own }),
  writer: {
    options: FILL_OPTIONS,
    placeOf: filledPlace,
    fill: async (url, own, options) => (await import('./fill.js')).fillTable(url, { ...options, ...own }),
  } satisfies StoreWriter<typeof FILL_OPTIONS>,
} satisfies StoreKind<typeof TABLE_OPTIONS>;
