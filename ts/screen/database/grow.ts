/** Algorithm 1's loop, which `build` and `add` share. */
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import type { Method, MethodName } from '../method.js';
import { decodePatch, toSticker } from '../patch.js';
import { NewEntries } from './entries.js';
import { pasteExamples, planExamples, readExamples, writeExamples } from './examples.js';
import { type Database, type Manifest, writePart } from './format.js';
import type { NewPatch } from './patch-files.js';

/** Writes the patches' files into the folder, which the caller has claimed, and gives the manifest that lists them. */
export async function grow(
  database: Database,
  added: readonly NewPatch[],
  methods: ReadonlyMap<MethodName, Method>,
  task: TaskOptions,
): Promise<Manifest> {
  const { folder, manifest } = database;
  const { recipe, photos } = manifest;
  const patches = [...manifest.patches];
  const plans = await readExamples(database);
  const growing = [...methods].map(([name, method]) => ({ name, method, entries: new NewEntries() }));
  const report = (done: number): void =>
    task.onProgress?.({ label: 'Embedding patches', done, total: added.length, unit: 'patches' });

  report(0);
  for (const [index, { name, family, digest, png }] of added.entries()) {
    task.signal?.throwIfAborted();
    using scope = new Scope();
    const sticker = await toSticker(await decodePatch(png), scope);
    const plan = planExamples(new Draws(recipe.seed, 'examples', digest), recipe, photos.length, sticker);
    const examples = await pasteExamples(database, sticker, plan, scope);
    for (const { method, entries } of growing) entries.add(patches.length, await method.describe(sticker, examples));
    patches.push({ name, family, digest, examples: plan.length, file: await writePart(folder, 'patches', png) });
    plans.push(plan);
    report(index + 1);
  }

  const stores = { ...manifest.methods };
  for (const { name, entries } of growing) stores[name] = await entries.appendTo(folder, stores[name]);
  return { ...manifest, methods: stores, patches, examples: await writeExamples(folder, plans) };
}
