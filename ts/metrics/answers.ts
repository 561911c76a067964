import { normalizeAnswer } from './normalize.js';
import { isWithin, type NumberRange } from './ranges.js';
import { answerMatcher } from './relevance.js';

export interface AnswerLabels {
  /** Ten annotators' answers, repeats included, or else alternatives that are each right. */
  readonly answers: readonly string[];
  /** A number within one of these is right too. */
  readonly ranges?: readonly NumberRange[] | undefined;
}

export interface AnswerScore {
  /** From 0 to 1. */
  readonly vqa: number;
  readonly em: 0 | 1;
}

const ANNOTATORS = 10;

/** The official scorer passes the flag `re.UNICODE`, which is 32, where Python expects the most replacements. */
const OFFICIAL_PERIODS = 32;

/** `min(1, matches / 3)`, averaged over each way of leaving one annotator out. */
function agreement(prediction: string, answers: readonly string[]): number {
  const matches = answers.filter((answer) => answer === prediction).length;
  if (matches === 0) return 0;
  const thirds = matches * Math.min(3, matches - 1) + (answers.length - matches) * Math.min(3, matches);
  return thirds / (3 * answers.length);
}

/** The official VQA accuracy, from 0 to 1. Like the official scorer, it normalises nothing when all answers agree. */
export function vqaScore(prediction: string, answers: readonly string[]): number {
  const flat = (text: string): string => text.replace(/[\n\t]/g, ' ').trim();
  const unanimous = new Set(answers.map(flat)).size === 1;
  const form = unanimous ? flat : (text: string): string => normalizeAnswer(text, OFFICIAL_PERIODS);
  return agreement(form(prediction), answers.map(form));
}

/** The answer without a chat model's wrapping: emphasis, a lead-in, later lines, quotes and a full stop. */
function tidy(reply: string): string {
  const [line = ''] = reply
    .normalize('NFKC')
    .replace(/[‘’]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/\*\*|`/g, '')
    .trim()
    .replace(/^(?:(?:short |final )?answer ?:|the answer is\b:?)\s*/i, '')
    .split(/[\r\n]/, 1);
  return line
    .trim()
    .replace(/[.。!]$/, '')
    .replace(/^(['"*])(.+)\1$/, '$2');
}

function comparable(text: string): string {
  const tidied = tidy(text);
  // Normalisation leaves nothing of the "A" in "Which vitamin?", and an empty reply must not equal that.
  return normalizeAnswer(tidied) || tidied.toLowerCase();
}

/** Whether two replies, or a reply and an answer, are equal once tidied and normalised. */
export function sameAnswer(a: string, b: string): boolean {
  return comparable(a) === comparable(b);
}

/** Scores a chat model's reply. Unlike `vqaScore`, it normalises even when all annotators agree, as harnesses do. */
export function scoreAnswer(reply: string, { answers, ranges = [] }: AnswerLabels): AnswerScore {
  const given = comparable(reply);
  if (given === '') return { vqa: 0, em: 0 };
  const wanted = answers.map(comparable);
  const em = wanted.includes(given) || ranges.some((range) => isWithin(tidy(reply), range)) ? 1 : 0;
  // A list of alternatives may happen to have ten items, but it repeats none.
  const areVotes = answers.length === ANNOTATORS && new Set(answers).size < ANNOTATORS;
  return { vqa: areVotes ? agreement(given, wanted) : em, em };
}

/** Whether a reply holds one of the answers as whole words. "Not a cat" holds "cat", so this errs toward right. */
export function containsAnswer(reply: string, { answers }: AnswerLabels): boolean {
  return answerMatcher(answers)(reply);
}
