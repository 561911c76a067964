/** Builds chat requests. A model's name does not say which fields it takes or whether it reasons, so its replies do. */
import type { ChatRequest } from './client.js';
import type { Content } from './content.js';
import { Fault } from './fault.js';
import { cutByReasoning, showsReasoning } from './reply.js';

/** What is asked for, in turn, until the server stops objecting: vLLM's most, then DashScope's, then none. */
const TOP_LOGPROBS = [20, 5];
/** The tokens that are added for reasoning, in turn. A server with a short context refuses the larger ones. */
const ALLOWANCES = [0, 1024, 4096, 16_384];

const UNSUPPORTED = /unsupported|not support|deprecated|only the default/i;
/** At times OpenAI sends this with a 400, in place of an empty reply. */
const LIMIT_REACHED = /output limit was reached/i;
const CUT_REPLY = { choices: [{ finish_reason: 'length' }] };

/** Each method gives a chat completion's JSON, or throws a `Fault`. */
export class Chat {
  #limitField: 'max_tokens' | 'max_completion_tokens' = 'max_tokens';
  #takesTemperature = true;
  #topLogprobs = TOP_LOGPROBS;
  /** The most that an answer has needed, which later prompts start with. */
  #allowance = 0;

  constructor(
    private readonly model: string,
    private readonly post: (request: ChatRequest, signal: AbortSignal) => Promise<unknown>,
    private readonly noticeOnce: (message: string) => void,
  ) {}

  /** `maxTokens` is for the answer. Servers count reasoning against the same limit, so that gets tokens of its own. */
  async answer(content: Content, maxTokens: number, signal: AbortSignal, logprobs = false): Promise<unknown> {
    return this.#withAllowance(content, maxTokens, logprobs, signal, (body) => !cutByReasoning(body, maxTokens));
  }

  /** As short a reply as the server will give, for its count of the prompt's tokens. */
  async measure(content: Content, signal: AbortSignal): Promise<unknown> {
    return this.#withAllowance(content, 1, false, signal, (body) => body !== CUT_REPLY);
  }

  async #withAllowance(
    content: Content,
    maxTokens: number,
    logprobs: boolean,
    signal: AbortSignal,
    suffices: (body: unknown) => boolean,
  ): Promise<unknown> {
    let body: unknown;
    for (const allowance of ALLOWANCES.filter((tokens) => tokens >= this.#allowance)) {
      try {
        body = await this.#send(content, maxTokens + allowance, logprobs, signal);
      } catch (error) {
        if (!(error instanceof Fault)) throw error;
        if (LIMIT_REACHED.test(error.message)) body = CUT_REPLY;
        // Only the limit differs from the last request, so the server takes none higher.
        else if (body !== undefined && [400, 422].includes(error.facts.status ?? 0)) break;
        else throw error;
      }
      if (!suffices(body)) continue;
      // One empty reply from a model that does not reason must not lengthen all its later answers.
      if (allowance > this.#allowance && showsReasoning(body)) {
        this.#allowance = allowance;
        this.noticeOnce(`the model reasons before it answers, so each reply gets ${allowance} more tokens.`);
      }
      break;
    }
    return body;
  }

  async #send(content: Content, limit: number, logprobs: boolean, signal: AbortSignal): Promise<unknown> {
    for (;;) {
      const [top] = this.#topLogprobs;
      // Nothing else is set: `stop` fails on `transformers serve`, and Gemini turns down fields that it does not know.
      const request: ChatRequest = {
        model: this.model,
        messages: [{ role: 'user', content: [...content] }],
        ...(this.#takesTemperature && { temperature: 0 }),
        [this.#limitField]: limit,
        ...(logprobs && top && { logprobs: true, top_logprobs: top }),
      };
      try {
        return await this.post(request, signal);
      } catch (error) {
        if (!(error instanceof Fault) || !this.#giveUpField(request, error)) throw error;
      }
    }
  }

  /** Stops sending the field of `request` that the server refused. False if it named none. */
  #giveUpField({ max_tokens, temperature, top_logprobs: top }: ChatRequest, fault: Fault): boolean {
    // The message alone is read: a body may echo the request.
    const refused = (field: string): boolean => fault.message.includes(field) && UNSUPPORTED.test(fault.message);
    if (max_tokens !== undefined && refused('max_tokens')) {
      this.#limitField = 'max_completion_tokens';
    } else if (temperature !== undefined && refused('temperature')) {
      this.#takesTemperature = false;
      this.noticeOnce('the model refuses temperature 0, so it answers at its own, and may not repeat itself.');
    } else if (top && fault.says(/log_?probs/i)) {
      this.#topLogprobs = this.#topLogprobs.filter((count) => count < top);
    } else return false;
    return true;
  }
}
