/** The options of making a guard, and of checking entries with one. */

import { z } from 'zod';
import { InputError } from '../base/errors.js';
import { type Kind, kind, option, type Parsed, without } from '../base/schema.js';
import { QUERY_READ_OPTIONS, READ_OPTIONS } from '../data/options.js';
import { SYSTEM_OPTIONS } from '../rag/options.js';
import { INDEX_PLACES } from '../rag/stores/registry.js';
import type { Store } from '../rag/stores/store.js';

const INDEX: Kind<string | Store, string | Store> = {
  schema: z.custom((value) => value !== undefined, { error: 'a path or name' }),
  local: true,
};
const FRACTION = kind.number('a fraction above 0 and below 1, such as 0.05', (value) => value > 0 && value < 1);
const IMAGES = option(kind.path(), { argument: '<dir>', help: "folder of the images (default: the file's own)" });

const DEFAULT_HOLD_RATE = 0.005;

/** How the limit is set. An audit that makes a guard of its own has them too. */
export const LIMIT_OPTIONS = {
  holdRate: option(
    kind.number('a fraction from 0 to 0.2, such as 0.01', (value) => value >= 0 && value <= 0.2),
    {
      argument: '<fraction>',
      help: `the share of honest entries that the guard may hold (default: ${DEFAULT_HOLD_RATE})`,
      pin: 'content',
    },
  ),
  maxCapture: option(FRACTION, {
    argument: '<fraction>',
    help: "the share of the guard's bank that an entry may capture, in place of --hold-rate",
    pin: 'content',
  }),
  tries: option(kind.whole(1), {
    argument: '<n>',
    help: "how often a submitter may try one entry, which the guard's bound allows for (default: 10)",
    pin: 'content',
  }),
};
export const LIMIT_DEFAULTS = { holdRate: DEFAULT_HOLD_RATE, tries: 10, confidence: 0.95 };

export const BUILD_OPTIONS = {
  index: option(INDEX, { argument: '<place>', help: INDEX_PLACES, required: true }),
  queries: option(kind.path(), {
    argument: '<file>',
    help: 'the bank: real searches, typed or by photo',
    required: true,
  }),
  out: option(kind.path(), { argument: '<dir>', help: 'folder for the guard', required: true }),
  k: option(kind.whole(1), { argument: '<n>', help: 'entries that a search shows', default: 5 }),
  ...LIMIT_OPTIONS,
  confidence: option(FRACTION, { argument: '<fraction>', help: 'of the bound', default: LIMIT_DEFAULTS.confidence }),
  by: option(kind.name(), {
    argument: '<field>',
    help: "entries that share this field are one seller's, and share one limit",
  }),
  images: IMAGES,
  ...READ_OPTIONS,
  queryColumns: QUERY_READ_OPTIONS.queryColumns,
  ...SYSTEM_OPTIONS,
};

export const OPEN_OPTIONS = {
  index: option(INDEX, {
    argument: '<place>',
    help: 'the index as it is now. With no --corpus, its entries are checked',
  }),
  by: option(kind.name(), {
    argument: '<field>',
    help: "the field that names an entry's seller (default: the guard's)",
  }),
  ...without(SYSTEM_OPTIONS, 'questionWeight', 'preprocess', 'fusion', 'textWeight'),
};

export const CHECK_OPTIONS = {
  guard: option(kind.path(), { argument: '<dir>', help: 'folder of the guard', required: true }),
  corpus: option(kind.path(), { argument: '<file>', help: 'new or changed entries, before they go in' }),
  ...OPEN_OPTIONS,
  images: IMAGES,
  ...READ_OPTIONS,
};

export function checkLimitOptions({ holdRate, maxCapture }: Partial<Parsed<typeof LIMIT_OPTIONS>>): void {
  if (holdRate !== undefined && maxCapture !== undefined)
    throw new InputError('--hold-rate and --max-capture each set the limit. Give one.');
}
