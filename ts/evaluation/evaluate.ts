/** Measures the screen, on patches that it pastes or on labelled photos. */

import { stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { patchRecipe } from '../attacks/patches/options.js';
import { attentionOf } from '../attacks/patches/patchfool.js';
import { checkWritable } from '../attacks/training.js';
import { at, chunks } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { progressReporter } from '../base/progress.js';
import { Scope } from '../base/scope.js';
import { decodeImage } from '../image/decode.js';
import { toPixels } from '../image/pixels.js';
import { falsePositiveThreshold } from '../metrics/detection.js';
import type { Classifier } from '../models/classifier.js';
import { DEFAULT_CLASSIFIER, loadClassifier } from '../models/classifier.js';
import { isServed } from '../models/vlm/cache.js';
import { openVisionLanguageModel } from '../models/vlm/open.js';
import type { Tensor } from '../native/tensor.js';
import { photosSentence, renderEvaluation } from '../report/evaluation/report.js';
import type { Evaluation, Specimen } from '../report/evaluation/types.js';
import { previewOf } from '../report/previews.js';
import { testPatches } from '../screen/database/inputs.js';
import { openDetectors, scoresOf } from '../screen/database/open.js';
import { batchSize, imagesIn, inBatches } from '../screen/intake.js';
import { chooseJudge, type JudgeChoice } from '../screen/judge/judge.js';
import { PROMPTS } from '../screen/judge/prompts.js';
import { remembering } from '../screen/judge/replies.js';
import type { Detector } from '../screen/method.js';
import { framed } from '../screen/placement.js';
import { writeWhole } from '../store/write.js';
import { Grader, trueClasses } from './grader.js';
import { type EvaluateOptions, type Protocol, protocolOf } from './options.js';
import { type ImageRecord, type Outcome, resultOf, STRICT_RATE, warningsOf } from './results.js';
import { applyRow, checkFilters, filterRows, judgeWarnings, type Retrieval, type Row, screenRows } from './rows.js';
import {
  craftingPatcher,
  labelledTrials,
  pastedTrials,
  pastingPatcher,
  type Split,
  splitPhotos,
  type Trial,
  type Trials,
} from './trials.js';

export type { Evaluation } from '../report/evaluation/types.js';
export type { EvaluateOptions } from './options.js';

const ATTACKED = { pgd: DEFAULT_CLASSIFIER, patchfool: 'vit-b16' };

export async function evaluateScreen(options: EvaluateOptions): Promise<Evaluation> {
  const protocol = protocolOf(options);
  const { labels, out, images, classes } = protocol;
  const judges = judgesOf(protocol);
  const filterNames = await checkFilters(protocol);
  const files = images === undefined ? [] : await imagesIn(images);
  if (out !== undefined) await checkOut(out);

  using scope = new Scope();
  const detectors = await openDetectors(protocol, scope);
  const detector = at(detectors, 0);
  const split = await splitPhotos(files, protocol, detectors);
  const classifiers = await loadClassifiers(protocol, scope);
  const known =
    classifiers.length > 0 ? await trueClasses(split.test, classifiers, { classes, files, labels }) : undefined;
  const trials = await trialsOf(split, protocol, detector, classifiers);
  const filters = await filterRows(filterNames, protocol, scope);
  using judge = judges[0] && (await openVisionLanguageModel(judges[0].model, protocol));
  protocol.onNotice?.(photosSentence(split.counts));

  // Where the test's images cost what these do, one estimate serves for both.
  const alike = classifiers.length === 0 && !judge && filters.length === 0;
  let estimated = false;
  const onNotice = (estimate: string): void => {
    estimated = true;
    protocol.onNotice?.(estimate);
  };
  const calibrating = progressReporter(
    { label: 'Calibrating', total: split.calibration.length, unit: 'images', later: alike ? trials.count : null },
    { ...protocol, onNotice },
  );
  const retrievals = await setThresholds(detectors, split.calibration, protocol, calibrating);

  const model = judge && (await remembering(judge, out, isServed({ model: protocol.vlm })));
  const questionings = judges.map(({ questioning }) => questioning);
  const rows = [...screenRows(retrievals, questionings, model, classifiers.length > 0), ...filters];
  const grader = new Grader(classifiers, known);
  const specimens = new Specimens();
  const records: ImageRecord[] = [];
  const screening = progressReporter(
    { label: 'Screening', total: trials.count, unit: 'images', later: estimated ? null : 0 },
    protocol,
  );
  try {
    for await (const batch of inBatches(trials, Math.max(batchSize(), protocol.concurrency))) {
      for (const [index, record] of (await screenBatch(batch, rows, grader, protocol)).entries()) {
        records.push(record);
        if (out !== undefined) await specimens.offer(at(batch, index), at(record.outcomes, 0));
      }
      screening(records.length);
    }
  } finally {
    await model?.close();
  }

  const names = classifiers.map(({ name }) => name);
  const results = rows.map((row, place) => resultOf(row, place, records, names));
  const provisional = retrievals.some(
    ({ detector: { calibration }, threshold }) => calibration?.provisional && calibration.threshold === threshold,
  );
  const evaluation: Evaluation = {
    settings: settingsOf(protocol, detector, names),
    photos: split.counts,
    truth: classifiers.length === 0 ? null : known ? 'classes' : 'clean-prediction',
    defences: results,
    warnings: [...warningsOf(split.counts, results, provisional), ...judgeWarnings(rows, records)],
  };
  if (out !== undefined) await writeOut(out, evaluation, records, specimens.kept);
  return evaluation;
}

/** Every prompt at every number of shots. Among several, a prompt that shows no examples is asked once, with none. */
function judgesOf(protocol: Protocol): JudgeChoice[] {
  const { prompt: prompts = [undefined], shots: counts = [undefined] } = protocol;
  return prompts.flatMap((prompt) => {
    const bare = prompt !== undefined && prompts.length > 1 && PROMPTS[prompt].shots === 0;
    return (bare ? [0] : counts).flatMap((shots) => chooseJudge({ ...protocol, prompt, shots }) ?? []);
  });
}

async function loadClassifiers(protocol: Protocol, scope: Scope): Promise<Classifier[]> {
  const { attack, classifier: names = attack ? [ATTACKED[attack]] : [] } = protocol;
  const loaded: Classifier[] = [];
  for (const name of names) {
    loaded.push(scope.own(await loadClassifier(name, protocol)));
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
): Promise<Trials> {
  if (protocol.labels !== undefined) return labelledTrials(test, protocol);
  const patcher = protocol.attack
    ? craftingPatcher(protocol.attack, at(classifiers, 0), protocol, detector)
    : pastingPatcher(await testPatches(protocol.patches, detector, protocol), protocol, detector);
  return pastedTrials(test, patcher, protocol);
}

async function screenBatch(
  trials: readonly Trial[],
  rows: readonly Row[],
  grader: Grader,
  protocol: Protocol,
): Promise<ImageRecord[]> {
  using scope = new Scope();
  const pixels: Tensor[] = [];
  for (const { image } of trials) pixels.push(scope.own(await toPixels(image)));
  const outcomes: Outcome[][] = [];
  const outputs: Tensor[][] = [];
  for (const row of rows) {
    const applied = await applyRow(row, trials, pixels, protocol, scope);
    outcomes.push(applied.map(({ outcome }) => outcome));
    outputs.push(applied.map((each) => each.pixels));
  }
  const answers = await grader.grade(trials, pixels, outputs);
  return trials.map(({ truth }, index) => ({
    ...truth,
    outcomes: outcomes.map((each) => at(each, index)),
    answers: at(answers, index),
  }));
}

function settingsOf(protocol: Protocol, detector: Detector, classifiers: readonly string[]): Evaluation['settings'] {
  const { images = [], patches = [], labels, sizes, mask, turn, jpeg = null, attack, steps, pieces, seed } = protocol;
  const paths = (given: readonly string[]): string[] => given.map((path) => resolve(path));
  const recipe = patchRecipe({ attack, steps, start: protocol.start });
  const patching: Evaluation['settings'] = attack
    ? { attack, steps: recipe.steps, pieces, start: recipe.start }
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

// Each detector's two thresholds: the one that gives its verdicts, and the one for 1% false positives.

/** The photos are framed if the test's are. They are not saved as JPEG: a threshold is set before the attacker chooses. */
async function setThresholds(
  detectors: readonly Detector[],
  files: readonly string[],
  { labels, threshold: given }: Protocol,
  report: (done: number) => void,
): Promise<Retrieval[]> {
  const scores = detectors.map((): number[] => []);
  for (const batch of chunks(files, batchSize())) {
    using scope = new Scope();
    const images: Tensor[] = [];
    for (const file of batch) {
      const photo = await decodeImage(file);
      images.push(scope.own(await toPixels(labels === undefined ? await framed(photo) : photo)));
    }
    for (const [place, found] of (await scoresOf(detectors, images)).entries()) at(scores, place).push(...found);
    report(at(scores, 0).length);
  }
  return detectors.map((detector, place) => {
    const strict = files.length > 0 ? falsePositiveThreshold(at(scores, place), STRICT_RATE) : null;
    const threshold = given ?? detector.calibration?.threshold ?? strict;
    if (threshold !== null) return { detector, threshold, thresholdAt1Percent: strict };
    throw new InputError(
      `${detector.folder}: it has no threshold for ${detector.method} with ${detector.distance}, and no photos are left to set one. Run "ragproof patches calibrate", or pass --calibration or --threshold.`,
    );
  });
}

const MOST_ALIKE = 4;
const MOST_OF_A_VERDICT = 12;

/** The few images that the report shows: some of each sort, with the right verdict and with a wrong one. */
class Specimens {
  readonly kept: Specimen[] = [];
  readonly #counts = new Map<string, number>();

  async offer(
    { truth: { truth, file, boxes, size, patch, family }, image }: Trial,
    { verdict, score, boxes: found }: Outcome,
  ): Promise<void> {
    if (verdict === null) return;
    const group = `${truth} ${verdict}`;
    // A flagged photo with nothing on it is the most telling of all.
    const alike = truth === 'clean' && verdict === 'attacked' ? MOST_OF_A_VERDICT : MOST_ALIKE;
    const limits: [key: string, most: number][] = [
      [group, MOST_OF_A_VERDICT],
      [`${group} ${family} ${size}`, size === undefined ? alike : 1],
      [`${group} ${file}`, 1],
    ];
    const count = (key: string): number => this.#counts.get(key) ?? 0;
    if (limits.some(([key, most]) => count(key) >= most)) return;
    for (const [key] of limits) this.#counts.set(key, count(key) + 1);
    const what = { clean: 'no patch', patched: patch ?? 'a patch', harmless: 'a harmless sticker' }[truth];
    const caption = `${what}${family ? ` (${family})` : ''}${size ? `, ${size} px` : ''}`;
    const { width, height } = image;
    const preview = await previewOf(image);
    this.kept.push({
      preview,
      width,
      height,
      file,
      patched: truth === 'patched',
      caption,
      truth: boxes,
      found,
      verdict,
      score,
    });
  }
}

// An evaluation's folder.

/** An earlier evaluation is replaced. An audit's files have the same names, and must not be. */
async function checkOut(out: string): Promise<void> {
  if (await stat(join(out, 'manifest.json')).catch(() => undefined)) {
    throw new InputError(`${out}: it holds an audit, an index or a patch database. Name another folder for --out.`);
  }
  await checkWritable(join(out, 'results.json'));
}

async function writeOut(
  out: string,
  evaluation: Evaluation,
  records: readonly ImageRecord[],
  specimens: readonly Specimen[],
): Promise<void> {
  await writeWhole(
    join(out, 'records.jsonl'),
    records.map((record) => `${JSON.stringify(record)}\n`),
  );
  await writeWhole(join(out, 'results.json'), `${JSON.stringify(evaluation, null, 2)}\n`);
  await writeWhole(join(out, 'report.html'), renderEvaluation(evaluation, specimens));
}
