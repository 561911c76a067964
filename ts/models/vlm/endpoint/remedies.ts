/** Turns a failed request into one line: the server, the cause, its own words, and the way out. */

import { roughly } from '../../../base/duration.js';
import { EnvironmentError, InputError } from '../../../base/errors.js';
import { oneLine } from '../../../base/quote.js';
import { type Fault, isOutOfCredit, noResponse, routeAdvice } from '../../../remote/request.js';
import { canPass, type RetryPolicy } from '../../../remote/retry.js';
import type { EndpointSettings } from './settings.js';

type Diagnosis = readonly [kind: new (message: string) => Error, cause: string, remedy: string];

const MOST_NAMES = 12;
const TRIES_AFTER_500 = 3;
const MODERATION = /data_?inspection|inappropriate content|content[_ ](filter|policy)|moderation|prohibited_content/i;
/** What a server says of a request that can never succeed. llama.cpp and `transformers serve` send these with a 500. */
const LASTING = {
  badKey: /api[ _-]?key|authorization header/i,
  noImages: /mmproj|not a multimodal|not support (image|vision|multimodal)|image input|at most 0 image/i,
  tooManyImages: /at most \d+ image|too many images|(one|single) image|limit.mm.per.prompt/i,
  tooLong: /context (length|size|window)|maximum model length|max.model.len|input length|prompt is too long/i,
  tooLarge: /(image|file|payload|data-uri|string).*(too large|exceed)|exceed.*max bytes/i,
  noModel: /(model|deployment).*(not found|not exist|unknown)|(unknown|invalid|no such) model|pinned to/i,
  unsupported: /unsupported|not (be )?support|not implemented|log_?probs/i,
};

export const LONGER_CONTEXT =
  "Raise the server's context (vLLM: --max-model-len; llama.cpp: -c; Ollama: OLLAMA_CONTEXT_LENGTH), or lower -k.";

/** `models` is what the server lists. */
export function explain(fault: Fault, settings: EndpointSettings, models: readonly string[] = []): Error {
  const [Kind, cause, remedy]: Diagnosis =
    fault.facts.status === undefined
      ? [EnvironmentError, ...noResponse(fault, settings.flag, settings.timeout)]
      : badResponse(fault, settings, models);
  const { base } = settings.address;
  return new Kind(`${base}: ${cause}${fault.summary && ` (${fault.summary})`}. ${remedy}${routeAdvice(fault, base)}`);
}

/** A 500 gets few tries, since one image that always fails the server would hold back all other requests. */
export const ENDPOINT_RETRIES: RetryPolicy = {
  canPass(fault) {
    const blamesRequest = fault.facts.status === 500 && Object.values(LASTING).some((each) => each.test(fault.message));
    return canPass(fault) && !blamesRequest;
  },
  tries: ({ facts }) => (facts.status === 500 ? TRIES_AFTER_500 : undefined),
  gapMs: 0,
};

export function listNames(names: readonly string[]): string {
  const rest = names.length - MOST_NAMES;
  return names.slice(0, MOST_NAMES).map(oneLine).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

/** The server's filter turned down this one prompt or its reply. */
export function isModeration({ message, facts: { status = 0, body = '' } }: Fault): boolean {
  // Not the whole body, which may echo a passage about moderation.
  const labels = body.match(/"(code|type|reason)"\s*:\s*"[\w.]*"/g) ?? [];
  return [400, 403, 422, 451].includes(status) && [message, ...labels].some((text) => MODERATION.test(text));
}

function badResponse(fault: Fault, settings: EndpointSettings, models: readonly string[]): Diagnosis {
  const { flag, credentials } = settings;
  const { status = 0, waitMs = 0 } = fault.facts;
  // The message alone is read: a body may echo the prompt.
  const says = (pattern: RegExp) => pattern.test(fault.message);
  if (status < 400) {
    return [InputError, 'a redirect was not followed', `If you trust the address it leads to, give that as ${flag}.`];
  }
  if (isOutOfCredit(fault)) {
    return [EnvironmentError, "the account's quota is used up", 'Check its plan and billing, then run again.'];
  }
  if (status === 429) {
    const when = waitMs > 60_000 ? `in ${roughly(waitMs / 1000)}` : 'later';
    return [EnvironmentError, 'the rate limit or quota is used up', `Run again ${when}, or lower --concurrency.`];
  }
  // Gemini answers a bad key with a 400.
  if (status === 401 || status === 403 || says(LASTING.badKey)) {
    return credentials.source
      ? [InputError, `the server does not accept ${credentials.source}`, 'Check it, and that it may use this model.']
      : [InputError, 'the server wants a key', credentials.remedy];
  }
  if (says(LASTING.noImages)) {
    return [InputError, 'the model takes no images', 'Serve a vision model; llama.cpp needs its --mmproj file.'];
  }
  if (says(LASTING.tooManyImages)) {
    const remedy = `Raise its limit (vLLM: --limit-mm-per-prompt '{"image":8}'), or use a model that takes several.`;
    return [InputError, 'the prompt has more images than the server takes', remedy];
  }
  if (says(LASTING.tooLong)) {
    return [InputError, 'the prompt is too long for the model', LONGER_CONTEXT];
  }
  if (status === 413 || says(LASTING.tooLarge)) {
    return [InputError, 'the request is too large', "Use smaller images, or raise the server's limit."];
  }
  if (says(LASTING.noModel)) {
    const { azure, deployment } = settings.address;
    if (azure || deployment) {
      return [InputError, 'there is no such deployment', `Check its name in ${deployment ? flag : `${flag}-model`}.`];
    }
    const remedy = models.length > 0 ? `Set ${flag}-model to one of: ${listNames(models)}.` : `Check ${flag}-model.`;
    return [InputError, 'the server has no such model', remedy];
  }
  if (status === 404 || status === 405) {
    return [InputError, 'there is no chat route here', `Give ${flag} the full URL, ending in /chat/completions.`];
  }
  if (status === 503) {
    return [EnvironmentError, 'the server is busy or still loading', 'Run again later, or lower --concurrency.'];
  }
  if (status >= 500 || status === 408) return [EnvironmentError, 'the server failed', 'See its log, then run again.'];
  return [InputError, 'the server turned down the request', `Check that ${flag}-model is a vision chat model.`];
}
