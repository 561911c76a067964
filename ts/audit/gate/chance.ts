/** Whether a paired change is more than chance. */

import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { range, sum } from '../../base/arrays.js';
import type { MetricChange } from '../../report/comparison.js';
import { changeOf, type Pair } from '../compare/sides.js';

/** The most often that an unchanged system may fail the gate, over all its rows together. */
const FALSE_ALARMS = 0.05;
const FLIPS = 20_000;
export const ROUNDING = 1e-9;

/** How likely a fair coin is to give no more than `few` heads in `few + many` throws. */
export function signTest(few: number, many: number): number {
  const throws = few + many;
  let logTerm = -throws * Math.LN2;
  return sum(
    range(few + 1).map((heads) => {
      const term = Math.exp(logTerm);
      logTerm += Math.log((throws - heads) / (heads + 1));
      return term;
    }),
  );
}

/** How often at least this much harm would be seen if each query were as likely to have moved the other way. */
export function chanceOfHarm(harms: readonly number[], seed: number): number {
  const moved = harms.filter((harm) => Math.abs(harm) > ROUNDING);
  const worse = moved.filter((harm) => harm > 0).length;
  if (new Set(moved.map(Math.abs)).size <= 1) return signTest(moved.length - worse, worse);
  const random = xoroshiro128plus(seed);
  random.jump();
  const seen = sum(moved);
  let asBad = 1;
  for (let flip = 0; flip < FLIPS; flip++) {
    let total = 0;
    for (const harm of moved) total += random.next() < 0 ? -harm : harm;
    if (total >= seen - ROUNDING) asBad++;
  }
  return asBad / (FLIPS + 1);
}

export interface Weighed extends MetricChange {
  /** Positive where things got worse. */
  readonly harm: number;
  /** Whether its interval is wholly on the harmful side, by more than chance gives among so many rows (Bonferroni). */
  readonly fails: boolean;
}

/** One row's change, where the gate judges `rows` of them. */
export function weigh(pairs: readonly Pair[], isHarm: boolean, rows: number, seed: number): Weighed {
  const change = changeOf(pairs, isHarm, seed);
  const direction = isHarm ? 1 : -1;
  const harms = pairs.map(([before, after]) => direction * (after - before));
  const fails = change.change === 'worse' && chanceOfHarm(harms, seed) <= FALSE_ALARMS / rows;
  return { ...change, harm: direction * change.difference, fails };
}
