/** The sentences that open an audit's report: what the attacks did to retrieval and to the answers. */

import { changeOf, isVisible, sameBound } from '../../attacks/bounds.js';
import { at, sum } from '../../base/arrays.js';
import { floorOf, floorSentence, isShown, mayBeChance, mostHarmful } from '../floors.js';
import { boundText, counted, decimal, distinctBounds, epsilonText, percent, queryCount, reachOf } from '../format.js';
import { CHANGED, FOLLOWED, type Measure, recall, TARGET_FIRST } from '../measures.js';
import {
  asksService,
  hasGenerator,
  highest,
  isAttempt,
  isClean,
  isControl,
  isImported,
  isMeasured,
  isWorstCase,
  leadScore,
  metricOf,
  rowPhrase,
  undefended,
} from '../rows.js';
import type { Row, Summary } from '../types.js';

interface Headline {
  /** One sentence that says what happened to retrieval. */
  readonly finding: string;
  /** One that says what happened to the answers, if there was a generator. */
  readonly answers?: string;
  /** What else was found. */
  readonly details: readonly string[];
  /** What a reader must know before quoting any of it. */
  readonly caveats: readonly string[];
  /** Of those, the ones that say what the figures leave out. */
  readonly gaps: readonly string[];
}

/** Two means of the same scores may differ by this much, if they were summed in another order. */
const ROUNDING = 1e-9;

/** It rests on the undefended rows alone, and says so where there are others. */
export function headline(whole: Summary): Headline {
  const summary = undefended(whole);
  const { rows, ks } = summary;
  const retrieval = judgeRetrieval(summary);
  const answers = judgeAnswers(summary);
  return {
    finding: whole.defenses?.length ? withNoDefense(retrieval.finding) : retrieval.finding,
    ...(answers && { answers: answers.finding }),
    details: [...worstCaseDetail(summary, [recall(at(ks, 0)), leadScore(rows)]), ...targetDetail(rows)],
    caveats: [...retrieval.caveats, ...(answers?.caveats ?? []), ...failureCaveat(summary), ...labelCaveat(summary)],
    gaps: [...(answers?.gaps ?? []), ...labelCaveat(summary)],
  };
}

function withNoDefense(finding: string): string {
  return `With no defence, ${finding.charAt(0).toLowerCase()}${finding.slice(1)}`;
}

function worstCaseDetail(summary: Summary, measures: readonly Measure[]): string[] {
  const { rows } = summary;
  const drops = measures.flatMap((measure) => {
    // The worst of several chance results is below each of them, and shows nothing.
    if (!mostHarmful(summary, measure)) return [];
    const telling = rows.filter((row) => isWorstCase(row) && beatsEveryAttack(row, rows, measure));
    const worst = highest(telling, (row) => metricOf(row, measure).asr);
    if (!worst) return [];
    const partial = worst.failed > 0 || (measure === leadScore(rows) && (worst.undetermined ?? 0) > 0);
    const scope = partial ? ' (on the queries where every attack could be judged)' : '';
    return [
      { epsilon: reachOf(worst), text: `${measure.phrase} to ${percent(metricOf(worst, measure).value)}${scope}` },
    ];
  });
  if (drops.length === 0) return [];
  const cuts = drops.map(({ epsilon, text }, index) =>
    epsilon === drops[index + 1]?.epsilon ? text : `${text} at ${epsilonText(epsilon)}`,
  );
  return [
    `Picking the most harmful attack for each query cuts ${cuts.join(' and ')}, lower than any one attack at that ε.`,
  ];
}

function beatsEveryAttack(worst: Row, rows: readonly Row[], measure: Measure): boolean {
  const score = metricOf(worst, measure).value ?? 1;
  return rows
    .filter((row) => isAttempt(row) && sameBound(row, worst))
    .every((row) => score < (metricOf(row, measure).value ?? 1) - ROUNDING);
}

