import { LRUCache } from 'lru-cache';
import { oncePerText } from '../base/long-texts.js';
import { normalizeAnswer } from './normalize.js';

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
