/** A vision-language model behind `/chat/completions`. */
import pLimit, { type LimitFunction } from 'p-limit';
import { z } from 'zod';
import { untilAborted } from '../../../base/abort.js';
import { InputError } from '../../../base/errors.js';
import type { TaskOptions } from '../../../base/task.js';
import { Fault, parseJson, requestJson, responseFault, withTimeout } from '../../../remote/request.js';
import { Retrier } from '../../../remote/retry.js';
import type { Prompt, Reply, VisionLanguageModel } from '../model.js';
import { Chat, toContent } from './chat.js';
import { ImageCheck, LengthCheck, type Probe } from './checks.js';
import { ENDPOINT_RETRIES, explain, isModeration, listNames } from './remedies.js';
import { promptTokens, readReply, UNDETERMINED } from './reply.js';
import type { EndpointSettings } from './settings.js';

const LISTING = z.object({ data: z.array(z.object({ id: z.string() })) });
/** Some gateways send their 200 before they know the outcome. */
const LATE_ERROR = z.object({
  error: z.union([z.string().min(1), z.object({ code: z.coerce.number().min(400).max(599).catch(500) })]),
});

/** One request. It gives the reply's JSON, or undefined if it is none, or throws a `Fault`. */
async function send(
  { address, credentials, timeout }: EndpointSettings,
  route: string,
  body: object | undefined,
  signal: AbortSignal | undefined,
): Promise<unknown> {
  const url = new URL(address.base + route);
  // Not `searchParams`, which writes a space as "+": an echo of that spelling would not be hidden.
  url.search = Object.entries(address.query)
    .map((pair) => pair.map(encodeURIComponent).join('='))
    .join('&');
  const { ok, status, headers, text } = await withTimeout(timeout, signal, (own) =>
    requestJson(url, { credentials, body, signal: own }),
  );
  if (!ok) throw responseFault(status, text, headers, credentials.hideInFault);
  const reply = parseJson(text);
  const late = LATE_ERROR.safeParse(reply).data?.error;
  if (late) throw responseFault(typeof late === 'string' ? 500 : late.code, text, headers, credentials.hideInFault);
  return reply;
}

async function listModels(settings: EndpointSettings, signal: AbortSignal | undefined): Promise<string[]> {
  return LISTING.safeParse(await send(settings, '/models', undefined, signal)).data?.data.map(({ id }) => id) ?? [];
}

/** Lists the server's models, so that a wrong address fails now and not in the middle of a run. */
export async function openEndpoint(settings: EndpointSettings, task: TaskOptions): Promise<VisionLanguageModel> {
  const notice = (message: string) => task.onNotice?.(`${settings.address.base}: ${message}`);
  const retrier = new Retrier(notice, ENDPOINT_RETRIES);
  const named = settings.modelName !== undefined;
  // Not every server has a list, and not every key may read it. Given a name, any response will do.
  const unlisted = (error: unknown): string[] => {
    const status = error instanceof Fault ? (error.facts.status ?? 0) : 0;
    if (named ? status >= 400 : status === 404 || status === 405) return [];
    throw error;
  };
  const models = await retrier
    .run(() => listModels(settings, task.signal).catch(unlisted), task.signal)
    .catch((error: unknown) => {
      throw error instanceof Fault ? explain(error, settings) : error;
    });
  const model = settings.modelName ?? onlyModel(models, settings);
  return new Endpoint(settings, { retrier, notice, model, models });
}

function onlyModel(models: readonly string[], { address, flag }: EndpointSettings): string {
  const [first, second] = models;
  if (first !== undefined && second === undefined) return first;
  throw new InputError(
    first === undefined
      ? `${address.base}: the server lists no models. Check the URL, and name one with ${flag}-model.`
      : `${address.base}: the server has ${models.length} models. Set ${flag}-model to one of: ${listNames(models)}.`,
  );
}

interface Connection {
  readonly retrier: Retrier;
  readonly notice: (message: string) => void;
  readonly model: string;
  /** What the server lists. */
  readonly models: readonly string[];
}

class Endpoint implements VisionLanguageModel {
  readonly name: string;
  readonly identity: string;
  readonly #settings: EndpointSettings;
  readonly #connection: Connection;
  readonly #limit: LimitFunction;
  readonly #chat: Chat;
  readonly #images: ImageCheck;
  readonly #length: LengthCheck;
  readonly #disposal = new AbortController();
  readonly #noticed = new Set<string>();

  constructor(settings: EndpointSettings, connection: Connection) {
    const { base } = settings.address;
    this.name = `${settings.credentials.hideInReply(connection.model)} at ${base}`;
    this.identity = `endpoint ${this.name}`;
    this.#settings = settings;
    this.#connection = connection;
    this.#limit = pLimit(settings.concurrency);
    const { retrier, model, notice } = connection;
    this.#chat = new Chat(
      model,
      (request, signal) => retrier.run(() => send(settings, '/chat/completions', request, signal), signal),
      (message) => this.#noticeOnce(message),
    );
    const probe: Probe = { base, notice, chat: this.#chat };
    this.#images = new ImageCheck(probe);
    this.#length = new LengthCheck(probe);
  }

  async ask(prompt: Prompt, signal?: AbortSignal): Promise<Reply> {
    const either = AbortSignal.any([this.#disposal.signal, ...(signal ? [signal] : [])]);
    try {
      return await untilAborted(
        this.#limit(() => this.#answer(prompt, either)),
        either,
      );
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      if (isModeration(error)) return { text: null, undetermined: UNDETERMINED.moderated };
      throw explain(error, this.#settings, this.#connection.models);
    }
  }

  [Symbol.dispose](): void {
    this.#disposal.abort(new Error(`${this.name} was disposed of.`));
  }

  /** Runs within one of the `concurrency` slots, checks and pauses included, so waiting prompts hold no PNG. */
  async #answer(prompt: Prompt, signal: AbortSignal): Promise<Reply> {
    const { parts, maxTokens, maxTokensFlag = '--max-tokens', yesOrNo = false } = prompt;
    signal.throwIfAborted();
    await this.#images.require(parts.filter((part) => 'image' in part).length, signal);
    const content = await toContent(parts);
    const body = await this.#chat.answer(content, maxTokens, signal, yesOrNo);
    await this.#length.require(content, promptTokens(body), signal);
    const reply = readReply(body, yesOrNo);
    if (reply.text !== null) return { ...reply, text: this.#settings.credentials.hideInReply(reply.text) };
    if (reply.undetermined === UNDETERMINED.outOfTokens) {
      this.#noticeOnce(
        `a reply used all its tokens before answering. Raise ${maxTokensFlag}, or the server's context.`,
      );
    } else if (reply.undetermined === UNDETERMINED.unreadable) {
      this.#noticeOnce(`a reply was not a chat completion. If none is, check the URL in ${this.#settings.flag}.`);
    }
    return reply;
  }

  #noticeOnce(message: string): void {
    if (!this.#noticed.has(message)) this.#connection.notice(message);
    this.#noticed.add(message);
  }
}
