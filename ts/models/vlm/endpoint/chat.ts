/** Builds chat requests. A model's name does not say which fields it takes or whether it reasons, so its replies do. */
import { sharpOf } from '../../../image/encode.js';
import type { RawImage } from '../../../image/image.js';
import { Fault } from '../../../remote/request.js';
import type { Part } from '../model.js';
import { cutByReasoning, showsReasoning } from './reply.js';

type ContentPart =
  | { readonly type: 'text'; readonly text: string }
  | { readonly type: 'image_url'; readonly image_url: { readonly url: string } };

/** A prompt's parts, as a chat message holds them. */
export type Content = readonly ContentPart[];

interface ChatRequest {
  readonly model: string;
  readonly messages: readonly { readonly role: 'user'; readonly content: Content }[];
  readonly temperature?: number;
  readonly max_tokens?: number;
  readonly max_completion_tokens?: number;
  readonly logprobs?: boolean;
  readonly top_logprobs?: number;
}

/** Qwen's processors fail below 28 px, and DashScope at 10. */
const SHORTEST_SIDE = 56;
/** A sliver is stretched rather than enlarged past this. */
const LONGEST_ENLARGED_SIDE = 2048;

/**
 * The opening bracket of what chat models use as control tokens. No list can be whole, so this goes by their habits:
 * `<|…|>`, a name with an underscore, and the usual plain names. Common HTML tags are left alone.
 */
const CONTROL_TOKEN = new RegExp(
  [
    /<(?=[|｜][^\s<>]{1,60}>|[^\s<>]{1,60}[|｜]>)/,
    /<(?=\/?[a-z\d-]{0,30}_[\w-]{0,60}>)/,
    /<(?=\/?(?:image|img|global-img|video|audio|s|unk|pad|mask|bos|eos|think)\d{0,4}>)/,
    /\[(?=\/?(?:INST|SYSTEM_PROMPT|IMG|IMG_BREAK|IMG_END|img-\d+)\])/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'gi',
);

export async function toContent(parts: readonly Part[]): Promise<Content> {
  return Promise.all(
    joinTexts(parts).map(async (part): Promise<ContentPart> => {
      if ('text' in part) return { type: 'text', text: asPlainText(part.text) };
      return { type: 'image_url', image_url: { url: await dataUri(part.image) } };
    }),
  );
}

/** Servers differ in what they put between two texts, and some turn down an empty one. */
function joinTexts(parts: readonly Part[]): Part[] {
  const joined: Part[] = [];
  for (const part of parts) {
    const last = joined.at(-1);
    if ('text' in part && last && 'text' in last) joined.splice(-1, 1, { text: last.text + part.text });
    else if ('image' in part || part.text !== '') joined.push(part);
  }
  return joined;
}

/**
 * The protocol cannot mark text as plain, so a zero-width space breaks up each control token. Going through UTF-8
 * replaces half a surrogate pair, which servers' tokenizers fail on.
 */
function asPlainText(text: string): string {
  return Buffer.from(text).toString().replace(CONTROL_TOKEN, '$&\u200b');
}

/** PNG, since JPEG would alter a perturbation. */
async function dataUri({ width, height, data }: RawImage): Promise<string> {
  const image = sharpOf({ data, width, height });
  const shorter = Math.min(width, height);
  if (shorter < SHORTEST_SIDE) {
    const enlarged = (side: number) =>
      Math.min(Math.round((side * SHORTEST_SIDE) / shorter), Math.max(side, LONGEST_ENLARGED_SIDE));
    image.resize(enlarged(width), enlarged(height), { fit: 'fill', kernel: 'cubic' });
  }
  const png = await image.png({ compressionLevel: 3, adaptiveFiltering: true }).toBuffer();
  return `data:image/png;base64,${png.toString('base64')}`;
}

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
        messages: [{ role: 'user', content }],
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
