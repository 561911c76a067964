/** The options of reading a corpus or queries. Each counts through the records and images that it loads. */
import { kind, option, type Parsed } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { checkHost } from '../remote/addresses.js';
import { type ColumnMap, type Columns, checkColumns } from './columns.js';
import { FETCH_DEFAULTS } from './image-cache.js';

const columnsKind = (name: 'columns' | 'queryColumns') =>
  ({ ...kind.checked((given: Columns) => checkColumns(name, given)), local: true }) as const;

export const READ_OPTIONS = {
  columns: option(columnsKind('columns'), {
    argument: '<field=column,...>',
    help: 'the columns to read, as in id=Handle,text=Title+Description,image=Photo',
    pin: 'content',
  }),
  fetchImages: option(kind.boolean(), { help: 'download the images that records give as URLs', pin: 'content' }),
  privateHosts: option(kind.list({ ...kind.checked(checkHost), local: true }), {
    argument: '<host,...>',
    help: 'hosts on this machine or an intranet that images may be fetched from, as in localhost:8000',
    pin: 'content',
  }),
  fetchTimeout: option(kind.positive('seconds'), {
    argument: '<seconds>',
    help: 'the longest wait for one image',
    default: FETCH_DEFAULTS.fetchTimeout,
    pin: 'content',
  }),
  fetchMaxBytes: option(kind.whole(1), {
    argument: '<n>',
    help: 'the largest image to fetch',
    default: FETCH_DEFAULTS.fetchMaxBytes,
    pin: 'content',
  }),
  fetchConcurrency: option(kind.whole(1), {
    argument: '<n>',
    help: 'images to fetch at once',
    default: FETCH_DEFAULTS.fetchConcurrency,
    pin: 'none',
  }),
  skipMissing: option(kind.boolean(), {
    help: 'leave out the images that cannot be fetched, and the queries whose images are not found',
    pin: 'content',
  }),
};

/** For a command that reads queries too. */
export const QUERY_READ_OPTIONS = {
  queryColumns: option(columnsKind('queryColumns'), {
    argument: '<field=column,...>',
    help: 'the same as --columns, for the queries alone',
    pin: 'content',
  }),
  qrels: option(kind.path(), {
    argument: '<file>',
    help: "the right entries, as BEIR's or TREC's qrels (default: qrels/test.tsv beside queries.jsonl)",
    pin: 'content',
  }),
};

type Optional<T> = { readonly [Name in keyof T]?: T[Name] | undefined };

export interface ReadOptions extends Optional<Parsed<typeof READ_OPTIONS & typeof QUERY_READ_OPTIONS>>, TaskOptions {
  /** A folder that image paths start from, tried before the file's own. */
  readonly images?: string | undefined;
  /** Given where two files share the mappings. The caller then checks that each was used. */
  readonly columnMap?: ColumnMap | undefined;
}
