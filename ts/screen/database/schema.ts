/** What a patch database's manifest holds. docs/patch-database.md describes it. */
import { z } from 'zod';
import { DISTANCES, METHODS } from '../method.js';

/** Each kind of file has a folder, and an extension. */
export const KINDS = {
  patches: 'png',
  photos: 'jpg',
  examples: 'json',
  digests: 'txt',
  statistics: 'bin',
  vectors: 'f16',
  links: 'i32',
  graphs: 'usearch',
} as const;

export const PART_NAME = new RegExp(
  `^(${Object.entries(KINDS)
    .map(([kind, extension]) => `${kind}/[0-9a-f]{16}\\.${extension}`)
    .join('|')})$`,
);
const PART = z.object({ name: z.string().regex(PART_NAME), sha256: z.string() });
const count = z.int().positive();

const THRESHOLD = z.object({
  threshold: z.number(),
  falsePositiveRate: z.number().nullable(),
  cleanImages: z.int().nonnegative(),
  patches: z.int().nonnegative(),
  provisional: z.boolean().optional(),
  /** Of the photos that set it. */
  digests: PART,
});

/** Drift's, for one retriever. */
export const NOISE_THRESHOLD = z.object({
  /** Its name then. The fingerprint is what identifies it. */
  retriever: z.string(),
  fingerprint: z.string(),
  /** What was done to each image. */
  change: z.string(),
  threshold: z.number().positive(),
  falsePositiveRate: z.number(),
  cleanImages: count,
});

/** The entries that one `build` or `add` made. */
const BATCH = z.object({ entries: count, vectors: PART, links: PART });

const STORE = z.object({
  dimensions: count,
  batches: z.array(BATCH).min(1),
  graph: PART.optional(),
  thresholds: z.partialRecord(z.enum(DISTANCES), THRESHOLD),
});

const RECIPE = z.object({
  photosPerPatch: count,
  placements: count,
  sizes: z.tuple([count, count]),
  grid: count,
  cover: z.number().optional(),
  seed: z.int(),
});

export const MANIFEST = z.object({
  encoder: z.object({
    name: z.string(),
    commit: z.string().optional(),
    fingerprint: z.string(),
    preprocessing: z.unknown(),
  }),
  recipe: RECIPE,
  methods: z.partialRecord(z.enum(METHODS), STORE).refine((held) => Object.keys(held).length > 0, 'there is none'),
  noise: z.array(NOISE_THRESHOLD).optional(),
  statistics: PART.optional(),
  examples: PART.optional(),
  /** Of the photos that were stored, or that the statistics were measured on. */
  digests: PART,
  photos: z.array(PART).min(1),
  patches: z.array(z.object({ name: z.string(), family: z.string(), examples: count, digest: z.string(), file: PART })),
});

export type Part = z.infer<typeof PART>;
export type Threshold = z.infer<typeof THRESHOLD>;
export type NoiseThreshold = z.infer<typeof NOISE_THRESHOLD>;
/** What a database holds for one method. */
export type Store = z.infer<typeof STORE>;
/** How a patch's examples and entries are made. `add` follows it too. */
export type Recipe = z.infer<typeof RECIPE>;
export type Manifest = z.infer<typeof MANIFEST>;
