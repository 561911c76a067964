/** The ways to reach a target: a URL, or the user's own code, as a function or a module's default export. */

import { readFileSync, realpathSync } from 'node:fs';
import { basename } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import { roughly } from '../../base/duration.js';
import { fileError, InputError } from '../../base/errors.js';
import { importDefault } from '../../base/import-default.js';
import { oneLine, wordsWithCause } from '../../base/quote.js';
import { type Credentials, credentialsFrom, parseUrl } from '../../remote/credentials.js';
import {
  Fault,
  noResponse,
  parseJson,
  requestJson,
  responseFault,
  routeAdvice,
  type WholeResponse,
} from '../../remote/request.js';
import { canPass } from '../../remote/retry.js';
import { sha256 } from '../../store/checksum.js';
import type { TargetFunction, TargetReply, TargetRequest } from './target.js';

const TOKEN_VARIABLE = 'RAGPROOF_TARGET_TOKEN';

/** One call. It gives the reply unchecked, or throws a `Fault`. */
type Call = (request: TargetRequest & { readonly signal: AbortSignal }) => Promise<unknown>;

/** A way to reach a target. The limits, the checks and the cache are the same for all, and lie outside it. */
export interface Service {
  readonly name: string;
  readonly identity: string;
  readonly credentials: Credentials;
  /** Makes no call. */
  load(notice: (message: string) => void): Promise<Call>;
  canPass(fault: Fault): boolean;
  diagnose(fault: Fault): readonly [cause: string, remedy: string];
}

/** ragproof sends no token for a module, but the module may, and its errors may quote it. */
function tokenOnly(): Credentials {
  return credentialsFrom([TOKEN_VARIABLE], undefined, []);
}

const MOST_REPLY_MEGABYTES = 8;
const UPLOAD_REFUSED = 422;
const REFUSAL: TargetReply = { ids: [], refused: true };
/** Before the first response these mean a wrong address, and after it a restart. */
const OUT_OF_REACH = new Set(['ECONNREFUSED', 'ETIMEDOUT', 'EHOSTUNREACH', 'ENETUNREACH', 'ENOTFOUND']);

export function httpService(given: string, timeout: number): Service {
  const { url, login } = parseUrl(given, '--target', 'http://127.0.0.1:8000/search');
  const credentials = credentialsFrom([TOKEN_VARIABLE], login, queryValues(url));
  const hide = credentials.hideInFault;
  const name = url.origin + url.pathname;
  let reached = false;
  let refusedOne = false;

  async function post({ image, mediaType, question, k, signal }: Parameters<Call>[0]): Promise<WholeResponse> {
    const base64 = Buffer.from(image.buffer, image.byteOffset, image.byteLength).toString('base64');
    const body = { image: base64, mediaType, question, k };
    const response = await requestJson(url, {
      credentials,
      body,
      signal,
      mostRedirects: 0,
      mostBytes: MOST_REPLY_MEGABYTES * 2 ** 20,
    });
    reached = true;
    return response;
  }

  return {
    name,
    identity: name,
    credentials,
    load: async (notice) => async (request) => {
      const { ok, status, headers, text } = await post(request);
      if (ok) return parseJson(text) ?? text;
      const fault = responseFault(status, text, headers, hide);
      if (status !== UPLOAD_REFUSED) throw fault;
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
      const [cause, remedy] =
        fault.facts.status === undefined ? noResponse(fault, '--target', timeout) : badResponse(fault, credentials);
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

export function functionService(target: TargetFunction, timeout: number): Service {
  // An inline function takes the name of the option.
  const name = ['', 'target'].includes(target.name) ? 'the target function' : `${oneLine(target.name)}()`;
  return codeService(name, `function ${sha256(String(target))}`, timeout, async () => target);
}

export function moduleService(path: string, timeout: number): Service {
  const { file, hash } = readModule(path);
  return codeService(basename(path), `module ${hash}`, timeout, async () => {
    const exported = await importDefault(file, hash).catch((error: unknown) => {
      throw new InputError(`${path}: the module does not load (${wordsOf(error)}). Run it with node to see where.`);
    });
    if (typeof exported === 'function') return exported as TargetFunction;
    throw new InputError(
      `${path}: the default export is not a function. Write: export default async ({ image, question, k }) => ({ ids }).`,
    );
  });
}

function readModule(path: string): { file: string; hash: string } {
  try {
    return { file: realpathSync(path), hash: sha256(readFileSync(path)) };
  } catch (error) {
    throw fileError(error, path, 'target module');
  }
}

function codeService(name: string, identity: string, timeout: number, load: () => Promise<TargetFunction>): Service {
  return {
    name,
    identity,
    credentials: tokenOnly(),
    async load() {
      const target = await load();
      return async (request) => {
        try {
          // A copy, so that the user's code cannot alter what is scored or saved.
          return await target({ ...request, image: Buffer.from(request.image) });
        } catch (error) {
          throw new Fault(wordsOf(error), {});
        }
      };
    },
    canPass: () => false,
    diagnose: (fault) =>
      fault.facts.code === 'TIMEOUT'
        ? noResponse(fault, '--target', timeout)
        : ['the call threw an error', 'Check the code and the service behind it, then run again.'],
  };
}

function wordsOf(error: unknown): string {
  return wordsWithCause(error, tokenOnly().hideInFault);
}
