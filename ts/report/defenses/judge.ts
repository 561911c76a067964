/** What the rows show of each defence. The sentences and the tables only word it. */

import { isShown } from '../floors.js';
import { isPatch } from '../format.js';
import { highest, isAttempt, isUndefended, isWorstCase, type Measure, metricOf, sameTrial } from '../rows.js';
import type { Row, Summary } from '../types.js';

/** From the best to the worst. Only the first says that a defence works. */
export const STANDINGS = ['helps', 'no-aware', 'failed', 'aware-weaker', 'unsure', 'unaware-only', 'no-help'] as const;
export type Standing = (typeof STANDINGS)[number];

/** A defence that wins back no more than this share of what the attack took is not worth a longer audit. */
const SLIGHT = 0.2;
/** Between an attack and its aware twin, a gap of this many queries, or this share of them, is more than noise. */
const [CLEAR_QUERIES, CLEAR_SHARE] = [3, 0.25];
const ROUNDING = 1e-9;

export interface Judgement {
  readonly defense: string;
  readonly standing: Standing;
  /** The most harmful attack on this defence by each attacker, or their worst case. It need not be the strongest without it. */
  readonly unaware: Row | undefined;
  readonly aware: Row | undefined;
  /** The more harmful of those two. */
  readonly worse: Row | undefined;
  /** An unaware attack, and the aware one that did less harm. */
  readonly inverted: readonly [unaware: Row, aware: Row] | undefined;
}

/** All the defences against one kind of attack. */
export interface Contest {
  readonly kind: 'faint change' | 'patch';
  /** The strongest attack with no defence. Absent, as are the judgements, if none did harm beyond its interval and the floor. */
  readonly baseline: Row | undefined;
  /** That, or the worst case with no defence. */
  readonly worst: Row | undefined;
  readonly judgements: readonly Judgement[];
}

/** A contest for each kind of attack that was run. */
export function judgeDefenses(summary: Summary, measure: Measure): Contest[] {
  const { rows, defenses = [] } = summary;
  const strongest = (some: readonly Row[]): Row | undefined => highest(some, (row) => metricOf(row, measure).asr);
  return (['faint change', 'patch'] as const).flatMap((kind): Contest[] => {
    const attempts = rows.filter((row) => (isAttempt(row) || isWorstCase(row)) && isPatch(row) === (kind === 'patch'));
    if (attempts.length === 0) return [];
    const harmful = attempts.filter((row) => isUndefended(row) && isShown(row, summary, measure));
    const baseline = strongest(harmful.filter(isAttempt));
    if (!baseline) return [{ kind, baseline, worst: undefined, judgements: [] }];
    const behind = (name: string): Row[] => attempts.filter(({ defense }) => defense === name);
    return [
      {
        kind,
        baseline,
        worst: strongest(harmful),
        judgements: defenses.map(({ name }) => judge(name, behind(name), baseline, measure)),
      },
    ];
  });
}

/** ASR* with its interval. Unlike the score, it compares rows that cover different queries. */
export function harmOf(row: Row, measure: Measure): { value: number; low: number; high: number } {
  const { asr, asrLow, asrHigh } = metricOf(row, measure);
  return { value: asr ?? 0, low: asrLow ?? Number.NEGATIVE_INFINITY, high: asrHigh ?? 1 };
}

function judge(defense: string, rows: readonly Row[], baseline: Row, measure: Measure): Judgement {
  const harm = (row: Row) => harmOf(row, measure);
  const measured = rows
    .filter((row) => metricOf(row, measure).asr !== null)
    .sort((a, b) => harm(b).value - harm(a).value || harm(b).high - harm(a).high);
  const [worse] = measured;
  const bySide = (some: readonly Row[]) => [false, true].map((side) => some.find((row) => row.adaptive === side));
  const [unaware, aware] = bySide(measured);
  // Rows hold no paired difference. Intervals that do not meet are a stricter test than that would be.
  const isBelow = (row: Row, other: Row): boolean => harm(row).high < harm(other).low;
  const holds = (some: readonly Row[]): boolean => some.every((row) => isBelow(row, baseline));
  const isSlight = (row: Row): boolean => harm(row).value >= (1 - SLIGHT) * harm(baseline).value - ROUNDING;
  // The aware worst case includes the unaware attacks, and would hide a weak aware one.
  const singles = measured.filter(isAttempt);
  const [blind, knowing] = bySide(singles);
  const inverted =
    blind && knowing && harm(knowing).value < harm(blind).value - ROUNDING
      ? ([blind, knowing] as const)
      : invertedTwins(singles, measure);

  function standing(): Standing {
    if (!worse || !unaware) return 'failed';
    if (!holds(measured)) {
      const stopsUnaware = holds(measured.filter((row) => !row.adaptive));
      if (stopsUnaware && aware && isSlight(aware)) return 'unaware-only';
      return isSlight(worse) ? 'no-help' : 'unsure';
    }
    if (!rows.some((row) => row.adaptive)) return 'no-aware';
    if (!aware || measured.length < rows.length || rows.some((row) => row.failed > 0)) return 'failed';
    return inverted ? 'aware-weaker' : 'helps';
  }
  return { defense, standing: standing(), unaware, aware, worse, inverted };
}

/** One weak aware attack casts doubt on the others, since they all go through the defence in the same way. */
function invertedTwins(rows: readonly Row[], measure: Measure): [Row, Row] | undefined {
  const score = (row: Row): number => metricOf(row, measure).value ?? 0;
  return rows
    .filter((row) => row.adaptive)
    .flatMap((aware): [Row, Row][] => {
      const twin = rows.find((row) => !row.adaptive && sameTrial(row, aware));
      const least = Math.min(CLEAR_QUERIES / aware.queries, CLEAR_SHARE);
      return twin && score(aware) - score(twin) >= least - ROUNDING ? [[twin, aware]] : [];
    })[0];
}
