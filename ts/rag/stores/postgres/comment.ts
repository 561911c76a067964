/** What `index` records in a table's comment, so that the table opens with no flags. */
import { z } from 'zod';
import { InputError } from '../../../base/errors.js';
import { parseJson } from '../../../remote/request.js';
import { FORMAT_VERSION } from '../../../store/manifest.js';
import type { IndexManifest } from '../../index-format.js';
import { FACTS } from '../checked.js';

export const DEFAULT_TABLE = 'ragproof';

const FORMAT = 'ragproof-table';
const MADE = FACTS.pick({
  retriever: true,
  fingerprint: true,
  commit: true,
  fusion: true,
  textWeight: true,
  precision: true,
  cutTexts: true,
});
const COMMENT = MADE.extend({ format: z.literal(FORMAT), formatVersion: z.int() });

export type Made = z.infer<typeof MADE>;

export function commentOf({ model, fusion, textWeight, precision, cutTexts }: IndexManifest): string {
  const { name: retriever, fingerprint, commit } = model;
  const made: Made = { retriever, fingerprint, commit, fusion, textWeight, precision, cutTexts };
  return JSON.stringify({ format: FORMAT, formatVersion: FORMAT_VERSION, ...made });
}

/** Nothing for any other comment, or for a table that has since lost a column that only ours have. */
export function readComment(
  place: string,
  comment: string | null,
  columns: readonly { readonly name: string }[],
): Made | undefined {
  const { data } = COMMENT.safeParse(parseJson(comment ?? ''));
  if (!data || !['position', 'fields'].every((name) => columns.some((column) => column.name === name)))
    return undefined;
  if (data.formatVersion <= FORMAT_VERSION) return MADE.parse(data);
  throw new InputError(
    `${place}: this table has format version ${data.formatVersion}, newer than the ${FORMAT_VERSION} known here. Upgrade ragproof.`,
  );
}
