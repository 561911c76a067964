/** Crafts the built-in patches: `node scripts/built-in/craft.js PHOTOS OUT`. Run again, it goes on where it stopped. */
import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

import { Draws } from '../../dist/base/draws.js';
import { listImages } from '../../dist/image/list.js';
import { craftPatch } from '../../dist/index.js';
import { RECIPES } from './recipes.js';

const [images, out] = process.argv.slice(2);
if (!images || !out) throw new Error('Usage: node scripts/built-in/craft.js PHOTOS OUT');
const photos = await listImages(images);

for (const { family, name, options } of RECIPES) {
  const file = join(out, family, `${name}.png`);
  if (existsSync(file)) continue;
  await mkdir(join(out, family), { recursive: true });
  if (options.attack) {
    // These start from noise, so the patch holds none of the photo's pixels.
    const folder = await mkdtemp(join(tmpdir(), 'ragproof-'));
    await craftPatch({ ...options, image: new Draws(name).pick(photos), out: folder });
    const [patch = ''] = await readdir(join(folder, 'patches'));
    await cp(join(folder, 'patches', patch), file);
    await rm(folder, { recursive: true });
  } else {
    const { classifiers, retriever } = await craftPatch({ ...options, images, holdOut: 10, out: file });
    await writeFile(join(out, family, `${name}.json`), JSON.stringify({ options, classifiers, retriever }));
  }
  console.log(name);
}
