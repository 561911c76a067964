/** What the rows show of each defence, and the sentences that say so. */

import { CHANGES, type Change, changeOf } from '../../attacks/bounds.js';
import { at } from '../../base/arrays.js';
import { isShown, mayBeChance, mostHarmful } from '../floors.js';
import { listed, percent, queryCount } from '../format.js';
import { type Measure, recall } from '../measures.js';
import {
  cleanRowBehind,
  hasMetAuto,
  highest,
  isAttempt,
  isMeasured,
  isUndefended,
  isWorstCase,
  leadScore,
  metricOf,
  rowPhrase,
  sameTrial,
  undefended,
} from '../rows.js';
import type { Row, Summary } from '../types.js';

/** From the best to the worst. Only the first says that a defence works. */
const STANDINGS = [
  'helps',
  'unproven',
  'no-aware',
  'failed',
  'aware-weaker',
  'unsure',
  'unaware-only',
  'no-help',
] as const;
export type Standing = (typeof STANDINGS)[number];

/** A defence that wins back no more than this share of what the attack took is not worth a longer audit. */
const SLIGHT = 0.2;
/** Between an attack and its aware twin, a gap of this many queries, or this share of them, is more than noise. */
const [CLEAR_QUERIES, CLEAR_SHARE] = [3, 0.25];
const ROUNDING = 1e-9;

interface Judgement {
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
  readonly kind: Change;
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
  return CHANGES.flatMap((kind): Contest[] => {
    const attempts = rows.filter((row) => (isAttempt(row) || isWorstCase(row)) && changeOf(row) === kind);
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
        judgements: defenses.map(({ name }) => {
          const isProven = hasMetAuto(summary, name, (row) => changeOf(row) === kind);
          return judge(name, behind(name), baseline, measure, isProven);
        }),
      },
    ];
  });
}

/** ASR* with its interval. Unlike the score, it compares rows that cover different queries. */
export function harmOf(row: Row, measure: Measure): { value: number; low: number; high: number } {
  const { asr, asrLow, asrHigh } = metricOf(row, measure);
  return { value: asr ?? 0, low: asrLow ?? Number.NEGATIVE_INFINITY, high: asrHigh ?? 1 };
}

