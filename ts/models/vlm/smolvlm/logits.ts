import { at, sum } from '../../../base/arrays.js';
import type { Config } from './config.js';
import type { Vocabulary } from './vocabulary.js';

/** The first of the largest, or `undefined` if any logit is not a finite number. */
export function likeliest(logits: Float32Array): number | undefined {
  let [best, most] = [0, Number.NEGATIVE_INFINITY];
  for (let id = 0; id < logits.length; id++) {
    const logit = logits[id] ?? Number.NaN;
    if (!Number.isFinite(logit)) return undefined;
    if (logit > most) [best, most] = [id, logit];
  }
  return best;
}

/** The lowest float32, since `likeliest` takes an infinity for a fault. */
const BANNED = -3.4e38;

/** The logits under the model's rules against repetition. As in transformers, `history` includes the prompt. */
export function penalised(logits: Float32Array, history: readonly number[], config: Config): Float32Array {
  const { repetitionPenalty: penalty = 1, noRepeatNgramSize: size = 0 } = config;
  if (penalty === 1 && size === 0) return logits;
  const scores = logits.slice();
  for (const id of history) scores[id] = at(logits, id) < 0 ? at(logits, id) * penalty : at(logits, id) / penalty;
  const begun = history.slice(history.length - size + 1);
  for (let start = 0; size > 0 && start + size <= history.length; start++) {
    if (begun.every((id, place) => id === history[start + place])) scores[at(history, start + size - 1)] = BANNED;
  }
  return scores;
}

/** The spellings of a word that are one token: in three cases, with and without a space before. */
function spellings(vocabulary: Vocabulary, word: string): number[] {
  const cases = [word, word.replace(/^./, (first) => first.toUpperCase()), word.toUpperCase()];
  const encoded = cases.flatMap((each) => [each, ` ${each}`]).map((each) => vocabulary.encode(each));
  return [...new Set(encoded.filter((ids) => ids.length === 1).flat())];
}

/** The probability that the next token is "yes", given that it is "yes" or "no". */
export function chanceOfYes(vocabulary: Vocabulary, logits: Float32Array): number | undefined {
  const logitsOf = (word: string): number[] => spellings(vocabulary, word).map((id) => at(logits, id));
  const [yes, no] = [logitsOf('yes'), logitsOf('no')];
  if (yes.length === 0 || no.length === 0) return undefined;
  const most = Math.max(...yes, ...no);
  const weight = (values: number[]): number => sum(values.map((logit) => Math.exp(logit - most)));
  return weight(yes) / (weight(yes) + weight(no));
}
