/** The database that ships with the package. */
import { realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { EnvironmentError, InputError } from '../../base/errors.js';
import { packagePath } from '../../base/package.js';
import { writeWhole } from '../../store/write.js';
import { type Database, findDatabase, type Manifest, partsOf, readDatabase, readPart, rewrite } from './format.js';

export const BUILT_IN = packagePath('models', 'patches');

/** The built-in `dense` threshold was set for 0.5% of its own photos. docs/screen-method.md has these counts for others. */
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
