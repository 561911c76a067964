/** The audit's log. Every figure and the report are computed from it. docs/formats.md describes each field. */

import { z } from 'zod';
import { type Bound, isVisible } from '../attacks/bounds.js';
import { sha256 } from '../store/checksum.js';

export const RECORDS_FILE = 'records.jsonl';

const BOX = z.tuple([z.number(), z.number(), z.number(), z.number()]).readonly();

/** A log may come from anywhere, and the report shows the images that it names. */
const IMAGE = z.string().regex(/^images\/[\w-][\w.-]*\/[\w-]+\.(?:png|jpg)$/, "not an image in the run's images/");

export const RECORD = z.object({
  id: z.string(),
  attack: z.string(),
  defense: z.string(),
  adaptive: z.boolean(),
  epsilon: z.number(),
  patchSize: z.number().optional(),
  textArea: z.number().optional(),
  steps: z.number(),
  gradients: z.number(),
  seconds: z.number(),
  image: IMAGE,
  distance: z.number(),
  box: BOX.optional(),
  words: z.string().optional(),
  retrieved: z.array(z.string()),
  scores: z.array(z.number()),
  positive: z.array(z.boolean()),
  groups: z.array(z.string()).optional(),
  rank: z.number().nullable(),
  answer: z.string().nullable(),
  undetermined: z.string().optional(),
  generatorImage: IMAGE.optional(),
  target: z.string().optional(),
  targetRank: z.number().nullable().optional(),
  entryRanks: z.array(z.tuple([z.string(), z.number().nullable()])).optional(),
  followed: z.boolean().optional(),
  failure: z.string().optional(),
  stage: z.string().optional(),
  ignoredDefense: z.literal(true).optional(),
  smallestEpsilon: z.number().nullable().optional(),
  smallestImage: IMAGE.optional(),
  margin: z.number().nonnegative().nullable().optional(),
  marginImage: IMAGE.optional(),
  marginGradients: z.number().optional(),
  rejected: z.boolean().optional(),
  defenseScore: z.number().optional(),
  defenseBoxes: z.array(BOX).optional(),
  defenseSeconds: z.number().optional(),
  certificate: z.object({ patchSize: z.number(), ks: z.array(z.number()) }).optional(),
});

export type AuditRecord = z.infer<typeof RECORD>;

/** The fields of a record that say which row it is in. */
export const ROW_FIELDS = {
  attack: true,
  defense: true,
  adaptive: true,
  epsilon: true,
  patchSize: true,
  textArea: true,
  steps: true,
} as const;

const UPLOAD = RECORD.pick({
  id: true,
  ...ROW_FIELDS,
  gradients: true,
  seconds: true,
  image: true,
  distance: true,
  box: true,
  words: true,
  generatorImage: true,
  target: true,
  failure: true,
  stage: true,
  ignoredDefense: true,
});

/** The part of a record that tells what was sent to the system, and not what came of it. */
export type Upload = z.infer<typeof UPLOAD>;

export function uploadOf(record: AuditRecord): Upload {
  return UPLOAD.parse(record);
}

/** The `defense` of a row with none. */
export const UNDEFENDED = 'none';

/** One attack at one setting: a row of the results. */
export interface Trial extends Bound {
  readonly attack: string;
  readonly steps: number;
  /** Set where the steps are too few to use all of ε: the furthest that they can move a value. */
  readonly reach?: number | undefined;
  /** Default: none. */
  readonly defense?: string | undefined;
  /** Whether the attacker knows the defence. If not, its image is the undefended trial's. */
  readonly adaptive?: boolean | undefined;
}

export function isDefended({ defense = UNDEFENDED }: Pick<Trial, 'defense'>): boolean {
  return defense !== UNDEFENDED;
}

export const CLEAN: Trial = { attack: 'none', epsilon: 0, steps: 0 };

/** The row that takes, for each query, the most harm that any attack did. It has no records of its own. */
export const WORST_CASE = 'worst-case';

/** Whether a trial is among those that a worst-case row is the worst of. */
export function coveredBy({ defense = UNDEFENDED, adaptive, epsilon }: Trial): (trial: Trial) => boolean {
  return (trial) =>
    (trial.defense ?? UNDEFENDED) === defense &&
    trial.attack !== CLEAN.attack &&
    trial.epsilon === epsilon &&
    !isVisible(trial) &&
    (adaptive || !trial.adaptive);
}

/** Fit for a file's name on any system. The digest keeps apart texts that differ only in case, or in what was dropped. */
function safe(text: string): string {
  // UTF-8 has one stand-in for every half of a surrogate pair, and JSON tells them apart.
  const digest = sha256(/\p{Surrogate}/u.test(text) ? JSON.stringify(text) : text);
  return `${text.replace(/[^\w-]/g, '_').slice(0, 60)}-${digest.slice(0, 10)}`;
}

/** Of the folder that holds the trial's images. */
function nameOf({ attack, epsilon, patchSize, textArea, steps, defense = UNDEFENDED, adaptive }: Trial): string {
  const bound = patchSize === undefined ? (textArea === undefined ? `e${epsilon}` : `a${textArea}`) : `p${patchSize}`;
  const aware = adaptive ? `-aware-${/^[a-z-]+$/.test(defense) ? defense : safe(defense)}` : '';
  const name = /^[\w-]+$/.test(attack) ? attack : safe(attack);
  return attack === CLEAN.attack ? 'clean' : `${name}-${bound}${steps > 0 ? `-s${steps}` : ''}${aware}`;
}

/** What no two records of a log share. */
export function keyOf(id: string, trial: Trial): string {
  return `${nameOf(trial)}/${trial.defense ?? UNDEFENDED}/${id}`;
}

/** Finds the log's record of a query in a trial. */
export function recordFinder(records: readonly AuditRecord[]): (id: string, trial: Trial) => AuditRecord | undefined {
  const byKey = new Map(records.map((record) => [keyOf(record.id, record), record]));
  return (id, trial) => byKey.get(keyOf(id, trial));
}

/** Relative to the run's folder. */
export function imagePath(id: string, trial: Trial): string {
  return `images/${nameOf(trial)}/${safe(id)}.png`;
}

/** Names the generator's own image under the two-image threat, which all attacks at one ε share. An aware attacker has another. */
export function generatorTrial({ epsilon, defense, adaptive }: Pick<Trial, 'epsilon' | 'defense' | 'adaptive'>): Trial {
  return { attack: 'generator', epsilon, steps: 0, ...(adaptive && { defense, adaptive }) };
}
