/** The measured defences, by what each wins back from an attacker who knows it, and what it costs. */

import { at } from '../../base/arrays.js';
import { type Cell, type Table, ungrouped } from '../document.js';
import { mayBeChance } from '../floors.js';
import { milliseconds, NO_FIGURE, percent, signedPoints } from '../format.js';
import { type Measure, REJECTED, recall } from '../measures.js';
import { cleanRowBehind, isMeasured, leadScore, metricOf } from '../rows.js';
import type { Row, Summary } from '../types.js';
import { type Contest, harmOf, judgeDefenses, type Standing } from './defenses.js';

export interface Gain {
  readonly against: Contest['kind'];
  /**
   * The recall that the defence wins back from the worst attack, aware ones included, as a fraction of the queries.
   * `null` where no aware attack ran, or none that can be trusted.
   */
  readonly gain: number | null;
  readonly standing: Standing;
  /** Whether an attack still does harm behind it, beyond the interval. */
  readonly stillHarmed: boolean;
}

export interface RankedDefense {
  readonly name: string;
  /** For each kind of attack that did harm with no defence. */
  readonly gains: readonly Gain[];
  /** The recall that clean images lose behind it, as a fraction of the queries. */
  readonly cleanCost: number | null;
  readonly milliseconds: number;
}

const LABELS: Readonly<Record<Standing, string>> = {
  helps: 'helps',
  unproven: 'not shown',
  'no-aware': 'not shown',
  failed: 'not shown',
  'aware-weaker': 'not shown',
  unsure: 'not shown',
  'unaware-only': 'unaware only',
  'no-help': 'no help seen',
};

/** With these, the figure behind the defence is not that of a capable attacker who knows it. */
const UNTRUSTED: readonly Standing[] = ['unproven', 'no-aware', 'failed', 'aware-weaker'];

/** A share of the clean score, as a fraction of the queries. Rounded, so that equal gains tie. */
function ofQueries(share: number, rows: readonly Row[], measure: Measure): number {
  return Math.round(1e9 * share * (metricOf(at(rows, 0), measure).value ?? 0)) / 1e9 + 0;
}

function costOf(name: string, rows: readonly Row[], measure: Measure): number | null {
  const clean = cleanRowBehind(name, rows);
  const lost = clean ? metricOf(clean, measure).asr : null;
  return lost === null ? null : ofQueries(lost, rows, measure);
}

function gainOf(name: string, { kind, worst, judgements }: Contest, rows: readonly Row[], measure: Measure): Gain[] {
  const judgement = judgements.find(({ defense }) => defense === name);
  if (!worst || !judgement) return [];
  const { standing, worse, aware } = judgement;
  const isKnown = worse && !UNTRUSTED.includes(standing) && (aware || standing === 'no-help');
  const gain = isKnown ? ofQueries(harmOf(worst, measure).value - harmOf(worse, measure).value, rows, measure) : null;
  return [{ against: kind, gain, standing, stillHarmed: worse !== undefined && harmOf(worse, measure).low > 0 }];
}

/** Whether the help is shown, and larger than what clean images lose. */
export function isWorthIt({ gain, standing }: Gain, { cleanCost }: RankedDefense): boolean {
  return standing === 'helps' && (gain ?? 0) > (cleanCost ?? 0);
}

export function isWorthAdding(defense: RankedDefense): boolean {
  return defense.gains.some((gain) => isWorthIt(gain, defense));
}

/** Higher is better, and the first that differs decides. */
function meritOf(defense: RankedDefense): number[] {
  const { gains, cleanCost, milliseconds } = defense;
  const worthy = gains.filter((gain) => isWorthIt(gain, defense));
  const figures = (worthy.length > 0 ? worthy : gains).flatMap(({ gain }) => gain ?? []);
  const stopsUnaware = gains.filter(({ standing }) => standing === 'unaware-only').length;
  return [
    Math.sign(worthy.length),
    Math.max(-2, ...figures),
    stopsUnaware,
    -Math.max(0, cleanCost ?? 0),
    -milliseconds,
  ];
}

export function rankDefenses(summary: Summary): RankedDefense[] {
  const { rows, ks, defenses = [] } = summary;
  const measure = recall(at(ks, 0));
  const contests = judgeDefenses(summary, measure);
  return defenses
    .map(({ name, milliseconds }) => ({
      name,
      gains: contests.flatMap((contest) => gainOf(name, contest, rows, measure)),
      cleanCost: costOf(name, rows, measure),
      milliseconds,
    }))
    .sort((a, b) => {
      const other = meritOf(a);
      return (
        meritOf(b)
          .map((merit, place) => merit - at(other, place))
          .find(Boolean) ?? 0
      );
    });
}

export function gainCell({ gain, standing }: Gain): Cell {
  const note = LABELS[standing];
  const tone = standing === 'helps' ? 'good' : note === 'not shown' ? 'doubt' : undefined;
  return { text: gain === null ? NO_FIGURE : signedPoints(gain), note, tone };
}

function costCell(name: string, rows: readonly Row[], measure: Measure, first: boolean): Cell {
  const [clean, cost] = [cleanRowBehind(name, rows), costOf(name, rows, measure)];
  if (!clean || cost === null) return { text: NO_FIGURE };
  const rejected = first ? metricOf(clean, REJECTED).value : null;
  const isSure = cost > 0 && !mayBeChance(clean, measure);
  const notes = [cost > 0 && !isSure && 'may be chance', rejected !== null && `rejects ${percent(rejected)}`];
  return { text: signedPoints(-cost), note: notes.filter(Boolean).join(', '), tone: isSure ? 'harm' : undefined };
}

/** The defences as a table, and the sentence that explains it. */
export interface Ranking extends Pick<Table, 'columns' | 'groups'> {
  readonly key: string;
}

export function rankingOf({ rows, ks }: Summary, ranked: readonly RankedDefense[]): Ranking | undefined {
  if (ranked.length === 0) return undefined;
  const measure = recall(at(ks, 0));
  const costs = [measure, leadScore(rows)].filter((each) => isMeasured(rows, each));
  const kinds = ranked[0]?.gains.map(({ against }) => against) ?? [];
  const gains = `Gain is the ${measure.title} won back from the worst attack, aware ones included. `;
  const titles = [...kinds.map((kind) => `gain, ${kind}`), ...costs.map(({ title }) => `change in clean ${title}`)];
  return {
    columns: ['defence', ...titles, 'time added'].map((title) => ({ title })),
    groups: ungrouped(
      ranked.map((each) => [
        { text: each.name },
        ...each.gains.map(gainCell),
        ...costs.map((cost) => costCell(each.name, rows, cost, cost === measure)),
        { text: milliseconds(each.milliseconds) },
      ]),
    ),
    key: `${kinds.length > 0 ? gains : ''}Changes are in percentage points.`,
  };
}
