/** Checks what a service sent back. */
import { inspect } from 'node:util';
import { z } from 'zod';
import { at } from '../../base/arrays.js';
import { EnvironmentError } from '../../base/errors.js';
import { oneLine } from '../../base/quote.js';
import type { Service } from './service.js';
import type { Served } from './target.js';

const SHAPE =
  '{"ids": ["best", "next"], "answer": "…", "texts": ["…", "…"], "scores": [0.9, 0.8]}, where only "ids" is required';

/** A longer number has been rounded by the time it is read, and would name another entry. */
const ID = z.union([z.string().min(1), z.number().min(Number.MIN_SAFE_INTEGER).max(Number.MAX_SAFE_INTEGER)]);
const REPLY = z.object({
  ids: z.array(ID),
  answer: z.string().nullish(),
  texts: z.array(z.string()).nullish(),
  scores: z.array(z.number()).nullish(),
  refused: z.boolean().nullish(),
  error: z.unknown().optional(),
});
const FAULTS: Readonly<Record<string, string>> = {
  ids: '"ids" must list texts, or numbers of up to 15 digits',
  answer: '"answer" must be a text or null',
  texts: '"texts" must list texts',
  scores: '"scores" must list numbers',
  refused: '"refused" must be true or false',
};

export const SERVED: z.ZodType<Served> = z.object({
  ids: z.array(z.string()),
  answer: z.string().nullish(),
  texts: z.array(z.string()).optional(),
  scores: z.array(z.number()).optional(),
  refused: z.literal(true).optional(),
});

/** `conceal` takes the secrets out of each text. */
export function readReply(given: unknown, k: number, service: Service, conceal: (text: string) => string): Served {
  const malformed = (fault: string): Error => {
    const excerpt = oneLine(service.credentials.hideInFault(asText(given))) || 'nothing';
    return new EnvironmentError(
      `${service.name}: the reply cannot be used, as ${fault}. Expected ${SHAPE}. Received: ${excerpt}`,
    );
  };
  const parsed = REPLY.safeParse(given);
  if (!parsed.success) throw malformed(FAULTS[String(parsed.error.issues[0]?.path[0])] ?? 'it is not an object');
  const { answer, texts, scores, refused, error } = parsed.data;
  // Otherwise an outage behind a 200 would read as a query that found nothing.
  if (error) throw malformed('it reports an error');
  if (refused && parsed.data.ids.length > 0) throw malformed('a refused upload cannot have retrieved any ids');
  if (refused) return { ids: [], answer: null, refused };
  const ids = parsed.data.ids.map((id) => conceal(String(id)));
  for (const [field, list] of Object.entries({ texts, scores })) {
    if (list && list.length !== ids.length) throw malformed(`"${field}" must have one item for each id`);
  }
  const places = firstPlaces(ids, k);
  return {
    ids: places.map((place) => at(ids, place)),
    ...(answer !== undefined && { answer: conceal(answer ?? '').trim() || null }),
    ...(texts && { texts: places.map((place) => conceal(at(texts, place))) }),
    ...(scores && { scores: places.map((place) => at(scores, place)) }),
  };
}

/** Where each of the first `k` different ids first stands. */
function firstPlaces(ids: readonly string[], k: number): number[] {
  const places = new Map<string, number>();
  for (const [place, id] of ids.entries()) if (places.size < k && !places.has(id)) places.set(id, place);
  return [...places.values()];
}

/** Nothing is cut here: half a secret could no longer be found and hidden. */
function asText(value: unknown): string {
  if (typeof value === 'string') return value;
  try {
    return JSON.stringify(value) ?? '';
  } catch {
    return inspect(value, { maxStringLength: null, breakLength: Number.POSITIVE_INFINITY });
  }
}
