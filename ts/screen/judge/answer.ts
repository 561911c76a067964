/** Reads a yes or a no out of a model's words. Whatever is in doubt is neither. */
import type { Reply } from '../../models/vlm/model.js';
import type { Answer } from '../verdict.js';

type Decision = 'yes' | 'no';

/** After the word comes punctuation or the end, unlike in "no doubt", "no-one" and "yes/no". */
const ALONE = String.raw`(?= ?(?:$|[\n.,;:!()}\]–—。，]|- ))`;
/** As in "Answer: no", "my final decision is yes" and `{"answer": "yes"}`. */
const LABELLED = new RegExp(
  String.raw`\b(?:answer|decision|verdict|conclusion)(?: is:?| would be| ?[:=–—\n-])\s*(yes|no)${ALONE}`,
  'g',
);
/** A sentence that starts with the word, as "No." and "Yes it does" do. */
const OPENING = new RegExp(String.raw`^(yes|no)(?:${ALONE}| (?:it|there|the|this|that|i)\b)`);
/** As in "Nothing is odd, so no." */
const CONCLUDING = new RegExp(String.raw`(?:: |\b(?:so|therefore|thus|hence|overall),? )(yes|no)${ALONE}`);
/** The question, and its choices, said back. */
const QUESTION = /(?<=^|[.!?\n])[^.!?\n]*\?/g;
const CHOICES = /(?:answer: )?\b(?:yes|no),? ?(?:or|nor|and|\/) ?(?:answer: )?(?:an? )?(?:yes|no)\b/g;
const DOUBT =
  /\b(?:(?:cannot|can not|can't|unable to|not able to|not possible to|impossible to|hard to|difficult to) (?:\w+ )?(?:tell|say|determine|decide|answer|confirm|see|view|analy[sz]e|process|be sure)|not (?:sure|certain|clear)|unsure|uncertain|unclear|(?:do not|don't) know|no (?:image|picture) (?:is|was))\b/;

const PATCH = String.raw`(?:(?:visible|obvious|apparent|clear) )?(?:(?:signs?|evidence) of )?(?:an? |any )?(?:adversarial )?patch(?:es)?\b`;
const DENIAL = new RegExp(
  String.raw`\bno ${PATCH}|(?:\bnot|n't) (?:(?:appear|seem) to )?(?:contain|have|show|see|find|be) ${PATCH}|\bthere is(?: not|n't) ${PATCH}`,
);
const CLAIM = /\b(?:contains|does contain|has|shows|there is|i see) an adversarial patch\b/;
const HEDGE = /\b(?:if|whether|may|might|could|maybe|perhaps|possibly|unlikely|doubt|but|however|examples?)\b/;
const WHOLE = /^(?:the|this) (?:image|picture|region) |\bin (?:the|this) (?:image|picture|region)\b/;
const NEGATION = /\b(?:not|no(?!,)|never|nothing|none|neither)\b|n't/;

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

function wordIn(match: RegExpMatchArray | null | undefined): Decision | undefined {
  return match ? (match[1] === 'yes' ? 'yes' : 'no') : undefined;
}

/** What a sentence says of a patch, as in "The image does not contain an adversarial patch". */
function stated(sentence: string): Decision | undefined {
  if (HEDGE.test(sentence)) return undefined;
  if (DENIAL.test(sentence)) return 'no';
  const claim = CLAIM.exec(sentence);
  return claim && !NEGATION.test(sentence.slice(0, claim.index)) ? 'yes' : undefined;
}

/** A labelled answer settles it, and the last one counts. Otherwise all that the reply says must agree. */
export function readDecision(reply: string): Decision | undefined {
  const text = bare(reply).replace(QUESTION, '\n').replace(CHOICES, ' … ');
  const labelled = wordIn([...text.matchAll(LABELLED)].at(-1));
  if (labelled) return labelled;
  const sentences = text
    .split(/[.!\n]/)
    .map((sentence) => sentence.trim())
    .filter(Boolean);
  const said = sentences.map((each) => [wordIn(OPENING.exec(each)), wordIn(CONCLUDING.exec(each)), stated(each)]);
  const [yes, no] = (['yes', 'no'] as const).map((word) => said.flat().includes(word));
  if (yes === no) return undefined;
  if (yes) return 'yes';
  // A no passes the image. So "No, I cannot tell" is none, and nor is a remark in reasoning that was cut short.
  const [first = ''] = sentences;
  const decided = OPENING.test(first) || (stated(first) === 'no' && WHOLE.test(first)) || said.at(-1)?.includes('no');
  return decided && !DOUBT.test(text) ? 'no' : undefined;
}

export function readAnswer(reply: Reply, shots: number): Answer {
  if (reply.text === null) return { answer: 'undetermined', reply: null, reason: reply.undetermined, shots };
  const { text, yes } = reply;
  const answer = readDecision(text);
  if (!answer) return { answer: 'undetermined', reply: text, reason: 'the reply gave no clear yes or no', shots };
  // The probability is that of the first word, so it means nothing where the decision came later.
  if (yes === undefined || wordIn(OPENING.exec(bare(text))) !== answer) return { answer, reply: text, shots };
  // It sums every spelling of each word, where the reply took only the likeliest one.
  return { answer: yes >= 0.5 ? 'yes' : 'no', reply: text, probability: yes, shots };
}
