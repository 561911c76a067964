/** Puts the limits, the checks and the cache around a service. */
import { existsSync } from 'node:fs';
import pLimit from 'p-limit';
import { withinTime } from '../../base/abort.js';
import { EnvironmentError, InputError } from '../../base/errors.js';
import { positive, wholeNumber } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import { openReplyCache } from '../../models/vlm/cache.js';
import { SCHEME } from '../../models/vlm/endpoint/address.js';
import { Fault } from '../../models/vlm/endpoint/fault.js';
import { Retrier } from '../../models/vlm/endpoint/retry.js';
import { DEFAULT_TIMEOUT } from '../../models/vlm/open.js';
import { sha256, sha256Large } from '../../store/checksum.js';
import { httpService } from './http.js';
import { functionService, moduleService } from './module.js';
import { readReply, SERVED } from './reply.js';
import type { Service } from './service.js';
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
    const late = () => new Fault('', { code: 'TIMEOUT' });
    const once = () => withinTime(timeout, late, signal, (own) => call({ image, mediaType, question, k, signal: own }));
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
