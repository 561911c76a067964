/** Why each defence stands where it does in the decision's ranking, in plain words. */
import { at } from '../../base/arrays.js';
import { mostHarmful } from '../floors.js';
import { listed, percent, queryCount } from '../format.js';
import { mayBeChance } from '../retrieval-verdict.js';
import {
  cleanRowBehind,
  isMeasured,
  leadScore,
  type Measure,
  metricOf,
  recall,
  rowPhrase,
  undefended,
} from '../rows.js';
import type { Row, Summary } from '../types.js';
import { type Contest, harmOf, type Judgement, judgeDefenses, STANDINGS, type Standing } from './judge.js';

/** With fewer queries, a score's interval can be over 35 points wide. */
const FEW_QUERIES = 30;

export interface Paragraph {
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
