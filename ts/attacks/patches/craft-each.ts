/** From photos to a labelled folder: each photo framed, the same with a patch of its own, and that patch. */
import { readdir } from 'node:fs/promises';
import { basename, join, relative, resolve, sep } from 'node:path';
import { at, chunks } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { codeOf, fileError, InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import { picturesAtOnce } from '../../graph/gpu/device.js';
import { saveImage } from '../../image/encode.js';
import { toRawImage } from '../../image/pixels.js';
import { loadClassifier } from '../../models/classifiers/load.js';
import { encodePatch } from '../../screen/patch.js';
import { writeWhole } from '../../store/write.js';
import { checkWritable, stepReporter } from '../long-run.js';
import { checkPhotos, listPhotos } from '../universal/photos.js';
import { findClass, namedClass } from './classes.js';
import { type Compared, effectOf, predictions } from './measure.js';
import type { CraftOptions, PatchRecipe } from './options.js';
import { patchPhotos } from './per-image.js';
import { demoPhotos, readFramed } from './photos.js';
import type { CraftResult } from './result.js';

const WARM_BATCH_STEPS = 3;

/** Each file's name as a PNG. Two that differ only in their extension keep it. */
function outputNames(paths: readonly string[]): string[] {
  const stems = paths.map((path) => path.replace(/\.[^./]*$/, ''));
  const counts = new Map<string, number>();
  for (const name of [...stems, ...paths].map((each) => each.toLowerCase()))
    counts.set(name, (counts.get(name) ?? 0) + 1);
  return stems.map((stem, index) => `${counts.get(stem.toLowerCase()) === 1 ? stem : at(paths, index)}.png`);
}

async function checkEmpty(folder: string): Promise<void> {
  const entries = await readdir(folder).catch((error: unknown) => {
    if (codeOf(error) === 'ENOENT') return [];
    throw fileError(error, folder, 'output');
  });
  if (entries.some((name) => !name.startsWith('.'))) {
    throw new InputError(`${folder}: the folder is not empty, and its files could be overwritten. Name a new folder.`);
  }
}

export async function craftEach(model: string, recipe: PatchRecipe, options: CraftOptions): Promise<CraftResult> {
  const { image, images = demoPhotos(), out, signal } = options;
  const files = image ? [image] : await listPhotos(images);
  const names = outputNames(
    image ? [basename(image)] : files.map((file) => relative(images, file).replaceAll(sep, '/')),
  );
  const labelsFile = join(out, 'labels.jsonl');
  await checkPhotos(files, options);
  await checkEmpty(out);
  await checkWritable(labelsFile);
  using classifier = await loadClassifier(model, options);
  const targetClass = options.targetClass === undefined ? undefined : findClass(options.targetClass, [classifier]);

  const atOnce = picturesAtOnce(recipe.device);
  const report = stepReporter('Crafting', recipe.steps * files.length, WARM_BATCH_STEPS * atOnce, options);
  const onStep = (gradients: number): void => {
    for (let left = gradients; left > 0; left--) report();
  };
  const classes: Compared[] = [];
  const labels: string[] = [];
  for (const batch of chunks(files, atOnce)) {
    using scope = new Scope();
    const photos = (await readFramed(batch, scope)).map((photo, item) => ({
      photo,
      name: at(names, classes.length + item),
    }));
    const patched = await patchPhotos(classifier, photos, recipe, scope, { targetClass, signal, onStep });
    const results = photos.map((photo, item) => ({ ...photo, ...at(patched, item) }));
    for (const { name, photo, pixels, patch, box } of results) {
      await saveImage(join(out, 'clean', name), await toRawImage(photo));
      await saveImage(join(out, 'patched', name), await toRawImage(pixels));
      await writeWhole(join(out, 'patches', name), await encodePatch(patch));
      const lines = [
        { image: `clean/${name}`, patched: false },
        { image: `patched/${name}`, patched: true, box },
      ];
      labels.push(...lines.map((line) => `${JSON.stringify(line)}\n`));
    }
    // After each batch, so that a run which is stopped leaves a folder that can be used.
    await writeWhole(labelsFile, labels.join(''));
    const trials = results.map((result) => ({ ...result, draws: new Draws(recipe.seed, 'trial', result.name) }));
    classes.push(...(await predictions(classifier, trials, { signal })));
  }
  return {
    out: resolve(out),
    recipe,
    targetClass: targetClass === undefined ? null : namedClass(targetClass, [classifier]),
    targetText: null,
    trainingImages: files.length,
    measuredImages: files.length,
    classifiers: [effectOf(classifier, classes, targetClass)],
    retriever: null,
  };
}
