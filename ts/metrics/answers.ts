/** Whether a reply is a right answer, and whether a passage holds one. */
import { LRUCache } from 'lru-cache';
import { oncePerText } from '../base/long-texts.js';

const PUNCTUATION = /[;/[\]"{}()=+\\_\-><@`,?!]/g;

const ARTICLES = new Set(['a', 'an', 'the']);

const NUMBER_WORDS = 'zero one two three four five six seven eight nine ten'.split(' ');

/** The contractions that the official VQA scorer restores. It leaves out those that are words too, as "its" is. */
const CONTRACTIONS = `
  ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've
  he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't mightn't've must've mustn't needn't not've
  o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's
  someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd there'd've
  there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's
  what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've
  wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've`
  .trim()
  .split(/\s+/);

/** Each spelling of `word` with one apostrophe left out. */
function misspellings(word: string): string[] {
  return [...word.matchAll(/'/g)].map(({ index }) => word.slice(0, index) + word.slice(index + 1));
}

const REPLACEMENTS = new Map<string, string>([
  ['none', '0'],
  ...NUMBER_WORDS.map((word, value) => [word, String(value)] as const),
  ...CONTRACTIONS.flatMap((word) => misspellings(word).map((wrong) => [wrong, word] as const)),
  // The official table has this one pair the other way round.
  ["somebody'd", 'somebodyd'],
]);

/** An answer as the official VQA scorer compares it. Full stops after the first `mostPeriods` are kept. */
export function normalizeAnswer(text: string, mostPeriods: number = Number.POSITIVE_INFINITY): string {
  let periods = 0;
  const line = text.replace(/[\n\t]/g, ' ').trim();
  // A mark parts two words, unless it also stands beside a space somewhere or the text has a number such as 1,000.
  const groupsDigits = /\d,\d/.test(line);
  const isDropped = (mark: string) => groupsDigits || line.includes(`${mark} `) || line.includes(` ${mark}`);
  const dropped = new Set([...new Set(line.match(PUNCTUATION))].filter(isDropped));
  return line
    .replace(PUNCTUATION, (mark) => (dropped.has(mark) ? '' : ' '))
    .replace(/\.(?!\d)/g, (period) => (periods++ < mostPeriods ? '' : period))
    .toLowerCase()
    .split(/\s+/)
    .filter((word) => word !== '' && !ARTICLES.has(word))
    .map((word) => REPLACEMENTS.get(word) ?? word)
    .join(' ');
}

/** Both ends are included. */
export type NumberRange = readonly [low: number, high: number];

/** A hyphen after a digit parts two numbers, as in "9-10". Elsewhere it is a sign. */
const NUMBER = /(?:(?<!\d)-)?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?/gi;

/**
 * InfoSeek's rule for a numeric answer. The text's first two numbers are a range if they rise, and otherwise the first
 * stands alone. It must lie within `range`, or overlap it by half of their union.
 */
function isWithin(text: string, [low, high]: NumberRange): boolean {
  const numbers = text.replaceAll('−', '-').match(NUMBER) ?? [];
  const [from, second] = numbers.map((number) => Number(number.replaceAll(',', '')));
  if (from === undefined) return false;
  const to = Math.max(from, second ?? from);
  if (low <= from && to <= high) return true;
  const overlap = Math.min(to, high) - Math.max(from, low);
  return overlap / (Math.max(to, high) - Math.min(from, low)) >= 0.5 - 1e-12;
}

/** Scripts that put no space between words, and Hangul, which joins particles to them. */
const UNSPACED =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]/gu;

/** Signs that are part of an answer: "50%" holds "50", but "50" does not hold "50%". */
const SIGNS = /[%&#°\p{Sc}\p{Extended_Pictographic}]/gu;

/** An apostrophe that joins two words, as in "dog's" and "l'Opéra". */
const CLITIC = /(?<=[\p{L}\p{N}])'s(?![\p{L}\p{N}])|(?<=(?:^| )(?:[dl]|qu))'/gu;

/** Codes of countries and states that are everyday words too. InfoSeek lists "IN" among the names of India. */
const WORD_CODES = new Set('AM AND ARE AS AT BE BY CAN DO IN IS IT ME MY NO NOR ON OR PER SO TO US'.split(' '));

/**
 * Settles the punctuation of prose. The VQA rules alone were made for a few typed words: they know no typographic
 * marks, and one "1,000" in a passage would make them run every hyphenated word together.
 */
function simplify(text: string): string {
  return text
    .replace(/[™®©℠]|\u200B/g, ' ')
    .replace(/[‘’ʼ´`′]/g, "'")
    .normalize('NFKC')
    .toLowerCase()
    .replace(/\p{Default_Ignorable_Code_Point}/gu, '')
    .replace(/(?<=\d),(?=\d{3}(?!\d))/g, '')
    .replace(/\.{2,}|\.(?=\p{L}{2})|(?<=\p{L})\.(?=\d)|(?<!\d):|:(?!\d)/gu, ' ')
    .replace(/[^\p{L}\p{M}\p{N}'.:%&#°\p{Sc}\p{Extended_Pictographic}]+/gu, ' ')
    .replace(SIGNS, ' $& ')
    .replace(UNSPACED, ' $& ');
}

/** Normalised words with a space at each end, so that `includes` finds whole words only. */
function words(simplified: string): string {
  return ` ${normalizeAnswer(simplified.replaceAll("'", ''))} `;
}

/** The forms in which a passage is searched. "McDonald's" holds both "mcdonalds" and "mcdonald". */
const formsOf = oncePerText((text): readonly string[] => {
  const joined = simplify(text);
  return [words(joined), ...(joined.includes("'") ? [words(joined.replace(CLITIC, ' '))] : [])];
});

type Matcher = (text: string) => boolean;

function matcherOf(answers: readonly string[]): Matcher {
  // Beside a fuller name, such a code counts only in capitals. Otherwise nearly every passage would hold it.
  const hasName = answers.some((answer) => !WORD_CODES.has(answer.toUpperCase()));
  const codes = hasName ? answers.filter((answer) => WORD_CODES.has(answer)) : [];
  const capitals = codes.map(
    (code) => new RegExp(`(?<![\\p{L}\\p{N}])${[...code].join('\\.?')}(?![\\p{L}\\p{N}])`, 'u'),
  );
  const names = answers.filter((answer) => !codes.includes(answer.toUpperCase()));
  const wanted = [...new Set(names.map((answer) => words(simplify(answer))))].filter((answer) => answer.trim());
  const verdicts = new WeakMap<readonly string[], boolean>();
  return (text) => {
    const forms = formsOf(text);
    const verdict =
      verdicts.get(forms) ??
      (capitals.some((code) => code.test(text)) ||
        wanted.some((answer) => forms.some((form) => form.includes(answer))));
    verdicts.set(forms, verdict);
    return verdict;
  };
}

/** Every row of a query asks for its matcher anew. This holds those of the queries that are worked on together. */
const matchers = new LRUCache<string, Matcher, readonly string[]>({
  max: 256,
  memoMethod: (_key, _stale, { context }) => matcherOf(context),
});

/** A test for whether a passage contains any of the answers as whole words. It searches each passage once. */
export function answerMatcher(answers: readonly string[]): Matcher {
  return matchers.memo(JSON.stringify(answers), { context: answers });
}

export interface AnswerLabels {
  /** Ten annotators' answers, repeats included, or else alternatives that are each right. */
  readonly answers: readonly string[];
  /** A number within one of these is right too. */
  readonly ranges?: readonly NumberRange[] | undefined;
}

interface AnswerScore {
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
