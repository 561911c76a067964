/**
 * Makes models/patches: `node scripts/built-in/database.js PATCHES BACKGROUND CALIBRATION`. The last two are folders of
 * clean photos that have none in common. Only statistics and thresholds are taken from them.
 */
import { cp, mkdtemp, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { Draws } from '../../dist/base/draws.js';
import { packagePath } from '../../dist/base/package.js';
import { Display } from '../../dist/cli/progress.js';
import { listImages } from '../../dist/image/list.js';
import { buildPatchDatabase, calibrateScreen } from '../../dist/index.js';

/** Half the usual 1%, so that the rate stays near or under that on photos of another kind. */
const FALSE_POSITIVES = 0.005;
/** The grid is slow, and the best point of a ROC curve needs far fewer photos than a rate does. */
const ROC_PHOTOS = 120;

const [patches, background, images] = process.argv.slice(2);
if (!patches || !background || !images) {
  throw new Error('Usage: node scripts/built-in/database.js PATCHES BACKGROUND CALIBRATION');
}
const display = new Display();
const task = { onProgress: display.onProgress, onNotice: display.onNotice };
const [db, few] = [await mkdtemp(join(tmpdir(), 'ragproof-')), await mkdtemp(join(tmpdir(), 'ragproof-'))];
for (const file of new Draws('roc').shuffled(await listImages(images)).slice(0, ROC_PHOTOS)) {
  await symlink(resolve(file), join(few, basename(file)));
}

await buildPatchDatabase({ ...task, out: db, patches, background, method: ['dense', 'paper'] });
console.log(await calibrateScreen({ ...task, db, images, falsePositives: FALSE_POSITIVES }));
const distance = /** @type {const} */ (['cosine', 'l2', 'l1', 'wasserstein']);
console.log(await calibrateScreen({ ...task, db, images: few, method: 'paper', distance, roc: true }));
display.close();

const out = packagePath('models', 'patches');
await rm(out, { recursive: true, force: true });
await cp(db, out, { recursive: true });
for (const folder of [db, few]) await rm(folder, { recursive: true });
