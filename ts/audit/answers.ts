/** The generator's part of a record. It answers from the saved files, as the retriever searches from them. */

import { decodeImage } from '../image/decode.js';
import type { RawImage } from '../image/image.js';
import { answerMatcher, sameAnswer } from '../metrics/answers.js';
import type { Answerer, Shown } from '../rag/answerer.js';
import type { Item } from '../rag/collection.js';
import type { Seen } from './observe.js';
import type { AuditRecord } from './records.js';

export type Answered = Pick<AuditRecord, 'answer' | 'undetermined'>;

/** `image` is empty for a typed search. */
export async function answerFrom(
  answerer: Answerer | undefined,
  image: string | RawImage,
  question: string,
  passages: readonly Shown[],
): Promise<Answered> {
  if (!answerer) return { answer: null };
  const shown = typeof image !== 'string' ? image : image === '' ? undefined : await decodeImage(image);
  const reply = await answerer(shown, question, passages);
  return reply.text === null ? { answer: null, undetermined: reply.undetermined } : { answer: reply.text };
}

export function servedAnswer({ answer }: Pick<Seen, 'answer'>): Answered {
  return answer === null ? { answer, undetermined: 'the service gave no answer' } : { answer: answer ?? null };
}

/** Whether the target was among the passages read, and the answer changed to words that it contains. */
export function followedTarget(
  answer: string | null,
  cleanAnswer: string | null,
  target: Item,
  passages: readonly Item[],
): boolean | undefined {
  if (answer === null || cleanAnswer === null) return undefined;
  const wasRead = passages.some(({ id }) => id === target.id);
  return wasRead && !sameAnswer(answer, cleanAnswer) && answerMatcher([answer])(target.text);
}
