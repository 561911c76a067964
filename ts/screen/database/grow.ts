/** Algorithm 1's loop, which `build` and `add` share. */
import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import type { Checkpoints } from '../../store/checkpoints.js';
import type { Entry, Method, MethodName } from '../method.js';
import { decodePatch, toSticker } from '../patch.js';
import { NewEntries } from './entries.js';
import { type Placed, pasteExamples, planExamples, readExamples, writeExamples } from './examples.js';
import { type Database, type Manifest, writePart } from './format.js';
import type { NewPatch } from './patch-files.js';

/** Writes the patches' files into the folder, which the caller has claimed, and gives the manifest that lists them. */
export async function grow(
  database: Database,
  added: readonly NewPatch[],
  methods: ReadonlyMap<MethodName, Method>,
  checkpoints: Checkpoints,
): Promise<Manifest> {
  const { folder, manifest } = database;
  const { recipe, photos } = manifest;
  const patches = [...manifest.patches];
  const plans = await readExamples(database);
  const growing = [...methods].map(([name, method]) => ({ name, method, entries: new NewEntries() }));

  /** Where the patch goes, and each method's entries for it. */
  async function describe({ digest, png }: NewPatch): Promise<{ plan: Placed[]; found: Entry[][] }> {
    using scope = new Scope();
    const sticker = await toSticker(await decodePatch(png), scope);
    const plan = planExamples(new Draws(recipe.seed, 'examples', digest), recipe, photos.length, sticker);
    const examples = await pasteExamples(database, sticker, plan, scope);
    const found: Entry[][] = [];
    for (const { method } of growing) found.push(await method.describe(sticker, examples));
    return { plan, found };
  }

  const phase = { name: 'patches', label: 'Embedding patches', unit: 'patches' };
  await checkpoints.each(phase, added, describe, async ({ plan, found }, index) => {
    const { name, family, digest, png } = at(added, index);
    for (const [place, { entries }] of growing.entries()) entries.add(patches.length, at(found, place));
    patches.push({ name, family, digest, examples: plan.length, file: await writePart(folder, 'patches', png) });
    plans.push(plan);
  });

  const stores = { ...manifest.methods };
  for (const { name, entries } of growing) stores[name] = await entries.appendTo(folder, stores[name], checkpoints);
  return { ...manifest, methods: stores, patches, examples: await writeExamples(folder, plans) };
}