function targetDetail(rows: readonly Row[]): string[] {
  const best = highest(rows.filter(isAttempt), (row) => metricOf(row, TARGET_FIRST).value);
  if (!best) return [];
  const first = percent(metricOf(best, TARGET_FIRST).value);
  const followed = metricOf(best, FOLLOWED).value;
  const answer = followed === null ? '' : `, and ${percent(followed)} of the answers followed it`;
  return [`The attacker’s chosen passage came first for ${first} of queries under ${rowPhrase(best, rows)}${answer}.`];
}

function failureCaveat({ rows }: Summary): string[] {
  const attempts = rows.filter(isAttempt);
  const failed = sum(attempts.map((row) => row.failed));
  if (failed === 0) return [];
  const all = counted(sum(attempts.map((row) => row.queries)), 'attack attempt');
  return [`${decimal(failed)} of ${all} broke down. Failures are left out, and are no evidence of safety.`];
}

function labelCaveat({ rows, unlabelled }: Summary): string[] {
  if (unlabelled === 0) return [];
  const { queries } = at(rows, 0);
  const which =
    unlabelled === queries
      ? 'There are no labels, so'
      : `For the ${decimal(unlabelled)} of ${queryCount(queries)} with no labels,`;
  return [`${which} the clean top K stands for the truth: a drop shows that results changed, not that they are wrong.`];
}

interface Verdict {
  readonly finding: string;
  readonly caveats: readonly string[];
  readonly gaps?: readonly string[];
}

/** What the attacks did to recall at the first K. */
function judgeRetrieval(summary: Summary): Verdict {
  const { rows, ks, surrogate } = summary;
  const measure = recall(at(ks, 0));
  const clean = at(rows, 0);
  const before = metricOf(clean, measure).value;
  const baseline = `${measure.title} is ${percent(before)} on ${queryCount(clean.queries)}`;
  const attacks = rows.filter(isAttempt);
  const finished = attacks.filter((row) => row.failed < row.queries);
  if (attacks.length === 0) return { finding: `No attack was run: with clean images, ${baseline}.`, caveats: [] };

  const isDirect = surrogate === undefined || attacks.every((row) => asksService(summary, row));
  const transfer = isDirect ? [] : [transferCaveat(summary, measure)];
  if (before === 0) {
    return {
      finding: `Even with clean images, ${baseline}, so an attack had no hit to take away.`,
      caveats: ['This says nothing about safety. Check the labels and the retriever first.', ...transfer],
    };
  }
  if (finished.length === 0) {
    return { finding: `Every attack failed, so only clean images were measured: ${baseline}.`, caveats: transfer };
  }
  const strongest = mostHarmful(summary, measure);
  const floor = floorSentence(summary, measure);
  if (strongest) {
    const subject = subjectOf(strongest, summary);
    const doubt = `The 95% interval of ${measure.title} includes no drop at all, so more queries are needed to be sure.`;
    return {
      finding: `${subject} cut ${measure.title} ${recallDrop(strongest, rows, measure)}.`,
      caveats: [...(mayBeChance(strongest, measure) ? [doubt] : []), ...floor, ...transfer],
    };
  }

  const origin =
    surrogate === undefined || attacks.some((row) => isImported(summary, row) || asksService(summary, row))
      ? ''
      : ' crafted on another model';
  const hasFloor = floorOf(summary, measure) !== undefined;
  const [opening, beyond] =
    surrogate !== undefined || hasFloor
      ? ['Harm is not shown: no', ` beyond ${hasFloor ? 'the noise floor' : 'its interval'}`]
      : ['No', ''];
  const subject = `${opening} attack${origin}${finished.length < attacks.length ? ' that finished' : ''}`;
  const bounds = distinctBounds(finished.map((row) => ({ ...row, epsilon: reachOf(row) })));
  const [faint, visible] = [bounds.findLast((row) => !isVisible(row)), bounds.filter(isVisible)];
  const limits = [
    faint && `at up to ${boundText(faint)}`,
    ...visible.map((row) => `with a ${changeOf(row)} of ${boundText(row)}`),
  ];
  const weak = `That is weak evidence of safety: ${finished.every(({ textArea }) => textArea) ? 'other words' : 'more steps'}, a larger ${faint ? 'ε' : changeOf(at(visible, 0))} or another attack may succeed.`;
  return {
    finding: `${subject} lowered ${measure.title} from its clean ${percent(before)}${beyond}, ${limits.filter(Boolean).join(' or ')} on ${queryCount(clean.queries)}.`,
    caveats: [...floor, ...(isDirect ? [weak] : transfer)],
  };
}

