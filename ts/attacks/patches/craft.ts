/** `craftPatch`: from a folder of images to saved patches and what they do. The methods have a file each. */

import { readdir } from 'node:fs/promises';
import { basename, join, relative, resolve, sep } from 'node:path';
import { at, chunks } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { codeOf, fileError, InputError } from '../../base/errors.js';
import { packagePath } from '../../base/package.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { imagesAtOnce, withDevice } from '../../graph/gpu/device.js';
import { decodeImage } from '../../image/decode.js';
import { saveImage } from '../../image/encode.js';
import { toPixels, toRawImage } from '../../image/pixels.js';
import type { Classifier } from '../../models/classifier.js';
import { DEFAULT_CLASSIFIER, loadClassifier } from '../../models/classifier.js';
import { embedTexts } from '../../models/embed.js';
import { DEFAULT_RETRIEVER, Encoder } from '../../models/encoder.js';
import { threadCount } from '../../native/machine.js';
import type { Tensor } from '../../native/tensor.js';
import { encodePatch, type Patch, readPatch } from '../../screen/patch.js';
import { FRAME, framed } from '../../screen/placement.js';
import { writeWhole } from '../../store/write.js';
import { checkImages, checkWritable, listTrainingImages, splitImages, stepReporter } from '../training.js';
import { brownPatch, learnPatch } from './brown.js';
import type { StepListeners } from './canvas.js';
import { findClass, namedClass, towardEmbedding } from './losses.js';
import {
  type ClassifierEffect,
  type Compared,
  effectOf,
  predictions,
  type RetrieverEffect,
  retrieverEffect,
  type Trial,
  trialsOf,
} from './measure.js';
import { type CraftInputs, type CraftOptions, type PatchRecipe, parseCraftOptions, patchRecipe } from './options.js';
import { patchFoolPlan } from './patchfool.js';
import { descendEach, type NamedImage, type PatchedImage, type PerImageTask, pgdPlan } from './pgd.js';

export type { CraftOptions };

export interface CraftResult {
  /** The absolute path of the patch, or of the folder. */
  readonly out: string;
  readonly recipe: PatchRecipe;
  /** `name` is `null` where the checkpoint names no classes. */
  readonly targetClass: { readonly index: number; readonly name: string | null } | null;
  readonly targetText: string | null;
  readonly trainingImages: number;
  /** Held out for `brown`. The other attacks are measured on the very images that they were made for. */
  readonly measuredImages: number;
  /** Empty if nothing was measured. */
  readonly classifiers: readonly ClassifierEffect[];
  readonly retriever: RetrieverEffect | null;
}

const DEFAULT_TRANSFORMER = 'vit-b16';
const DEMO_IMAGES = packagePath('demo', 'photos');
/** Training images are held in memory, at 150 KB each. */
const MOST_IMAGES = 2000;
const WARM_STEPS = 3;

type Job = CraftInputs & TaskOptions;

/** Crafts one adversarial patch for all images, or one for each, and measures it beside noise of the same outline. */
export async function craftPatch(options: CraftOptions): Promise<CraftResult> {
  const inputs = parseCraftOptions(options);
  const recipe = await withDevice(patchRecipe(options), options);
  const { signal, onProgress, onNotice } = options;
  const job = { ...inputs, signal, onProgress, onNotice };
  const classifiers = inputs.classifier ?? [recipe.attack === 'patchfool' ? DEFAULT_TRANSFORMER : DEFAULT_CLASSIFIER];
  return recipe.attack === 'brown' ? craftOne(classifiers, recipe, job) : craftEach(at(classifiers, 0), recipe, job);
}

/** Each image as a classifier sees it. */
async function readFramed(
  files: readonly string[],
  scope: Scope,
  { signal, onProgress }: TaskOptions = {},
): Promise<Tensor[]> {
  const images: Tensor[] = [];
  for (const batch of chunks(files, threadCount())) {
    signal?.throwIfAborted();
    const decoded = await Promise.all(batch.map(async (file) => framed(await decodeImage(file))));
    for (const image of decoded) images.push(scope.own(await toPixels(image)));
    onProgress?.({ label: 'Reading images', done: images.length, total: files.length, unit: 'images' });
  }
  return images;
}

/** What one patch for all images is crafted against. */
interface PatchTarget {
  readonly target: Pick<CraftResult, 'targetClass' | 'targetText'>;
  learn(images: readonly Tensor[], listeners: StepListeners): Promise<Patch>;
  measure(trials: readonly Trial[]): Promise<Partial<Pick<CraftResult, 'classifiers' | 'retriever'>>>;
}

async function ofClassifiers(
  names: readonly string[],
  recipe: PatchRecipe,
  job: Job,
  scope: Scope,
): Promise<PatchTarget> {
  const models: Classifier[] = [];
  for (const name of names) models.push(scope.own(await loadClassifier(name, job)));
  const target = findClass(job.targetClass, models);
  for (const { name } of models.filter(({ attention }) => attention && recipe.window < FRAME)) {
    job.onNotice?.(`${name} is a transformer, so it sees whole photos whatever --window says.`);
  }
  return {
    target: { targetClass: namedClass(target, models), targetText: null },
    learn: (images, listeners) => brownPatch(models, images, target, recipe, listeners),
    async measure(trials) {
      const classifiers: ClassifierEffect[] = [];
      for (const model of models) classifiers.push(effectOf(model, await predictions(model, trials, job), target));
      return { classifiers };
    },
  };
}

