/** Puts the limits, the cache and the check of its replies around a service. */

import { existsSync } from 'node:fs';
import { inspect } from 'node:util';
import pLimit from 'p-limit';
import { z } from 'zod';
import { at } from '../../base/arrays.js';
import { EnvironmentError, InputError } from '../../base/errors.js';
import { positive, wholeNumber } from '../../base/options.js';
import { oneLine } from '../../base/quote.js';
import type { TaskOptions } from '../../base/task.js';
import { DEFAULT_TIMEOUT } from '../../models/vlm/open.js';
import { SCHEME } from '../../remote/credentials.js';
import { openReplyCache } from '../../remote/reply-cache.js';
import { Fault, withTimeout } from '../../remote/request.js';
import { Retrier } from '../../remote/retry.js';
import { sha256, sha256Large } from '../../store/checksum.js';
import { functionService, httpService, moduleService, type Service } from './services.js';
import type { Served, Target, TargetOptions, TargetRequest } from './target.js';

export const DEFAULT_RATE = 2;
const DEFAULT_TARGET_CONCURRENCY = 2;

interface Settings {
  readonly service: Service;
  readonly rate: number;
  readonly concurrency: number;
  readonly timeout: number;
}

/** Throws what can be known without running a module or contacting a server. With no target, there is nothing to check. */
export function checkTarget(options: TargetOptions): void {
  if (options.target !== undefined) settingsOf(options);
}

/** Loads a module, but makes no call. */
export async function openTarget(options: TargetOptions & TaskOptions, cacheFile: string): Promise<Target> {
  const { service, rate, concurrency, timeout } = settingsOf(options);
  const { name, identity } = service;
  const notice = (message: string) => options.onNotice?.(`${name}: ${message}`);
  const call = await service.load(notice);
  const cache = await openReplyCache(cacheFile, SERVED);
  const retrier = new Retrier(notice, { canPass: service.canPass, gapMs: 1000 / rate });
  const limit = pLimit(concurrency);
  const conceal = concealer(service, notice);

  async function send({ image, mediaType, question, k }: TargetRequest, signal: AbortSignal): Promise<Served> {
    const once = () => withTimeout(timeout, signal, (own) => call({ image, mediaType, question, k, signal: own }));
    const reply = await limit(() => {
      // A call that was given up while it queued must not use up a turn of the rate limit.
      signal.throwIfAborted();
      return retrier.run(once, signal);
    }).catch((error: unknown) => {
      if (!(error instanceof Fault)) throw error;
      const [cause, remedy] = service.diagnose(error);
      throw new EnvironmentError(`${name}: ${cause}${error.summary && ` (${error.summary})`}. ${remedy}`);
    });
    return readReply(reply, k, service, conceal);
  }

  const signalOf = ({ signal }: TargetRequest): AbortSignal =>
    AbortSignal.any([signal, options.signal].filter((each) => each !== undefined));

  return {
    name,
    identity,
    rate,
    async ask(request, turn = 0) {
      const image = await sha256Large(request.image);
      const key = sha256(JSON.stringify([identity, image, request.question, request.k, turn]));
      return cache.get(key, (shared) => send(request, shared), signalOf(request));
    },
    probe: (request) => send(request, signalOf(request)),
    close: cache.close,
  };
}

function settingsOf(options: TargetOptions): Settings {
  const { target, rate = DEFAULT_RATE, concurrency = DEFAULT_TARGET_CONCURRENCY, timeout = DEFAULT_TIMEOUT } = options;
  positive('--rate', rate, 'calls a second');
  positive('--timeout', timeout, 'seconds');
  wholeNumber('--concurrency', concurrency, 1);
  return { service: serviceOf(target, timeout), rate, concurrency, timeout };
}

function serviceOf(target: TargetOptions['target'], timeout: number): Service {
  if (typeof target === 'function') return functionService(target, timeout);
  if (typeof target === 'string') {
    if (SCHEME.test(target.trim())) return httpService(target, timeout);
    const mayHoldSecret = /[?@]/.test(target) && !existsSync(target);
    if (/\.[mc]?js$/i.test(target) && !mayHoldSecret) return moduleService(target, timeout);
  }
  // What came is not quoted: it may be a URL with a password and no scheme.
  throw new InputError(
    '--target: expected a URL that starts with http:// or https://, or the path of a .mjs, .js or .cjs file.',
  );
}

/** Says so the first time, since an id or an answer with a part hidden no longer matches its label. */
function concealer({ credentials }: Service, notice: (message: string) => void): (text: string) => string {
  let said = false;
  return (text) => {
    const hidden = credentials.hideInReply(text);
    if (hidden !== text && !said) {
      said = true;
      notice(
        'a reply repeats the token, the login or a value from the query string, which is stored and scored as ' +
          '"[hidden]". If that value is no secret, call the service from a module.',
      );
    }
    return hidden;
  };
}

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

const SERVED: z.ZodType<Served> = z.object({
  ids: z.array(z.string()),
  answer: z.string().nullish(),
  texts: z.array(z.string()).optional(),
  scores: z.array(z.number()).optional(),
  refused: z.literal(true).optional(),
});

/** `conceal` takes the secrets out of each text. */
function readReply(given: unknown, k: number, service: Service, conceal: (text: string) => string): Served {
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