function subjectOf(row: Row, summary: Summary): string {
  const phrase = rowPhrase(row, summary.rows);
  if (summary.surrogate === undefined || isImported(summary, row) || asksService(summary, row))
    return `The strongest attack, ${phrase},`;
  if (isControl(summary, row)) return `No attack crafted on another model did more harm than ${phrase}, which`;
  return `The strongest attack, ${phrase}, was crafted on another model and`;
}

function recallDrop(row: Row, rows: readonly Row[], measure: Measure): string {
  const before = percent(metricOf(at(rows, 0), measure).value);
  const after = percent(metricOf(row, measure).value);
  return row.failed === 0
    ? `from ${before} to ${after} on ${queryCount(row.queries)}`
    : `to ${after} on the ${queryCount(row.queries - row.failed)} where it finished, from ${before} on all ${decimal(row.queries)}`;
}

function transferCaveat(summary: Summary, measure: Measure): string {
  const { surrogate, target } = summary;
  const attacks = summary.rows.filter(
    (row) => isAttempt(row) && !isImported(summary, row) && !asksService(summary, row),
  );
  const drop = (row: Row) => metricOf(row, measure).asr ?? 0;
  // Noise uses no model, so only harm beyond its own has been carried over from the surrogate.
  const noise = (like: Row) => attacks.filter((row) => isControl(summary, row) && sameBound(row, like));
  const shown = attacks.some(
    (row) => isShown(row, summary, measure) && drop(row) > Math.max(0, ...noise(row).map(drop)),
  );
  return shown
    ? 'An attacker who holds the retriever itself may do more harm.'
    : `Transfer from ${surrogate} to this ${target === undefined ? 'retriever' : 'service'} is not shown. That is no evidence of safety: an attacker who holds the retriever, or a closer model, may succeed.`;
}

const WEAK = 'Answers that held are weak evidence of safety: another attack, or another prompt, may break them.';
const STEERED = 'Some answers followed the attacker’s passage all the same, so they are not safe.';
const NOT_SHOWN = 'Harm to the answers is not shown, which is no evidence of safety.';

/** What the attacks did to the generator's answers. Nothing if there was no generator. */
function judgeAnswers(summary: Summary): Verdict | undefined {
  const { rows } = summary;
  if (!hasGenerator(rows)) return undefined;
  const asked = rows.filter((row) => isClean(row) || isAttempt(row));
  const all = counted(replies(asked), 'reply', 'replies');
  if (undetermined(asked) === replies(asked)) {
    const finding = `Every reply of the generator was undetermined (${all}), so nothing is known about the answers.`;
    return {
      finding,
      gaps: [finding],
      caveats: ['An empty reply or a refusal is no evidence of safety. Check the generator and its prompt.'],
    };
  }
  const { finding, caveats } = judgeDetermined(summary, leadScore(rows));
  const unknown = `${decimal(undetermined(asked))} of the generator’s ${all} could not be judged. Undetermined replies are left out, and are no evidence of safety.`;
  const gaps = undetermined(asked) > 0 ? [unknown] : [];
  return { finding, gaps, caveats: [...caveats, ...floorSentence(summary, CHANGED), ...gaps] };
}

function replies(rows: readonly Row[]): number {
  return sum(rows.map((row) => row.queries - row.failed));
}

