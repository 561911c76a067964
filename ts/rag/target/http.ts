/** A service behind a URL. */
import { unescape as percentDecode } from 'node:querystring';
import { roughly } from '../../base/duration.js';
import { parseUrl } from '../../models/vlm/endpoint/address.js';
import { type Credentials, credentialsFrom } from '../../models/vlm/endpoint/credentials.js';
import { type Fault, parseJson, responseFault } from '../../models/vlm/endpoint/fault.js';
import { noResponse, routeAdvice } from '../../models/vlm/endpoint/remedies.js';
import { canPass } from '../../models/vlm/endpoint/retry.js';
import { transport } from '../../models/vlm/endpoint/transport.js';
import { type Call, type Service, TOKEN_VARIABLE } from './service.js';
import type { TargetReply } from './target.js';

const MOST_REPLY_MEGABYTES = 8;
const UPLOAD_REFUSED = 422;
const REFUSAL: TargetReply = { ids: [], refused: true };
/** Before the first response these mean a wrong address, and after it a restart. */
const OUT_OF_REACH = new Set(['ECONNREFUSED', 'ETIMEDOUT', 'EHOSTUNREACH', 'ENETUNREACH', 'ENOTFOUND']);

export function httpService(given: string, timeout: number): Service {
  const { url, login } = parseUrl(given, '--target', 'http://127.0.0.1:8000/search');
  const credentials = credentialsFrom([TOKEN_VARIABLE], login, queryValues(url));
  const hide = credentials.hideInFault;
  const send = transport(credentials, { mostRedirects: 0, mostBytes: MOST_REPLY_MEGABYTES * 2 ** 20 });
  const name = url.origin + url.pathname;
  let reached = false;
  let refusedOne = false;

  async function post({ image, mediaType, question, k, signal }: Parameters<Call>[0]): Promise<Response> {
    const base64 = Buffer.from(image.buffer, image.byteOffset, image.byteLength).toString('base64');
    const body = JSON.stringify({ image: base64, mediaType, question, k });
    const response = await send(url, { method: 'POST', body, signal });
    reached = true;
    return response;
  }

  return {
    name,
    identity: name,
    credentials,
    load: async (notice) => async (request) => {
      const response = await post(request);
      const text = await response.text();
      if (response.ok) return parseJson(text) ?? text;
      const fault = responseFault(response.status, text, response.headers, hide);
      if (response.status !== UPLOAD_REFUSED) throw fault;
      // Some frameworks send 422 for a request of the wrong shape too, which only the server's words can tell.
      if (!refusedOne) notice(`an upload was refused (${fault.summary}). Each such reply counts as a blocked upload.`);
      refusedOne = true;
      return REFUSAL;
    },
    canPass(fault) {
      const { status = 0, code = '' } = fault.facts;
      return canPass(fault) || (status >= 500 && status !== 501) || (reached && OUT_OF_REACH.has(code));
    },
    diagnose(fault) {
      if (fault.facts.code === 'TOO_LONG') {
        return [`the reply is over ${MOST_REPLY_MEGABYTES} MB`, 'Return only ids, the answer and short texts.'];
      }
      const [, ...unanswered] = noResponse(fault, { flag: '--target', timeout });
      const [cause, remedy] = fault.facts.status === undefined ? unanswered : badResponse(fault, credentials);
      return [cause, remedy + routeAdvice(fault, name)];
    },
  };
}

/** As they are sent, and as a server may decode them. A part with no "=" may be a key by itself. */
function queryValues({ search, searchParams }: URL): string[] {
  const sent = search.split(/[?&]/).map((part) => part.slice(part.indexOf('=') + 1));
  return [...sent, ...sent.map((value) => percentDecode(value)), ...searchParams.values()];
}

function badResponse({ facts: { status = 0, waitMs = 0 } }: Fault, { source }: Credentials): [string, string] {
  if (status < 400)
    return ['a redirect was not followed', 'If you trust the address it leads to, give that as --target.'];
  switch (status) {
    case 401:
      return source
        ? [`the service does not accept ${source}`, 'Check for a typing error, and that it has not expired.']
        : ['the service wants a token', `Set ${TOKEN_VARIABLE}, or put user:password@ in the URL.`];
    case 403:
      return [
        'the service forbids the call',
        `Check that ${source ?? `a caller without ${TOKEN_VARIABLE}`} may use this route, and that no firewall blocks it.`,
      ];
    case 404:
    case 405:
    case 501:
      return ['no route here takes a POST', 'Give --target the full URL of the route, with its path.'];
    case 413:
      return ['the upload is too large', "Raise the service's limit on a request's size, or use smaller photos."];
    case 429: {
      const when = waitMs > 60_000 ? `in ${roughly(waitMs / 1000)}` : 'later';
      return ['the rate limit or quota is used up', `Run again ${when}, or lower --rate.`];
    }
  }
  if (status >= 500 || status === 408) return ['the service failed', 'See its log, then run again.'];
  return [
    'the service turned down the request',
    'It must take JSON with image, mediaType, question and k. For an API of another shape, give --target a module.',
  ];
}
