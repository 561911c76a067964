/** Measures the screen, on patches that it pastes or on labelled photos. */

import { resolve } from 'node:path';
import { patchRecipe } from '../attacks/patches/options.js';
import { attentionOf } from '../attacks/patches/patchfool.js';
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import { toPixels } from '../image/pixels.js';
import type { Classifier } from '../models/classifiers/classifier.js';
import { DEFAULT_CLASSIFIER, loadClassifier } from '../models/classifiers/load.js';
import { isServed } from '../models/vlm/cache.js';
import type { Tensor } from '../native/tensor.js';
import type { Evaluation } from '../report/evaluation/types.js';
import { photosSentence } from '../report/evaluation/wording.js';
import type { Detector } from '../screen/detector.js';
import { openDetectors } from '../screen/detectors.js';
import { imagesIn } from '../screen/intake.js';
import { openJudge } from '../screen/judge/judge.js';
import { questioningOf } from '../screen/judge/options.js';
import { batchSize, inBatches, pictureReporter } from '../screen/pace.js';
import { testPatches } from '../screen/test-patches.js';
import type { Defence, Outcome } from './defence.js';
import { checkFilters, filterDefences } from './filters.js';
import { Grader, trueClasses } from './grader.js';
import { type EvaluateOptions, type Protocol, protocolOf } from './options.js';
import { checkOut, writeOut } from './out.js';
import type { PictureRecord } from './records.js';
import { remembering } from './replies.js';
import { resultOf } from './results.js';
import { screenDefences } from './screens.js';
import { Specimens } from './specimens.js';
import { type Split, splitPhotos } from './split.js';
import { setThresholds } from './thresholds.js';
import { craftingPatcher, labelledTrials, pastedTrials, pastingPatcher, type Trial, type Trials } from './trials.js';
import { warningsOf } from './warnings.js';

export type { Evaluation } from '../report/evaluation/types.js';
export type { EvaluateOptions } from './options.js';

const ATTACKED = { pgd: DEFAULT_CLASSIFIER, patchfool: 'vit-b16' };

export async function evaluateScreen(options: EvaluateOptions): Promise<Evaluation> {
  const protocol = protocolOf(options);
  const { labels, judges } = protocol;
  const { out, images, classes } = options;
  const filterNames = await checkFilters(options);
  const files = images === undefined ? [] : await imagesIn(images);
  if (out !== undefined) await checkOut(out);

  using scope = new Scope();
  const detectors = await openDetectors(options, scope, options);
  const detector = at(detectors, 0);
  const split = await splitPhotos(files, protocol, detectors, options);
  const classifiers = await loadClassifiers(protocol, scope, options);
  const known =
    classifiers.length > 0 ? await trueClasses(split.test, classifiers, { classes, files, labels }) : undefined;
  const trials = await trialsOf(split, protocol, detector, classifiers, options);
  const filters = await filterDefences(filterNames, protocol.seed, scope, options);
  using judge = judges[0] && (await openJudge(judges[0], options));
  options.onNotice?.(photosSentence(split.counts));

  // Where the test's images cost what these do, one estimate serves for both.
  const alike = classifiers.length === 0 && !judge && filters.length === 0;
  let estimated = false;
  const onNotice = (estimate: string): void => {
    estimated = true;
    options.onNotice?.(estimate);
  };
  const calibrating = pictureReporter(
    'Calibrating',
    split.calibration.length,
    { ...options, onNotice },
    alike ? trials.count : null,
  );
  const retrievals = await setThresholds(detectors, split.calibration, protocol, calibrating);

  const model = judge && (await remembering(judge.model, out, isServed({ model: options.vlm ?? 'none' })));
  const defences = [...screenDefences(retrievals, judges.map(questioningOf), model), ...filters];
  const grader = new Grader(classifiers, known, defences);
  const specimens = new Specimens();
  const records: PictureRecord[] = [];
  const screening = pictureReporter('Screening', trials.count, options, estimated ? null : 0);
  try {
    for await (const batch of inBatches(trials, Math.max(batchSize(), options.concurrency ?? 0))) {
      for (const [index, record] of (await screenBatch(batch, defences, grader, options.signal)).entries()) {
        records.push(record);
        if (out !== undefined) await specimens.offer(at(batch, index), at(record.outcomes, 0));
      }
      screening(records.length);
    }
  } finally {
    await model?.close();
  }

  const names = classifiers.map(({ name }) => name);
  const results = defences.map((defence, place) => resultOf(defence, place, records, names));
  const evaluation: Evaluation = {
    settings: settingsOf(options, protocol, detector, names),
    photos: split.counts,
    truth: classifiers.length === 0 ? null : known ? 'classes' : 'clean-prediction',
    defences: results,
    warnings: warningsOf(split.counts, results, retrievals),
  };
  if (out !== undefined) await writeOut(out, evaluation, records, specimens.kept);
  return evaluation;
}

async function loadClassifiers(
  { classifiers, attack }: Protocol,
  scope: Scope,
  options: EvaluateOptions,
): Promise<Classifier[]> {
  const loaded: Classifier[] = [];
  for (const name of classifiers.length === 0 && attack ? [ATTACKED[attack]] : classifiers) {
    loaded.push(scope.own(await loadClassifier(name, options)));
  }
  // Throws now, and not after the calibration, if there is no attention to attack.
  if (attack === 'patchfool') attentionOf(at(loaded, 0));
  return loaded;
}

async function trialsOf(
  { test }: Split,
  protocol: Protocol,
  detector: Detector,
  classifiers: readonly Classifier[],
  options: EvaluateOptions,
): Promise<Trials> {
  if (protocol.labels !== undefined) return labelledTrials(test, protocol);
  const patcher = protocol.attack
    ? craftingPatcher(protocol.attack, at(classifiers, 0), protocol, detector, options.signal)
    : pastingPatcher(await testPatches(options.patches, detector, options), protocol, detector);
  return pastedTrials(test, patcher, protocol);
}

async function screenBatch(
  trials: readonly Trial[],
  defences: readonly Defence[],
  grader: Grader,
  signal: AbortSignal | undefined,
): Promise<PictureRecord[]> {
  using scope = new Scope();
  const pixels: Tensor[] = [];
  for (const { picture } of trials) pixels.push(scope.own(await toPixels(picture)));
  const outcomes: Outcome[][] = [];
  for (const defence of defences) outcomes.push(await defence.apply(pixels, signal));
  const answers = await grader.grade(trials, pixels, outcomes);
  return trials.map(({ truth }, index) => ({
    ...truth,
    outcomes: outcomes.map((each) => at(each, index)),
    answers: at(answers, index),
  }));
}

function settingsOf(
  { images = [], patches = [] }: EvaluateOptions,
  protocol: Protocol,
  detector: Detector,
  classifiers: readonly string[],
): Evaluation['settings'] {
  const { labels, sizes, mask, turn, jpeg = null, attack, steps, seed } = protocol;
  const paths = (given: string | readonly string[]): string[] => [given].flat().map((path) => resolve(path));
  const patching: Evaluation['settings'] = attack
    ? { attack, steps: patchRecipe({ attack, steps }).steps }
    : { patches: paths(patches), turn };
  return {
    db: detector.folder,
    encoder: detector.encoder,
    images: paths(images),
    ...(labels === undefined ? { ...patching, sizes, mask } : { labels: resolve(labels) }),
    jpeg,
    classifiers,
    seed,
  };
}
