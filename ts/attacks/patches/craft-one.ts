/** From a folder of photos to one patch for them all, saved, and measured as it was saved. */
import { resolve } from 'node:path';
import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import type { Classifier } from '../../models/classifiers/classifier.js';
import { loadClassifier } from '../../models/classifiers/load.js';
import { embedTexts } from '../../models/embed.js';
import { DEFAULT_RETRIEVER, Encoder } from '../../models/encoder.js';
import type { Tensor } from '../../native/tensor.js';
import { encodePatch, type Patch, readPatch } from '../../screen/patch.js';
import { FRAME } from '../../screen/placement.js';
import { writeWhole } from '../../store/write.js';
import { checkWritable, stepReporter } from '../long-run.js';
import { splitPhotos } from '../universal/photos.js';
import { brownPatch, learnPatch, type Watch } from './brown.js';
import { findClass, namedClass } from './classes.js';
import { towardEmbedding } from './losses.js';
import { type ClassifierEffect, effectOf, predictions, retrieverEffect, type Trial, trialsOf } from './measure.js';
import type { CraftOptions, PatchRecipe } from './options.js';
import { demoPhotos, readFramed } from './photos.js';
import type { CraftResult } from './result.js';

/** They are held in memory, at 150 KB each. */
const MOST_PHOTOS = 2000;
const WARM_STEPS = 3;

interface Adversary {
  readonly aim: Pick<CraftResult, 'targetClass' | 'targetText'>;
  learn(photos: readonly Tensor[], watch: Watch): Promise<Patch>;
  measure(trials: readonly Trial[]): Promise<Partial<Pick<CraftResult, 'classifiers' | 'retriever'>>>;
}

async function ofClassifiers(
  names: readonly string[],
  recipe: PatchRecipe,
  options: CraftOptions,
  scope: Scope,
): Promise<Adversary> {
  const models: Classifier[] = [];
  for (const name of names) models.push(scope.own(await loadClassifier(name, options)));
  const target = findClass(options.targetClass, models);
  for (const { name } of models.filter(({ attention }) => attention && recipe.window < FRAME)) {
    options.onNotice?.(`${name} is a transformer, so it sees whole photos whatever --window says.`);
  }
  return {
    aim: { targetClass: namedClass(target, models), targetText: null },
    learn: (photos, watch) => brownPatch(models, photos, target, recipe, watch),
    async measure(trials) {
      const classifiers: ClassifierEffect[] = [];
      for (const model of models) classifiers.push(effectOf(model, await predictions(model, trials, options), target));
      return { classifiers };
    },
  };
}

async function ofRetriever(text: string, recipe: PatchRecipe, options: CraftOptions, scope: Scope): Promise<Adversary> {
  const encoder = scope.own(await Encoder.load(options.retriever ?? DEFAULT_RETRIEVER, options));
  const { embeddings } = await embedTexts(encoder, [text], { ...options, precision: 'float32', what: 'texts' });
  encoder.releaseText('float32');
  const target = at(embeddings, 0);
  const mark = {
    stage: await encoder.imageStage(recipe.precision, recipe.device),
    objective: towardEmbedding(target),
    window: FRAME,
  };
  return {
    aim: { targetClass: null, targetText: text },
    learn: (photos, watch) => learnPatch([mark], photos, recipe, watch),
    measure: async (trials) => ({ retriever: await retrieverEffect(encoder, target, trials, options) }),
  };
}

export async function craftOne(
  names: readonly string[],
  recipe: PatchRecipe,
  options: CraftOptions,
): Promise<CraftResult> {
  const { images = demoPhotos(), holdOut, out, targetText, signal } = options;
  const draws = new Draws(recipe.seed, 'photos');
  const { training, heldOut } = await splitPhotos(images, holdOut, draws, options, (count) => Math.floor(count / 5));
  await checkWritable(out);
  using scope = new Scope();
  const adversary = await (targetText === undefined
    ? ofClassifiers(names, recipe, options, scope)
    : ofRetriever(targetText, recipe, options, scope));

  const used = training.slice(0, Math.min(MOST_PHOTOS, recipe.steps * recipe.batch));
  const photos = await readFramed([...used, ...heldOut], scope, options);
  const onStep = stepReporter('Crafting', recipe.steps, WARM_STEPS, options);
  await writeWhole(out, await encodePatch(await adversary.learn(photos.slice(0, used.length), { signal, onStep })));

  const trials = trialsOf(await readPatch(out), photos.slice(used.length), recipe);
  return {
    out: resolve(out),
    recipe,
    ...adversary.aim,
    trainingImages: used.length,
    measuredImages: trials.length,
    classifiers: [],
    retriever: null,
    ...(trials.length > 0 && (await adversary.measure(trials))),
  };
}
