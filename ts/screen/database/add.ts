/** `patches add`. */
import { ifGiven } from '../../base/options.js';
import { Scope } from '../../base/scope.js';
import { Checkpoints } from '../../store/checkpoints.js';
import type { KnownPatch } from '../detector.js';
import type { Method, MethodName } from '../method.js';
import { BUILT_IN, checkWritable, copyFiles, readBuiltIn } from './built-in.js';
import { findDatabase, methodsOf, rewrite } from './format.js';
import { grow } from './grow.js';
import { type PatchDatabaseSummary, summaryOf } from './list.js';
import { checkEncoder, loadEncoder, openMethod } from './methods.js';
import { type PatchOptions, readNewPatches, unheld } from './patch-files.js';

export interface AddPatchesOptions extends PatchOptions {
  /** Image files, or folders of them. */
  readonly patches: string | readonly string[];
  /** A patch database's folder. A new or empty one starts as a copy of the built-in database. */
  readonly db: string;
  /** Where the database's encoder is now. Default: where it was. */
  readonly encoder?: string | undefined;
}

export interface AddedPatches extends PatchDatabaseSummary {
  readonly added: readonly KnownPatch[];
  /** The files whose patch the database held already. */
  readonly skipped: readonly string[];
}

/** As `addPatches`, with `builtIn` in place of the package's database. */
export async function addBeside(builtIn: string, options: AddPatchesOptions): Promise<AddedPatches> {
  const folder = await checkWritable(ifGiven('db', options.db), builtIn);
  const model = ifGiven('encoder', options.encoder);
  const given = await readNewPatches(options.patches, options);
  let fresh = given;

  const grown = await rewrite(folder, async () => {
    const found = await findDatabase(folder);
    const base = found ?? (await readBuiltIn(builtIn));
    if (!found) options.onNotice?.(`${folder} starts as a copy of the built-in database.`);
    fresh = unheld(given, base.manifest.patches, options);
    if (fresh.length === 0) return found?.manifest ?? copyFiles(base, folder);

    using encoder = await loadEncoder(base, model, options);
    await checkEncoder(base, encoder);
    const database = found ?? { folder, manifest: await copyFiles(base, folder) };
    using scope = new Scope();
    const methods = new Map<MethodName, Method>();
    for (const name of methodsOf(base.manifest))
      methods.set(name, scope.own(await openMethod(database, name, encoder)));
    return await grow(database, fresh, methods, new Checkpoints(options));
  });

  const summary = summaryOf(grown);
  const stored = new Set(fresh.map(({ png }) => png));
  return {
    ...summary,
    added: summary.patches.slice(summary.patches.length - fresh.length),
    skipped: given.filter(({ png }) => !stored.has(png)).map(({ source }) => source),
  };
}

/** Grows a patch database. What it holds already, its thresholds too, stays as it is. */
export function addPatches(options: AddPatchesOptions): Promise<AddedPatches> {
  return addBeside(BUILT_IN, options);
}
