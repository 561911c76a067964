/** What changes with no attacker, and so what may be called harm. */

import { at } from '../base/arrays.js';
import type { Pair } from './document.js';
import { percent, reachOf } from './format.js';
import { CHANGED, type Measure, recall, TARGET_FIRST } from './measures.js';
import { highest, isAttempt, isMeasured, leadScore, metricOf } from './rows.js';
import type { Row, Summary } from './types.js';

const ROUNDING = 1e-9;

const CAUSES: ReadonlyMap<string, string> = new Map([
  ['reencode', 'saving the clean image as a JPEG'],
  ['repeat', 'sending the clean image again'],
]);

/** ASR*, or a harm's own value, with the low end of its interval. */
function damageOf(row: Row, measure: Measure): { value: number | null; low: number | null } {
  const { value, low, asr, asrLow } = metricOf(row, measure);
  return measure.isHarm ? { value, low } : { value: asr, low: asrLow };
}

export function mayBeChance(row: Row, measure: Measure): boolean {
  const { asrLow } = metricOf(row, measure);
  return asrLow !== null && asrLow <= 0;
}

/** The floor that moved `measure` most, if any did. */
export function floorOf({ floors = [] }: Summary, measure: Measure): Row | undefined {
  return highest(floors, (row) => damageOf(row, measure).value);
}

export function floorLevel(summary: Summary, measure: Measure): number {
  const floor = floorOf(summary, measure);
  return (floor && damageOf(floor, measure).value) ?? 0;
}

/** Whether the whole interval of the row's harm lies above both nothing and the floor. */
export function isShown(row: Row, summary: Summary, measure: Measure): boolean {
  return (damageOf(row, measure).low ?? 0) > floorLevel(summary, measure) + ROUNDING;
}

/**
 * The attack to quote as the most harmful. A drop that may be chance is quoted, with that doubt, only if the attacker
 * held the model and nothing moves without one.
 */
export function mostHarmful(summary: Summary, measure: Measure): Row | undefined {
  const isStrict = summary.surrogate !== undefined || floorOf(summary, measure) !== undefined;
  const quotable = summary.rows.filter((row) => isAttempt(row) && (!isStrict || isShown(row, summary, measure)));
  return highest(quotable, (row) => damageOf(row, measure).value);
}

/** A sentence on the floor of `measure`, if that is above nothing. */
export function floorSentence(summary: Summary, measure: Measure): string[] {
  const floor = floorOf(summary, measure);
  if (!floor) return [];
  const value = percent(metricOf(floor, measure).value);
  const effect = measure.isHarm ? `changed ${value} of the answers` : `took ${measure.phrase} to ${value}`;
  return [`With no attacker, ${CAUSES.get(floor.attack) ?? floor.attack} ${effect}. That is the noise floor.`];
}

/** A table's rows, with the floors that have any of its measures. */
export function withFloors({ rows, floors = [] }: Summary, ...measures: readonly Measure[]): Row[] {
  const shown = floors.filter((floor) => measures.some((measure) => isMeasured([floor], measure)));
  return [...rows, ...shown.map((floor): Row => ({ ...floor, floor: true }))];
}

export function floorKey({ floors = [] }: Summary): Pair[] {
  return floors.map(({ attack }) => [
    attack,
    `No attack, but ${CAUSES.get(attack) ?? 'a control'}. Harm must exceed it.`,
  ]);
}

/** Those in which harm counts, the weightiest first. A changed answer counts only where none is known to be right. */
function measuresOf({ rows, ks }: Summary): Measure[] {
  const score = leadScore(rows);
  return [recall(at(ks, 0)), isMeasured(rows, score) ? score : CHANGED, TARGET_FIRST];
}

/** Each undefended attack with harm beyond its interval and its floor, the faintest first. */
export function shownHarms(summary: Summary): { row: Row; measure: Measure }[] {
  const attempts = summary.rows.filter(isAttempt);
  return measuresOf(summary)
    .flatMap((measure) => attempts.filter((row) => isShown(row, summary, measure)).map((row) => ({ row, measure })))
    .sort((a, b) => reachOf(a.row) - reachOf(b.row));
}