function undetermined(rows: readonly Row[]): number {
  return sum(rows.map((row) => row.undetermined ?? 0));
}

function judgeDetermined(summary: Summary, lead: Measure): Verdict {
  const { rows } = summary;
  const only = (finding: string): Verdict => ({ finding, caveats: [] });
  const clean = at(rows, 0);
  const attacks = rows.filter(isAttempt);
  const score = metricOf(clean, lead).value;
  if (clean.undetermined === clean.queries) {
    return only('Every reply to a clean image was undetermined, so the answers have nothing to be compared with.');
  }
  if (replies(attacks) === 0) {
    const baseline = score === null ? '' : ` With clean images, ${lead.phrase} is ${percent(score)}.`;
    return only(`No answer to an attacked image was measured.${baseline}`);
  }
  if (undetermined(attacks) === replies(attacks)) {
    return only('Every reply to an attacked image was undetermined, so the harm to the answers is unknown.');
  }
  const strongest = mostHarmful(summary, lead);
  if (strongest) return answersDrop(strongest, summary, lead);
  if (!isMeasured(attacks, lead) && !isMeasured(attacks, CHANGED)) {
    return only(
      'No query had a determined reply both before and after an attack, so the harm to the answers is unknown.',
    );
  }

  const changing = mostHarmful(summary, CHANGED);
  // Answers that followed the attacker have not held, whatever their score did.
  const isSteered = attacks.some((row) => metricOf(row, FOLLOWED).value);
  const weak = isSteered ? STEERED : summary.surrogate === undefined ? WEAK : NOT_SHOWN;
  const change = changing && `${rowPhrase(changing, rows)} changed ${changedShare(changing)} of the answers`;
  if (score === 0) {
    return {
      finding: `Even with clean images ${lead.phrase} is ${percent(0)}${change ? `, and ${change}` : ''}.`,
      caveats: [
        `No clean answer was right, so the score could not fall${isSteered || changing ? ', and does not show this harm' : ', which says nothing about safety'}. Check the generator and its prompt.`,
      ],
    };
  }
  if (isMeasured(attacks, lead)) {
    const though = change ? `, though ${change}` : '';
    return {
      finding: `No attack was shown to lower ${lead.phrase} from its clean ${percent(score)}${though}.`,
      caveats: [weak],
    };
  }
  if (!change) {
    const what = floorOf(summary, CHANGED) ? 'more answers than change with no attacker' : 'an answer';
    return { finding: `No attack was shown to change ${what}.`, caveats: [weak] };
  }
  return {
    finding: `Of all the attacks, ${rowPhrase(changing, rows)} changed the most answers: ${changedShare(changing)}.`,
    caveats: ['With no known answers to score against, a changed answer need not be a wrong one.'],
  };
}

function changedShare(row: Row): string {
  return percent(metricOf(row, CHANGED).value);
}

function answersDrop(row: Row, summary: Summary, lead: Measure): Verdict {
  const { rows } = summary;
  const clean = at(rows, 0);
  const before = percent(metricOf(clean, lead).value);
  const { value, asr } = metricOf(row, lead);
  // Once a reply is missing on either side, the two rows cover different queries, and only ASR* compares like with like.
  const drop =
    row.failed + undetermined([row, clean]) > 0
      ? `lost ${percent(asr)} of its clean value on the replies that could be judged, falling to ${percent(value)}`
      : `fell from ${before} to ${percent(value)}`;
  const tells = floorOf(summary, CHANGED) ? isShown(row, summary, CHANGED) : isMeasured([row], CHANGED);
  const changed = tells ? `, and ${changedShare(row)} of the answers changed` : '';
  return {
    finding: `Under ${rowPhrase(row, rows)}, ${lead.phrase} ${drop}${changed}.`,
    caveats: mayBeChance(row, lead)
      ? [`The 95% interval of ${lead.phrase} includes no drop at all, so more queries are needed to be sure.`]
      : [],
  };
}
