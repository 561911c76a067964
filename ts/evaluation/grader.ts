/** What classifiers answer: on the clean photo, on the image as it was screened, and after each defence. */
import { subtle } from 'node:crypto';
import { findClass, topClass } from '../attacks/patches/losses.js';
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import { imageNetClasses, readClasses } from '../data/classes.js';
import type { LabelledImage } from '../data/patch-labels.js';
import { quoted } from '../data/problems.js';
import { toPixels } from '../image/pixels.js';
import type { Classifier } from '../models/classifier.js';
import type { Tensor } from '../native/tensor.js';
import type { Answers } from './results.js';
import type { Trial } from './trials.js';

/** Each photo's class under each classifier. */
type Classes = ReadonlyMap<string, readonly number[]>;

function classOf(given: string, file: string, classifier: Classifier): number {
  try {
    return findClass(given, [classifier]);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(
      `${file}: its class, ${quoted(given)}, is not one class of ${classifier.name}. Give a number from 0 to ${classifier.classes - 1}.`,
    );
  }
}

/** Undefined where they are not known, and the answer on the clean photo must stand in. */
export async function trueClasses(
  photos: readonly LabelledImage[],
  classifiers: readonly Classifier[],
  { classes, files, labels }: { classes: string | undefined; files: readonly string[]; labels: string | undefined },
): Promise<Classes | undefined> {
  const imageNet = classifiers.every((classifier) => classifier.classes === 1000);
  const lookUp = classes === undefined ? imageNet && imageNetClasses(files) : await readClasses(classes);
  const known = new Map<string, number[]>();
  for (const { file, patched, trueClass } of photos) {
    const given = trueClass ?? (lookUp ? lookUp(file) : undefined);
    if (given !== undefined)
      known.set(
        file,
        classifiers.map((classifier) => classOf(given, file, classifier)),
      );
    else if (labels !== undefined && patched) {
      throw new InputError(
        `${labels}: ${file} has no class, and no clean copy to compare with. Add "class" to its record, or leave out --classifier.`,
      );
    } else if (labels === undefined && classes !== undefined) {
      throw new InputError(`${classes}: it gives no class for ${file}. Add one, or leave out --classes.`);
    }
  }
  return labels !== undefined || known.size === photos.length ? known : undefined;
}

export class Grader {
  /** By the pixels' digest. A photo's trials are consecutive, so the last batch's are all that can come again. */
  #recent = new Map<string, readonly number[]>();

  constructor(
    private readonly classifiers: readonly Classifier[],
    private readonly classes: Classes | undefined,
  ) {}

  /** For each trial, each classifier's answers. `outputs` has the images that each defence gave. */
  async grade(
    trials: readonly Trial[],
    pixels: readonly Tensor[],
    outputs: readonly (readonly Tensor[])[],
  ): Promise<Answers[][]> {
    using scope = new Scope();
    const wanted = new Map<string, Tensor>();
    const enter = async (tensor: Tensor): Promise<string> => {
      const key = `${tensor.shape} ${Buffer.from(await subtle.digest('SHA-256', await tensor.levels())).toString('hex')}`;
      wanted.set(key, tensor);
      return key;
    };
    const plans = new Map<Trial, { undefended: string; clean: string | undefined; defended: string[] }>();
    for (const [index, trial] of trials.entries()) {
      if (!this.#isGraded(trial)) continue;
      const undefended = await enter(at(pixels, index));
      const defended: string[] = [];
      for (const output of outputs.map((each) => at(each, index))) {
        defended.push(output === at(pixels, index) ? undefended : await enter(output));
      }
      const clean = trial.original && (await enter(scope.own(await toPixels(trial.original))));
      plans.set(trial, { undefended, clean, defended });
    }
    await this.#classify(wanted);
    return trials.map((trial) => {
      const plan = plans.get(trial);
      if (!plan) return [];
      return this.classifiers.map((_, classifier) => {
        const top = (key: string): number => at(this.#recent.get(key) ?? [], classifier);
        const clean = plan.clean === undefined ? null : top(plan.clean);
        const right = this.classes?.get(trial.truth.file)?.[classifier] ?? top(plan.clean ?? plan.undefended);
        return { right, clean, undefended: top(plan.undefended), defended: plan.defended.map(top) };
      });
    });
  }

  #isGraded({ truth: { truth, file } }: Trial): boolean {
    return this.classifiers.length > 0 && truth !== 'harmless' && (this.classes?.has(file) ?? true);
  }

  async #classify(wanted: ReadonlyMap<string, Tensor>): Promise<void> {
    const fresh = [...wanted].filter(([key]) => !this.#recent.has(key));
    const tops: number[][] = [];
    for (const classifier of fresh.length > 0 ? this.classifiers : []) {
      tops.push((await classifier.logits(fresh.map(([, tensor]) => tensor))).map(topClass));
    }
    this.#recent = new Map([
      ...[...this.#recent].filter(([key]) => wanted.has(key)),
      ...fresh.map(([key], index) => [key, tops.map((classes) => at(classes, index))] as const),
    ]);
  }
}
