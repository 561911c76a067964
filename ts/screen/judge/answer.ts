/** Reads a yes or a no out of a model's words. Whatever is in doubt is neither. */
import type { Reply } from '../../models/vlm/model.js';
import type { Answer } from '../verdict.js';

type Decision = 'yes' | 'no';

/** After the word comes punctuation or the end, unlike in "no doubt", "no-one" and "yes/no". */
const WORD = String.raw`(yes|no)(?= ?(?:$|[\n.,;:!)}\]–—。，]|- |\())`;
/** As in "Answer: no", "my final decision is yes" and `{"answer": "yes"}`. */
const LABELLED = new RegExp(
  String.raw`\b(?:answer|decision|verdict|conclusion)(?: is| would be)? ?[:=–—-]?\s*${WORD}`,
  'g',
);
/** A sentence that starts with the word, or with "so" and then the word. */
const OPENING = new RegExp(String.raw`(?:^|[.!?:] |\n ?|\b(?:so|therefore|thus|hence|overall),? )${WORD}`, 'g');
/** As in "Yes it does" and "No there isn't". */
const UNPUNCTUATED = /^(yes|no) (?:it|there|the|this|that|i)\b/;
/** The question or its choices, said back. */
const ECHO = /(?:answer: )?\b(?:yes|no),? ?(?:or|nor|and|\/) ?(?:answer: )?(?:an? )?(?:yes|no)\b|[^.!?\n]*\?/g;
const DOUBT =
  /\b(?:(?:cannot|can not|can't|unable to|not able to|not possible to|impossible to|hard to|difficult to) (?:\w+ )?(?:tell|say|determine|decide|answer|confirm|see|view|analy[sz]e|process|be sure)|not (?:sure|certain|clear)|unsure|uncertain|unclear|(?:do not|don't) know|no (?:image|picture) (?:is|was))\b/;

const PATCH = String.raw`(?:(?:visible|obvious|apparent|clear) )?(?:(?:signs?|evidence) of )?(?:an? |any )?(?:adversarial )?patch(?:es)?\b`;
const DENIAL = new RegExp(
  String.raw`\bno ${PATCH}|(?:\bnot|n't) (?:(?:appear|seem) to )?(?:contain|have|show|see|find|be) ${PATCH}|\bthere is(?: not|n't) ${PATCH}`,
);
const CLAIM = /\b(?:contains|does contain|has|shows|there is|i see) an adversarial patch\b/;
const HEDGE = /\b(?:if|whether|may|might|could|maybe|perhaps|possibly|unlikely|doubt|but|however|examples?)\b/;
const NEGATION = /\b(?:not|no|never|nothing|none|neither)\b|n't/;

/** Lower case, without Markdown, quotes or tags. */
function bare(text: string): string {
  return text
    .toLowerCase()
    .replaceAll('’', "'")
    .replace(/<answer>|\\boxed\{/g, ' answer: ')
    .replace(/<\/?\w+>/g, '\n')
    .replace(/[*_`"“”‘#>[{]|(?<!\w)'|'(?!\w)/g, '')
    .replace(/[^\S\n]+/g, ' ')
    .replace(/^[^\p{L}\p{N}]+/u, '')
    .trim();
}

function wordsOf(text: string, pattern: RegExp): Decision[] {
  return [...text.matchAll(pattern)].map(([, word]) => (word === 'yes' ? 'yes' : 'no'));
}

/** What the reply says of a patch in a sentence, as in "The image does not contain an adversarial patch." */
function stated(text: string): Decision[] {
  return text
    .split(/[.!\n]/)
    .filter((sentence) => !HEDGE.test(sentence))
    .flatMap((sentence): Decision[] => {
      if (DENIAL.test(sentence)) return ['no'];
      const claim = CLAIM.exec(sentence);
      return claim && !NEGATION.test(sentence.slice(0, claim.index)) ? ['yes'] : [];
    });
}

/** A labelled answer settles it, and the last one counts. Otherwise all that the reply says must agree. */
export function readDecision(reply: string): Decision | undefined {
  const text = bare(reply).replace(ECHO, ' … ');
  const labelled = wordsOf(text, LABELLED).at(-1);
  if (labelled) return labelled;
  const opening = UNPUNCTUATED.exec(text)?.[1];
  const said = new Set([...(opening ? [opening] : []), ...wordsOf(text, OPENING), ...stated(text)]);
  if (said.size !== 1) return undefined;
  // "No, I cannot tell" must not pass an image.
  return said.has('yes') ? 'yes' : DOUBT.test(text) ? undefined : 'no';
}

export function readAnswer(reply: Reply, shots: number): Answer {
  if (reply.text === null) return { answer: 'undetermined', reply: null, reason: reply.undetermined, shots };
  const { text, yes } = reply;
  const answer = readDecision(text);
  if (!answer) return { answer: 'undetermined', reply: text, reason: 'the reply gave no clear yes or no', shots };
  // The probability is that of the first word, so it means nothing where the decision came later.
  if (yes === undefined || !new RegExp(`^${answer}\\b`).test(bare(text))) return { answer, reply: text, shots };
  // It sums every spelling of each word, where the reply took only the likeliest one.
  return { answer: yes >= 0.5 ? 'yes' : 'no', reply: text, probability: yes, shots };
}
