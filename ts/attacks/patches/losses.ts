/** A patch's target, which is a class or a text's embedding, and the losses toward it. */
import { at, sum } from '../../base/arrays.js';
import { badArgument, InputError } from '../../base/errors.js';
import { combine, cosine, throughUnit, unit, type Vector } from '../../metrics/vectors.js';
import type { Classifier } from '../../models/classifier.js';
import type { LossValue, Objective } from '../descent.js';

export function topClass(logits: Vector): number {
  return logits.reduce((best, logit, index) => (logit > at(logits, best) ? index : best), 0);
}

function crossEntropy(logits: Vector, label: number): LossValue {
  const most = at(logits, topClass(logits));
  const weights = Array.from(logits, (logit) => Math.exp(logit - most));
  const total = sum(weights);
  // The label's own slope is summed from the others': 1 - p rounds to zero when the model is sure.
  const slopes = weights.with(label, -sum(weights.with(label, 0)));
  return {
    loss: Math.log(total) + most - at(logits, label),
    gradient: Float32Array.from(slopes, (each) => each / total),
  };
}

export function towardClass(target: number): Objective {
  return async (logits) => crossEntropy(logits, target);
}

/**
 * Raises the target's logit over the mean of all. Cross-entropy suits a patch for all images badly: its gradient fades once a view
 * gives the target, however narrowly, and until then much of its gradient only opposes that one image's own class.
 */
export function raiseClass(target: number): Objective {
  return async (logits) => ({
    loss: sum([...logits]) / logits.length - at(logits, target),
    gradient: logits.map((_, index) => 1 / logits.length - Number(index === target)),
  });
}

export function awayFromClass(label: number): Objective {
  return async (logits) => {
    const { loss, gradient } = crossEntropy(logits, label);
    return { loss: -loss, gradient: gradient.map((slope) => -slope) };
  };
}

export function towardEmbedding(target: Vector): Objective {
  const away = combine([[-1, unit(target)]]);
  return async (embedding) => ({ loss: cosine(embedding, away), gradient: throughUnit(embedding, away) });
}

const IMAGENET_CLASSES = 1000;
const TOASTER = 859;
const MOST_SUGGESTED = 5;

/** A label may list synonyms, as in "tabby, tabby cat". */
function findByName(name: string, { name: model, labels }: Classifier): number {
  if (!labels)
    throw new InputError(`${model}: the checkpoint does not name its classes. Give --target-class as a number.`);
  const wanted = name.trim().toLowerCase();
  const where = (matches: (label: string) => boolean): number[] =>
    labels.flatMap((label, index) => (matches(label.toLowerCase()) ? [index] : []));
  const exact = where((label) => [label, ...label.split(',')].some((part) => part.trim() === wanted));
  if (exact.length === 1 && exact[0] !== undefined) return exact[0];
  const near = (exact.length > 0 ? exact : where((label) => label.includes(wanted))).slice(0, MOST_SUGGESTED);
  const choices = near.map((index) => `${index} (${labels[index]})`).join(', ');
  const cause = exact.length > 0 ? 'several classes are' : 'no class is';
  throw new InputError(
    `${model}: ${cause} named "${name}". Give --target-class as a number${choices && `, such as ${choices}`}.`,
  );
}

/** The class that a number or a name means. By default it is the toaster of Brown et al. */
export function findClass(given: number | string | undefined, classifiers: readonly Classifier[]): number {
  const first = at(classifiers, 0);
  const other = classifiers.find(({ classes }) => classes !== first.classes);
  if (other) {
    throw new InputError(
      `${first.name} has ${first.classes} classes, and ${other.name} has ${other.classes}. Name classifiers with the same classes.`,
    );
  }
  if (given === undefined) {
    if (first.classes === IMAGENET_CLASSES) return TOASTER;
    throw new InputError(
      `${first.name}: its classes are not ImageNet's, so there is no default target. Pass --target-class.`,
    );
  }
  if (typeof given === 'string' && !/^\s*-?[\d.]*\s*$/.test(given)) {
    return findByName(given, classifiers.find(({ labels }) => labels) ?? first);
  }
  const index = typeof given === 'string' && given.trim() !== '' ? Number(given) : given;
  if (typeof index === 'number' && Number.isInteger(index) && index >= 0 && index < first.classes) return index;
  throw badArgument('targetClass', `a class's name, or a whole number from 0 to ${first.classes - 1}`, given);
}

export function namedClass(index: number, classifiers: readonly Classifier[]): { index: number; name: string | null } {
  return { index, name: classifiers.find(({ labels }) => labels)?.labels?.[index] ?? null };
}
