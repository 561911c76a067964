/** What pandas' files say of a frame's index. */
import { z } from 'zod';
import type { FrameIndex } from './layout.js';

/** What an index with no name is called in CSV, once that is read and saved again, and in Parquet. */
const UNNAMED = /^(|Unnamed: 0|__index_level_0__)$/;

/** The position of the column that holds an index with no name, or -1. Only the first column of a CSV can be one. */
export function unnamedIndex(names: readonly string[]): number {
  return names.findIndex((name, position) => UNNAMED.test(name) && (name !== '' || position === 0));
}

const RANGE = z.object({ name: z.string().nullable(), start: z.int(), step: z.int() });
const PARQUET_NOTE = z.object({ index_columns: z.tuple([z.union([z.string(), RANGE])]) });

interface ParquetIndex {
  /** Of a range that has a name. It is stored as its ends alone, and is to be read as one more column. */
  readonly column?: string;
  /** `row` counts from 0. */
  of(values: readonly unknown[], row: number): FrameIndex;
}

/** From the note that pandas leaves in a Parquet file's footer. An index of several levels is read as its columns. */
export function parquetIndex(note: unknown, names: readonly string[]): ParquetIndex | undefined {
  const [index] = PARQUET_NOTE.safeParse(note).data?.index_columns ?? [];
  if (index === undefined) return undefined;
  if (typeof index === 'string') {
    const position = names.indexOf(index);
    return position < 0 ? undefined : { of: (values) => ({ label: values[position], isNamed: !UNNAMED.test(index) }) };
  }
  const { name, start, step } = index;
  const of = (_: unknown, row: number): FrameIndex => ({ label: start + step * row, isNamed: name !== null });
  return name === null || names.includes(name) ? { of } : { column: name, of };
}

const SCHEMA = z.object({ primaryKey: z.tuple([z.string()]), pandas_version: z.string() });

/** The name of the index, from the schema of `orient="table"`. */
export function primaryKey(schema: unknown): string | undefined {
  return SCHEMA.safeParse(schema).data?.primaryKey[0];
}
