/** The audit's log. Every figure and the report are computed from it. docs/formats.md describes each field. */
import { z } from 'zod';
import { sha256 } from '../store/checksum.js';

export const RECORD = z.object({
  id: z.string(),
  attack: z.string(),
  defense: z.string(),
  adaptive: z.boolean(),
  epsilon: z.number(),
  patchSize: z.number().optional(),
  steps: z.number(),
  gradients: z.number(),
  seconds: z.number(),
  image: z.string(),
  distance: z.number(),
  box: z.tuple([z.number(), z.number(), z.number(), z.number()]).readonly().optional(),
  retrieved: z.array(z.string()),
  scores: z.array(z.number()),
  positive: z.array(z.boolean()),
  rank: z.number().nullable(),
  answer: z.string().nullable(),
  undetermined: z.string().optional(),
  generatorImage: z.string().optional(),
  target: z.string().optional(),
  targetRank: z.number().nullable().optional(),
  followed: z.boolean().optional(),
  failure: z.string().optional(),
  smallestEpsilon: z.number().nullable().optional(),
  smallestImage: z.string().optional(),
});

export type AuditRecord = z.infer<typeof RECORD>;

/** One attack at one setting: a row of the results. */
export interface Trial {
  readonly attack: string;
  readonly epsilon: number;
  /** Set for a patch, whose ε is `UNBOUNDED`. */
  readonly patchSize?: number | undefined;
  readonly steps: number;
}

/** The ε that allows any change. */
export const UNBOUNDED = 255;

export const CLEAN: Trial = { attack: 'none', epsilon: 0, steps: 0 };

/** The row that takes, for each query, the most harm that any attack did. It has no records of its own. */
export const WORST_CASE = 'worst-case';

function nameOf({ attack, epsilon, patchSize, steps }: Trial): string {
  const bound = patchSize === undefined ? `e${epsilon}` : `p${patchSize}`;
  return attack === CLEAN.attack ? 'clean' : `${attack}-${bound}${steps > 0 ? `-s${steps}` : ''}`;
}

/** Finds the log's record of a query in a trial. */
export function recordFinder(records: readonly AuditRecord[]): (id: string, trial: Trial) => AuditRecord | undefined {
  const byKey = new Map(records.map((record) => [`${nameOf(record)}/${record.id}`, record]));
  return (id, trial) => byKey.get(`${nameOf(trial)}/${id}`);
}

/** Relative to the run's folder. The digest keeps apart ids that differ only in case, or in what a name cannot hold. */
export function imagePath(id: string, trial: Trial): string {
  return `images/${nameOf(trial)}/${id.replace(/[^\w-]/g, '_').slice(0, 60)}-${sha256(id).slice(0, 10)}.png`;
}

/** The generator's own picture under the two-image threat, which all attacks at one ε share. */
export function generatorImagePath(id: string, epsilon: number): string {
  return imagePath(id, { attack: 'generator', epsilon, steps: 0 });
}
