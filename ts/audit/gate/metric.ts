/** The metrics that a gate can judge. */

import { attacksWith } from '../../attacks/registry.js';
import { at } from '../../base/arrays.js';
import { badArgument, InputError } from '../../base/errors.js';

export const ANSWER_SCORES = ['vqa', 'em', 'contains'];
const ANSWER_METRICS = [...ANSWER_SCORES, 'changed', 'followed'];
const TARGETED_METRICS = ['target@1', 'followed'];

/** It is a figure of the whole run, in levels, and of no row. */
export const MARGIN = 'margin';

/** With a larger share of undetermined replies, the rest may not stand for them. */
export const MOST_UNDETERMINED = 0.1;

export function defaultMetric(ks: readonly number[]): string {
  return `recall@${at(ks, 0)}`;
}

/** Whether it rises with the harm done, and so is judged by its value and not by an ASR*. */
export function isHarmMetric(name: string): boolean {
  return name === 'changed' || TARGETED_METRICS.includes(name) || name.startsWith('captured@');
}

/** Whether it counts the right passages in the top K. */
export function isRetrievalMetric(name: string): boolean {
  return /^(recall|precision)@/.test(name);
}

/** The K that a metric depends on. The generator reads the first. */
export function kOf(name: string, ks: readonly number[]): number {
  return isRetrievalMetric(name) ? Number(name.split('@')[1]) : at(ks, 0);
}

export function isAnswerMetric(name: string): boolean {
  return ANSWER_METRICS.includes(name);
}

/** What else is known of a run before it starts. Whatever is left out is not checked. */
export interface Planned {
  readonly altersEntry?: boolean | undefined;
  /** Whether any attack is a targeted one. */
  readonly targeted?: boolean | undefined;
  /** Whether any query has known answers. */
  readonly knownAnswers?: boolean | undefined;
}

/** Gives the metric to judge, or refuses one that the run would not have. `hasAnswers`: a generator or a service answers. */
export function checkMetric(name: unknown, ks: readonly number[], hasAnswers: boolean, planned: Planned = {}): string {
  const { altersEntry, targeted, knownAnswers } = planned;
  const atEachK = (kind: string): string[] => ks.map((k) => `${kind}@${k}`);
  if (name === undefined) return altersEntry ? at(atEachK('captured'), 0) : defaultMetric(ks);
  const ofQueries = [...['recall', 'precision'].flatMap(atEachK), ...ANSWER_METRICS, 'target@1', MARGIN];
  const known = [
    ...(altersEntry ? [...ANSWER_SCORES, 'changed'] : ofQueries),
    ...(altersEntry !== false ? new Set([...atEachK('captured'), 'captured@1']) : []),
  ];
  if (typeof name !== 'string') throw badArgument('--metric', `one of ${known.join(', ')}`, name);
  const refusal = (cause: string): InputError => new InputError(`--metric ${name}: ${cause}, or name another metric.`);
  if (!known.includes(name)) {
    const [, kind, k] = /^([a-z]+)@([1-9]\d{0,5})$/.exec(name) ?? [];
    if (kind !== 'target' && known.includes(`${kind}@${ks[0]}`))
      throw refusal(`this run has no K of ${k}. Add it to -k`);
    throw badArgument('--metric', `one of ${known.join(', ')}`, name);
  }
  if (isAnswerMetric(name) && !hasAnswers) throw refusal('nothing answers in this run. Add --generator');
  if (ANSWER_SCORES.includes(name) && knownAnswers === false) throw refusal('no query has "answers". Add them');
  if (TARGETED_METRICS.includes(name) && targeted === false) {
    throw refusal(`only a targeted attack has it. Add ${attacksWith('targeted').join(' or ')} to --attack`);
  }
  return name;
}
