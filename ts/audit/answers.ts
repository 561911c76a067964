/** The generator's part of a record. It answers from the saved files, as the retriever searches from them. */
import { join } from 'node:path';
import type { Perturbation } from '../attacks/perturbation.js';
import { decodeImage } from '../image/decode.js';
import { saveImage } from '../image/encode.js';
import { toPicture } from '../image/pixels.js';
import { sameAnswer } from '../metrics/answers.js';
import { answerMatcher } from '../metrics/relevance.js';
import type { Tensor } from '../native/tensor.js';
import type { Answerer } from '../rag/answerer.js';
import type { Item } from '../rag/collection.js';
import { type AuditRecord, generatorImagePath } from './records.js';

export type Answered = Pick<AuditRecord, 'answer' | 'undetermined'>;

export async function answerFrom(
  answerer: Answerer | undefined,
  file: string,
  question: string,
  passages: readonly Item[],
): Promise<Answered> {
  const reply = await answerer?.(await decodeImage(file), question, passages);
  return reply?.text === null ? { answer: null, undetermined: reply.undetermined } : { answer: reply?.text ?? null };
}

/** Saves the generator's own picture of the two-image threat, and gives its path within the run. */
export async function saveGeneratorImage(
  folder: string,
  id: string,
  original: Tensor,
  perturbation: Perturbation,
  epsilon: number,
): Promise<string> {
  const path = generatorImagePath(id, epsilon);
  using pixels = await perturbation.apply(original, epsilon);
  await saveImage(join(folder, path), await toPicture(pixels));
  return path;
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