async function ofRetriever(text: string, recipe: PatchRecipe, job: Job, scope: Scope): Promise<PatchTarget> {
  const encoder = scope.own(await Encoder.load(job.retriever ?? DEFAULT_RETRIEVER, job));
  const { embeddings } = await embedTexts(encoder, [text], { ...job, precision: 'float32', what: 'texts' });
  encoder.releaseText('float32');
  const target = at(embeddings, 0);
  const loss = {
    stage: await encoder.imageStage(recipe.precision, recipe.device),
    objective: towardEmbedding(target),
    window: FRAME,
  };
  return {
    target: { targetClass: null, targetText: text },
    learn: (images, listeners) => learnPatch([loss], images, recipe, listeners),
    measure: async (trials) => ({ retriever: await retrieverEffect(encoder, target, trials, job) }),
  };
}

/** One patch for all images: saved, and measured on held-out images as it was saved. */
async function craftOne(names: readonly string[], recipe: PatchRecipe, job: Job): Promise<CraftResult> {
  const { images: folder = DEMO_IMAGES, holdOut, out, targetText, signal } = job;
  const draws = new Draws(recipe.seed, 'photos');
  const { training, heldOut } = await splitImages(folder, holdOut, draws, job, (count) => Math.floor(count / 5));
  await checkWritable(out);
  using scope = new Scope();
  const against = await (targetText === undefined
    ? ofClassifiers(names, recipe, job, scope)
    : ofRetriever(targetText, recipe, job, scope));

  const used = training.slice(0, Math.min(MOST_IMAGES, recipe.steps * recipe.batch));
  const images = await readFramed([...used, ...heldOut], scope, job);
  const onStep = stepReporter('Crafting', recipe.steps, WARM_STEPS, job);
  await writeWhole(out, await encodePatch(await against.learn(images.slice(0, used.length), { signal, onStep })));

  const trials = trialsOf(await readPatch(out), images.slice(used.length), recipe);
  return {
    out: resolve(out),
    recipe,
    ...against.target,
    trainingImages: used.length,
    measuredImages: trials.length,
    classifiers: [],
    retriever: null,
    ...(trials.length > 0 && (await against.measure(trials))),
  };
}

/** Patches a batch of images, each on its own, with `recipe.attack`. The results' pixels belong to `scope`. */
export async function patchImages(
  classifier: Classifier,
  images: readonly NamedImage[],
  recipe: PatchRecipe,
  scope: Scope,
  task: PerImageTask = {},
): Promise<PatchedImage[]> {
  const planOf = recipe.attack === 'patchfool' ? patchFoolPlan : pgdPlan;
  const plan = await planOf(
    classifier,
    images.map(({ photo }) => photo),
    recipe,
  );
  return await descendEach(plan, classifier, images, recipe, scope, task);
}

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

/** A labelled folder: each image framed, the same with a patch of its own, and that patch. */
async function craftEach(model: string, recipe: PatchRecipe, job: Job): Promise<CraftResult> {
  const { image, images: folder = DEMO_IMAGES, out, signal } = job;
  const files = image ? [image] : await listTrainingImages(folder);
  const names = outputNames(
    image ? [basename(image)] : files.map((file) => relative(folder, file).replaceAll(sep, '/')),
  );
  const labelsFile = join(out, 'labels.jsonl');
  await checkImages(files, job);
  await checkEmpty(out);
  await checkWritable(labelsFile);
  using classifier = await loadClassifier(model, job);
  const targetClass = job.targetClass === undefined ? undefined : findClass(job.targetClass, [classifier]);

  const atOnce = imagesAtOnce(recipe.device);
  const report = stepReporter('Crafting', recipe.steps * files.length, WARM_STEPS * atOnce, job);
  const onStep = (gradients: number): void => {
    for (let left = gradients; left > 0; left--) report();
  };
  const classes: Compared[] = [];
  const labels: string[] = [];
  for (const batch of chunks(files, atOnce)) {
    using scope = new Scope();
    const images = (await readFramed(batch, scope)).map((photo, item) => ({
      photo,
      name: at(names, classes.length + item),
    }));
    const patched = await patchImages(classifier, images, recipe, scope, { targetClass, signal, onStep });
    const results = images.map((each, item) => ({ ...each, ...at(patched, item) }));
    for (const { name, photo, pixels, patch, boxes } of results) {
      await saveImage(join(out, 'clean', name), await toRawImage(photo));
      await saveImage(join(out, 'patched', name), await toRawImage(pixels));
      await writeWhole(join(out, 'patches', name), await encodePatch(patch));
      const lines = [
        { image: `clean/${name}`, patched: false },
        { image: `patched/${name}`, patched: true, box: boxes.length > 1 ? boxes : boxes[0] },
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
