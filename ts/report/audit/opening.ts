/** An audit of queries in plain words: one sentence, and the worst example. */

import { at } from '../../base/arrays.js';
import { type Example, type ExampleSide, span } from '../document.js';
import { isShown, mayBeChance, mostHarmful, shownHarms } from '../floors.js';
import { counted, shortened, wholePercent } from '../format.js';
import { CHANGED, type Measure, recall, TARGET_FIRST } from '../measures.js';
import { changeWords, fewQueries, type Opening } from '../opening.js';
import { highest, isAttempt, isMeasured, leadScore, metricOf, undefended } from '../rows.js';
import type { Outcome, Row, Summary } from '../types.js';
import { replyOf } from './cards.js';
import { isHarmed, type Ranked } from './outcomes.js';

/** Of each list, in the example. */
export const SHOWN_RESULTS = 3;
export const LONGEST_QUESTION = 100;

/** What one attack did. Harm that another did is left to the figures, so that the sentence is of one row. */
function effectsOf(summary: Summary, row: Row): string {
  const { rows, ks, unlabelled } = summary;
  const clean = at(rows, 0);
  const fall = (measure: Measure, what: string): string[] => {
    const [before, after] = [clean, row].map((each) => wholePercent(metricOf(each, measure).value));
    return isQuoted(summary, row, measure) ? [`${what} from ${before} to ${after}`] : [];
  };
  const rise = (measure: Measure, words: (share: string) => string): string[] =>
    isShown(row, summary, measure) ? [words(wholePercent(metricOf(row, measure).value))] : [];
  const found =
    unlabelled === clean.queries
      ? 'kept any of their usual results'
      : row.grades
        ? 'found the right kind of thing'
        : 'found the right result';
  const answers = fall(leadScore(rows), 'the score of the answers');
  const falls = [...fall(recall(at(ks, 0)), `the share that ${found}`), ...answers];
  return [
    ...(falls.length > 0 ? [`cut ${falls.join(', and ')}`] : []),
    ...rise(TARGET_FIRST, (share) => `put the attacker’s choice first for ${share}`),
    ...(answers.length > 0 ? [] : rise(CHANGED, (share) => `changed ${share} of the answers`)),
  ].join(', and ');
}

/** As `mostHarmful` would, were it the only attack. */
function isQuoted(summary: Summary, row: Row, measure: Measure): boolean {
  return mostHarmful({ ...summary, rows: [row] }, measure) !== undefined;
}

/** The harm that the sentence is about: one that the advice acts on, or else a drop that may be chance. */
function leadingHarm(summary: Summary): { row: Row; measure: Measure } | undefined {
  const { rows, ks } = summary;
  const shown = shownHarms(summary).map(({ measure }) => measure.key);
  const falls = [recall(at(ks, 0)), leadScore(rows)];
  const measures =
    shown.length > 0 ? [...falls, TARGET_FIRST, CHANGED].filter(({ key }) => shown.includes(key)) : falls;
  return measures.flatMap((measure) => {
    const row = mostHarmful(
      shown.length > 0 ? { ...summary, rows: rows.filter((each) => isShown(each, summary, measure)) } : summary,
      measure,
    );
    return row ? { row, measure } : [];
  })[0];
}

function withoutHarm({ rows, ks }: Summary, searches: string): string {
  const attempts = rows.filter(isAttempt);
  if (metricOf(at(rows, 0), recall(at(ks, 0))).value === 0)
    return `None of ${searches} found the right result even with no attack, so this audit says nothing about safety.`;
  if (!isMeasured(attempts, recall(at(ks, 0))))
    return `No attack on ${searches} finished, so this audit says nothing about safety.`;
  const within = attempts.some(({ grades }) => grades?.sameGroup) ? ' beyond the right kind of thing' : '';
  return `In ${searches}, no attack that was tried is shown to mislead the system${within}, though a stronger one may.`;
}

export function openingOf(whole: Summary): Opening {
  const summary = undefended(whole);
  const { rows, ks } = summary;
  const clean = at(rows, 0);
  const { row, measure = recall(at(ks, 0)) } = leadingHarm(summary) ?? {};
  const searches = counted(clean.queries, 'test search', 'test searches');
  // A score can fall only on the queries that had it.
  const exposed = Math.round(
    (measure.isHarm ? 1 : (metricOf(clean, measure).value ?? 0)) * (clean.queries - (row?.failed ?? 0)),
  );
  const harmed = row && metricOf(row, measure)[measure.isHarm ? 'value' : 'asr'];
  const few = isMeasured(rows.filter(isAttempt), measure) ? fewQueries(harmed ?? 0, exposed) : [];
  const swapped = (row ?? highest(rows.filter(isAttempt), ({ grades }) => grades?.sameGroup ?? null))?.grades;
  const remarks = [
    ...(swapped?.sameGroup
      ? [
          `${counted(swapped.sameGroup, 'search', 'searches')} found another entry of the right group in place of the very one, which is a lesser harm.`,
        ]
      : []),
    ...(row && mayBeChance(row, measure) ? ['That drop may be chance.'] : []),
    ...few,
  ];
  if (!row) return { sentence: withoutHarm(summary, searches), remarks };
  const setting = `${searches}${whole.defenses?.length ? ' with no defence' : ''}`;
  return { sentence: `In ${setting}, ${changeWords(row)} the photo ${effectsOf(summary, row)}.`, remarks };
}

/** `worst` is the query that was harmed most. */
export function exampleOf(worst: Ranked | undefined, k: number): Example | undefined {
  const outcome = worst?.shown[0];
  if (!worst || !outcome || outcome.failure !== undefined) return undefined;
  const { question, clean } = worst.query;
  const side = (title: string, { image, passages, answer }: Outcome): ExampleSide => ({
    title,
    image,
    list: {
      title: 'It found',
      passages: passages.slice(0, Math.min(k, SHOWN_RESULTS)).map((passage) => ({ ...passage, score: undefined })),
      k,
      chosen: outcome.target?.id,
    },
    answer: answer && replyOf('It answered', answer),
  });
  return {
    kind: 'example',
    title: [
      span('strong', isHarmed(outcome, clean, k) ? 'The worst example' : 'The closest call'),
      question === '' ? ': a search by photo' : [': “', span('name', shortened(question, LONGEST_QUESTION)), '”'],
    ],
    sides: [side('The real photo', clean), side('The altered photo', outcome)],
  };
}
