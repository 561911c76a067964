/** A patch database's folder: its manifest, its files and its thresholds. */

import { readdir, readFile, realpath, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { codeOf, EnvironmentError, fileError, InputError } from '../../base/errors.js';
import { packagePath } from '../../base/package.js';
import type { TaskOptions } from '../../base/task.js';
import { dropCheckpoints, hasCheckpoints } from '../../store/checkpoints.js';
import { sha256Large } from '../../store/checksum.js';
import { claimFolder, isUnfinished, readManifest, writeManifest } from '../../store/manifest.js';
import { writeWhole } from '../../store/write.js';
import { IMAGE_KINDS } from '../image-kind.js';
import { JUDGE_CALIBRATION, type JudgeCalibration, sameJudge } from '../judge/calibration.js';
import { type Calibration, DISTANCES, type Distance, METHODS, type MethodName } from '../method.js';

/** Each kind of file has a folder, and an extension. */
const KINDS = {
  patches: 'png',
  photos: 'jpg',
  examples: 'json',
  digests: 'txt',
  statistics: 'bin',
  vectors: 'f16',
  links: 'i32',
  graphs: 'usearch',
} as const;

const PART_NAME = new RegExp(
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
  /** The kind of most of those images. */
  mostly: z.enum(IMAGE_KINDS).optional(),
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

const MANIFEST = z.object({
  encoder: z.object({
    name: z.string(),
    commit: z.string().optional(),
    fingerprint: z.string(),
    preprocessing: z.unknown(),
  }),
  recipe: RECIPE,
  methods: z.partialRecord(z.enum(METHODS), STORE).refine((held) => Object.keys(held).length > 0, 'there is none'),
  noise: z.array(NOISE_THRESHOLD).optional(),
  judges: z.array(JUDGE_CALIBRATION.extend({ digests: PART })).optional(),
  statistics: PART.optional(),
  /** Whether `dense` takes tight looks. A database whose thresholds were set without them must go on without. */
  tightLooks: z.boolean().optional(),
  examples: PART.optional(),
  /** Of the photos that were stored, or that the statistics were measured on. */
  digests: PART,
  photos: z.array(PART).min(1),
  patches: z.array(z.object({ name: z.string(), family: z.string(), examples: count, digest: z.string(), file: PART })),
});

export type Part = z.infer<typeof PART>;
type Threshold = z.infer<typeof THRESHOLD>;
export type NoiseThreshold = z.infer<typeof NOISE_THRESHOLD>;
/** What a database holds for one method. */
export type Store = z.infer<typeof STORE>;
/** How a patch's examples and entries are made. `add` follows it too. */
export type Recipe = z.infer<typeof RECIPE>;
export type Manifest = z.infer<typeof MANIFEST>;

// Reads and writes a patch database's manifest and files.

/** The files are in the folder. The manifest may not be there yet. */
export interface Database {
  readonly folder: string;
  readonly manifest: Manifest;
}

export function methodsOf({ methods }: Manifest): MethodName[] {
  return METHODS.filter((method) => methods[method]);
}

export function storeOf({ folder, manifest }: Database, method: MethodName): Store {
  const store = manifest.methods[method];
  if (store) return store;
  throw new InputError(
    `${folder}: this database lacks the ${method} method. Use --method ${methodsOf(manifest).join(' or ')}, or build it again with --method ${METHODS}.`,
  );
}

export async function findDatabase(folder: string): Promise<Database | undefined> {
  const manifest = await readManifest(folder, 'database', MANIFEST);
  return manifest && { folder, manifest };
}

function unfinished(folder: string): InputError {
  const command = hasCheckpoints(folder) ? 'the same "ragproof patches build" command' : 'the command that began it';
  return new InputError(
    `${folder}: this patch database is unfinished. Wait for the job that is making it, or run ${command} again to finish it.`,
  );
}

export async function readDatabase(folder: string): Promise<Database> {
  const database = await findDatabase(folder);
  if (database) return database;
  if (isUnfinished(folder, 'database')) throw unfinished(folder);
  throw new InputError(
    `${folder}: no patch database found here. Check the path, or make one with "ragproof patches build".`,
  );
}

/** Names the file for its content, so that the old database stays whole until the manifest is replaced. */
export async function writePart(folder: string, kind: keyof typeof KINDS, bytes: Uint8Array): Promise<Part> {
  const sha256 = await sha256Large(bytes);
  const name = `${kind}/${sha256.slice(0, 16)}.${KINDS[kind]}`;
  // A resumed job finds most of its files there, and may have little room.
  const held = await readFile(join(folder, name)).catch(() => undefined);
  if (!held?.equals(bytes)) await writeWhole(join(folder, name), bytes);
  return { name, sha256 };
}

export function damaged(path: string, fault: string): InputError {
  return new InputError(`${path}: the patch database is damaged (${fault}). Copy or build it again.`);
}

/** The file's bytes, once their checksum has been found right. */
export async function readPart(folder: string, part: Part): Promise<Buffer> {
  const path = join(folder, part.name);
  const bytes = await readFile(path).catch((error: unknown) => {
    throw codeOf(error) === 'ENOENT' ? damaged(path, 'this file is missing') : fileError(error, path, 'database file');
  });
  if ((await sha256Large(bytes)) === part.sha256) return bytes;
  throw damaged(path, 'this file does not match the manifest');
}

/** With no line end, which Git on Windows would rewrite. */
export function writeDigests(folder: string, digests: Iterable<string>): Promise<Part> {
  return writePart(folder, 'digests', Buffer.from([...new Set(digests)].sort().join(' ')));
}

export async function readDigests(folder: string, part: Part): Promise<string[]> {
  return (await readPart(folder, part)).toString().split(' ').filter(Boolean);
}

export function partsOf({ methods, judges = [], statistics, examples, digests, photos, patches }: Manifest): Part[] {
  const stored = Object.values(methods).flatMap(({ batches, graph, thresholds }) => [
    ...batches.flatMap(({ vectors, links }) => [vectors, links]),
    ...Object.values(thresholds).map((threshold) => threshold.digests),
    graph,
  ]);
  const files = [...patches.map(({ file }) => file), ...stored, ...judges.map((judge) => judge.digests)];
  return [statistics, examples, digests, ...photos, ...files].filter((part) => part !== undefined);
}

async function removeUnlistedParts(folder: string, manifest: Manifest): Promise<void> {
  const listed = new Set(partsOf(manifest).map(({ name }) => name));
  for (const kind of Object.keys(KINDS)) {
    for (const file of await readdir(join(folder, kind)).catch(() => [])) {
      const name = `${kind}/${file}`;
      if (PART_NAME.test(name) && !listed.has(name)) await rm(join(folder, name));
    }
  }
}

type Make = () => Promise<Manifest>;

async function replace(
  folder: string,
  make: Make,
  after?: () => Promise<void>,
  waiting?: TaskOptions,
): Promise<Database> {
  const claim = await claimFolder(folder, 'database', waiting);
  try {
    const manifest = MANIFEST.parse(await make());
    await writeManifest(folder, 'database', manifest);
    await removeUnlistedParts(folder, manifest);
    await after?.();
    return { folder, manifest };
  } finally {
    await claim.release();
  }
}

/**
 * Locks the folder while `make` writes files into it, and then replaces its manifest with the one that `make` gives.
 * The checkpoints of an unfinished build stay, and if the folder holds nothing else, that is an error.
 */
export function rewrite(folder: string, make: Make): Promise<Database> {
  return replace(folder, async () => {
    if (hasCheckpoints(folder) && !(await findDatabase(folder))) throw unfinished(folder);
    return make();
  });
}

/** The same for a build, whose checkpoints it ends. A folder in use is an error, unless the caller is `waiting`. */
export function rebuild(folder: string, make: Make, waiting?: TaskOptions): Promise<Database> {
  return replace(folder, make, () => dropCheckpoints(folder), waiting);
}

// A database's thresholds.

export function calibrationOf({ digests: _, ...calibration }: Threshold): Calibration {
  return calibration;
}

/** Writes the digests into the folder, which the caller has claimed, and gives the manifest with the threshold in. */
export async function withCalibration(
  database: Database,
  method: MethodName,
  distance: Distance,
  calibration: Calibration,
  photoDigests: Iterable<string>,
): Promise<Manifest> {
  const { folder, manifest } = database;
  const store = storeOf(database, method);
  const thresholds = {
    ...store.thresholds,
    [distance]: { ...calibration, digests: await writeDigests(folder, photoDigests) },
  };
  return { ...manifest, methods: { ...manifest.methods, [method]: { ...store, thresholds } } };
}

/** Replaces one threshold, and the record of the photos that set it. */
export async function saveCalibration(
  folder: string,
  method: MethodName,
  distance: Distance,
  calibration: Calibration,
  photoDigests: Iterable<string>,
): Promise<void> {
  // Claiming a mistyped path would make a folder there.
  await readDatabase(folder);
  await rewrite(folder, async () =>
    withCalibration(await readDatabase(folder), method, distance, calibration, photoDigests),
  );
}

export function judgesOf({ judges = [] }: Manifest): JudgeCalibration[] {
  return judges.map(({ digests: _, ...calibration }) => calibration);
}

/** Replaces the threshold for that judge, and no other. */
export async function saveJudge(
  folder: string,
  judge: JudgeCalibration,
  photoDigests: Iterable<string>,
): Promise<void> {
  await rewrite(folder, async () => {
    const { manifest } = await readDatabase(folder);
    const others = (manifest.judges ?? []).filter((held) => !sameJudge(held, judge));
    return { ...manifest, judges: [...others, { ...judge, digests: await writeDigests(folder, photoDigests) }] };
  });
}

// The database that ships with the package.

export const BUILT_IN = packagePath('models', 'patches');

/** The built-in `dense` threshold was set for 0.5% of its own photos. docs/results.md has these counts for others. */
const MEASURED = { threshold: 0.5176588090428691, flagged: 7, photos: 612, oneIn: 100 };

/** The false alarms to expect, if this is the threshold that they were measured at. Copies of the database have it too. */
export function measuredAlarms(threshold: number): { oneIn: number; text: string } | undefined {
  const { flagged, photos, oneIn } = MEASURED;
  const text = `Of ${photos} other harmless photos it flagged ${flagged}, so expect about 1 in ${oneIn}.`;
  return threshold === MEASURED.threshold ? { oneIn, text } : undefined;
}

export async function readBuiltIn(builtIn: string): Promise<Database> {
  const database = await findDatabase(builtIn);
  if (database) return database;
  throw new EnvironmentError(`${builtIn}: the built-in patch database is missing. Install ragproof again.`);
}

/** The one in `db`, or else the built-in one. */
export function readChosen(db: string | undefined, builtIn = BUILT_IN): Promise<Database> {
  return db === undefined ? readBuiltIn(builtIn) : readDatabase(db);
}

/** Throws unless `folder` names a database other than the built-in one. */
export async function checkWritable(folder: string | undefined, builtIn = BUILT_IN): Promise<string> {
  const real = (path: string): Promise<string> => realpath(path).catch(() => path);
  if (folder !== undefined && (await real(folder)) !== (await real(builtIn))) return folder;
  throw new InputError(
    'The built-in patch database is never changed. Pass --db with a new folder, which starts as a copy of it.',
  );
}

/** Copies a database's files into a folder that the caller has claimed. */
export async function copyFiles({ folder, manifest }: Database, into: string): Promise<Manifest> {
  for (const part of partsOf(manifest)) await writeWhole(join(into, part.name), await readPart(folder, part));
  return manifest;
}

/** Fills a new or empty folder with the built-in database. One that holds a database is left as it is. */
export async function copyBuiltIn(folder: string, builtIn = BUILT_IN): Promise<void> {
  if (await findDatabase(folder)) return;
  const source = await readBuiltIn(builtIn);
  await rewrite(folder, async () => (await findDatabase(folder))?.manifest ?? copyFiles(source, folder));
}