function judge(defense: string, rows: readonly Row[], baseline: Row, measure: Measure, isProven: boolean): Judgement {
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
    if (inverted) return 'aware-weaker';
    return isProven ? 'helps' : 'unproven';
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

/** With fewer queries, a score's interval can be over 35 points wide. */
const FEW_QUERIES = 30;

interface Paragraph {
  readonly lead: string;
  readonly points: readonly string[];
}

/** A paragraph for each kind of attack. Nothing where no defence was named. */
export function defenseSentences(summary: Summary): Paragraph[] {
  if (!summary.defenses?.length) return [];
  const measure = recall(at(summary.ks, 0));
  const contests = judgeDefenses(summary, measure);
  return [
    ...contests.map((contest) => contestParagraph(contest, summary, measure)),
    ...caveats(contests, summary).map((lead) => ({ lead, points: [] })),
  ];
}

function namesOf(judgements: readonly Judgement[]): string {
  return listed(judgements.map(({ defense }) => defense));
}

function verb(subjects: readonly unknown[], one: string, many: string): string {
  return subjects.length === 1 ? one : many;
}

function scoreOf(row: Row | undefined, measure: Measure): string {
  return percent(row ? metricOf(row, measure).value : null);
}

function contestParagraph(contest: Contest, summary: Summary, measure: Measure): Paragraph {
  const { kind, baseline, judgements } = contest;
  if (!baseline) {
    return {
      lead: `No defence can be judged against a ${kind}: even with no defence, none was shown to lower ${measure.title}.`,
      points: [],
    };
  }
  const bare = undefended(summary);
  const drop = `from ${scoreOf(bare.rows[0], measure)} to ${scoreOf(baseline, measure)}`;
  const isHeadline = baseline === mostHarmful(bare, measure);
  const without = isHeadline
    ? ''
    : ` With no defence, ${rowPhrase(baseline, bare.rows)} cuts ${measure.title} ${drop}.`;
  const points = STANDINGS.flatMap((standing) => {
    const group = judgements.filter((each) => each.standing === standing);
    if (standing === 'helps') return group.map((each) => helpSentence(each, baseline, summary, measure));
    return group.length > 0 ? [groupSentence(standing, group, measure)] : [];
  });
  return {
    lead: `Against a ${kind}, ${outcomeOf(judgements)}.${without}`,
    points: [...points, ...answerSentence(contest, summary)],
  };
}

function outcomeOf(judgements: readonly Judgement[]): string {
  const helping = judgements.filter(({ standing }) => standing === 'helps');
  if (helping.length > 0) return `${namesOf(helping)} ${verb(helping, 'helps', 'help')}`;
  const beaten = judgements.every(({ standing }) => standing === 'unaware-only' || standing === 'no-help');
  const broken = judgements.some(({ standing }) => standing === 'unaware-only');
  return beaten && broken ? 'no defence survives an attacker who knows it' : 'no defence is shown to help';
}

function helpSentence({ defense, worse }: Judgement, baseline: Row, { rows }: Summary, measure: Measure): string {
  const clean = cleanRowBehind(defense, rows);
  const saved = worse ? harmOf(baseline, measure).value - harmOf(worse, measure).value : 0;
  // A detector that turns every upload away stops every attack.
  const dear = clean && harmOf(clean, measure).value >= saved;
  const price = dear ? ` But it costs as much as it saves: clean images score ${scoreOf(clean, measure)}.` : '';
  const extent = worse && !mayBeChance(worse, measure) ? 'helps in part' : 'helps';
  return `${defense} ${extent}: ${measure.title} is ${scoreOf(worse, measure)} at worst, even when the attacker knows it.${price}`;
}

function groupSentence(standing: Exclude<Standing, 'helps'>, group: readonly Judgement[], measure: Measure): string {
  // Defences with the same figures share one bracket.
  const each = (figures: (judgement: Judgement) => string): string =>
    listed(
      [...new Set(group.map(figures))].map(
        (text) => `${namesOf(group.filter((one) => figures(one) === text))} (${text})`,
      ),
    );
  const both = (unaware: Row | undefined, aware: Row | undefined): string =>
    `${scoreOf(unaware, measure)} unaware, ${scoreOf(aware, measure)} aware`;
  const atWorst = each(({ worse }) => `${scoreOf(worse, measure)} at worst`);
  const unshown = `${verb(group, 'is', 'are')} not shown to help`;
  switch (standing) {
    case 'unproven':
      if (group.some(({ worse }) => worse?.textArea))
        return `${atWorst} ${unshown}: only a few layouts were tried, and no stronger attack prints words.`;
      return `${atWorst} ${unshown}: what survived has not met auto with enough --effort.`;
    case 'no-aware':
      return `${each(({ unaware }) => `${scoreOf(unaware, measure)} unaware`)} ${unshown}: no aware attack was run, and the unaware figure alone is no evidence.`;
    case 'failed':
      return `${namesOf(group)} ${unshown}: an attack on ${verb(group, 'it', 'each')} failed or could not be scored, which is no evidence of safety.`;
    case 'aware-weaker':
      return `${each(({ inverted }) => both(inverted?.[0], inverted?.[1]))} ${unshown}: the aware attack did less harm than the unaware one, so the evaluation is at fault.`;
    case 'unsure':
      return `${atWorst} may help, but that is not shown: the intervals with and without ${verb(group, 'it', 'each')} overlap.`;
    case 'unaware-only':
      return `${each(({ unaware, aware }) => both(unaware, aware))} ${verb(group, 'holds', 'hold')} back the unaware attacker only.`;
    case 'no-help':
      return `${atWorst} showed little or no help.`;
  }
}

/** A generator sees the image too, so a defence that saves retrieval may still lose the answers. */
function answerSentence({ kind, judgements }: Contest, summary: Summary): string[] {
  const helping = judgements.filter(({ standing }) => standing === 'helps');
  const lead = leadScore(summary.rows);
  if (helping.length === 0 || !isMeasured(summary.rows, lead)) return [];
  const answers = judgeDefenses(summary, lead).find((contest) => contest.kind === kind)?.judgements ?? [];
  const also = helping.filter(({ defense }) =>
    answers.some((other) => other.defense === defense && other.standing === 'helps'),
  );
  const rest = helping.filter((each) => !also.includes(each));
  return [
    ...(also.length > 0 ? [`${namesOf(also)} ${verb(also, 'helps', 'help')} ${lead.phrase} too.`] : []),
    ...(rest.length > 0 ? [`${namesOf(rest)} ${verb(rest, 'is', 'are')} not shown to help ${lead.phrase}.`] : []),
  ];
}

function caveats(contests: readonly Contest[], { rows, surrogate }: Summary): string[] {
  const { queries } = at(rows, 0);
  const few = `With only ${queryCount(queries)}, the intervals are wide and can hide both help and cost. Audit more.`;
  const limit =
    surrogate === undefined
      ? 'Help is shown only against these attacks. More steps, or an attack made for that defence, may undo it.'
      : 'The attacks were crafted on another model. An attacker who holds the retriever may undo that help.';
  const helps = contests.some(({ judgements }) => judgements.some(({ standing }) => standing === 'helps'));
  return [...(queries < FEW_QUERIES ? [few] : []), ...(helps ? [limit] : [])];
}
