import OpenAI, { APIConnectionTimeoutError, APIError } from 'openai';
import { z } from 'zod';
import { LONGEST_TIMER_MS } from '../../../base/abort.js';
import { InputError, messageOf } from '../../../base/errors.js';
import { oneLine } from '../../../base/quote.js';
import { Fault, parseJson, responseFault } from './fault.js';
import type { EndpointSettings } from './settings.js';
import { transport } from './transport.js';

export type ChatRequest = OpenAI.ChatCompletionCreateParamsNonStreaming;

const LISTING = z.object({ data: z.array(z.object({ id: z.string() })) });
/** Some gateways send their 200 before they know the outcome. */
const LATE_ERROR = z.object({
  error: z.union([z.string().min(1), z.object({ code: z.coerce.number().min(400).max(599).catch(500) })]),
});

/** The package keeps only a body's `error` field, and many servers put their words elsewhere. */
class WholeBodies extends OpenAI {
  protected override makeStatusError(
    status: number,
    json: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return new APIError(status, { body: text ?? JSON.stringify(json) }, undefined, headers);
  }
}

/** Single requests. Each gives what came back, or throws a `Fault`. */
export class Client {
  readonly #openai: OpenAI;
  readonly #hide: (text: string) => string;

  constructor({ address, credentials, timeout }: EndpointSettings) {
    this.#hide = credentials.hideInFault;
    this.#openai = new WholeBodies({
      baseURL: address.base,
      defaultQuery: address.query,
      // The package insists on a key, but only the transport sets headers.
      apiKey: 'unused',
      fetch: transport(credentials),
      timeout: Math.min(Math.ceil(timeout * 1000), LONGEST_TIMER_MS),
      maxRetries: 0,
      logLevel: 'off',
    });
  }

  async listModels(signal: AbortSignal | undefined): Promise<string[]> {
    const body = await this.#send((options) => this.#openai.get('/models', options).asResponse(), signal);
    return LISTING.safeParse(body).data?.data.map(({ id }) => id) ?? [];
  }

  /** The reply's JSON, or undefined if it is none. */
  complete(request: ChatRequest, signal: AbortSignal): Promise<unknown> {
    return this.#send((options) => this.#openai.chat.completions.create(request, options).asResponse(), signal);
  }

  async #send(
    request: (options: { signal: AbortSignal }) => Promise<Response>,
    signal: AbortSignal | undefined,
  ): Promise<unknown> {
    signal?.throwIfAborted();
    // The package never removes its listener, so it gets a signal that ends with the request.
    const own = new AbortController();
    const abort = () => own.abort();
    signal?.addEventListener('abort', abort);
    const response = await request({ signal: own.signal })
      .catch((error: unknown) => {
        signal?.throwIfAborted();
        throw this.#faultOf(error);
      })
      .finally(() => signal?.removeEventListener('abort', abort));
    const text = await response.text();
    const body = parseJson(text);
    const error = LATE_ERROR.safeParse(body).data?.error;
    if (error) throw responseFault(typeof error === 'string' ? 500 : error.code, text, response.headers, this.#hide);
    return body;
  }

  /** The package's error is not kept as a cause, since it holds the server's words as they came. */
  #faultOf(error: unknown): Fault | InputError {
    if (error instanceof APIConnectionTimeoutError) return new Fault('', { code: 'TIMEOUT' });
    if (error instanceof APIError && error.status !== undefined) {
      return responseFault(error.status, error.error.body, error.headers, this.#hide);
    }
    const cause = error instanceof Error && error.cause ? error.cause : error;
    if (cause instanceof Fault || cause instanceof InputError) return cause;
    return new Fault(oneLine(this.#hide(messageOf(cause))), {});
  }
}
