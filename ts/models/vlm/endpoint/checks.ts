/** Checks for a server that loses a part of a prompt without saying so. */

import { at, range, sum } from '../../../base/arrays.js';
import { EnvironmentError } from '../../../base/errors.js';
import type { RawImage } from '../../../image/image.js';
import { SharedCalls } from '../../../remote/reply-cache.js';
import { Fault } from '../../../remote/request.js';
import { type Chat, type Content, toContent } from './chat.js';
import { LONGER_CONTEXT } from './remedies.js';
import { promptTokens, readReply } from './reply.js';

/** What the checks for silent losses need of an endpoint. */
export interface Probe {
  /** The server's address, for messages. */
  readonly base: string;
  readonly chat: Chat;
  notice(message: string): void;
}

/** It goes first, so that no cached prefix can keep it out of the count. */
export const PADDING = 'Please read all of what follows. '.repeat(8);

/** No context is smaller. A lower count is a stand-in, or leaves out what the server had cached. */
const SMALLEST_CONTEXT = 128;

/** Contexts are multiples of 1024, and a cut prompt fills all or half of one, give or take a few tokens. */
function fillsAContext(tokens: number): boolean {
  return Math.abs(tokens - 1024 * Math.round(tokens / 1024)) <= 4;
}

/** Finds a server that cuts a prompt to fit its context and answers all the same, as Ollama does. */
export class LengthCheck {
  readonly #cleared = new Set<number>();

  constructor(private readonly probe: Probe) {}

  /**
   * Throws if `tokens`, the server's count for `content`, shows a cut. A count is suspect if it is below the number of
   * words or fills a context. A longer prompt then settles it.
   */
  async require(content: Content, tokens: number | undefined, signal: AbortSignal): Promise<void> {
    if (tokens === undefined || tokens < SMALLEST_CONTEXT || this.#cleared.has(tokens)) return;
    const words = sum(content.map((part) => (part.type === 'text' ? (part.text.match(/\S+/g)?.length ?? 0) : 0)));
    if (tokens >= words && !fillsAContext(tokens)) return;
    const padded = await this.probe.chat
      .measure([{ type: 'text', text: PADDING }, ...content], signal)
      .then(promptTokens, (error: unknown) => {
        if (!(error instanceof Fault)) throw error;
      });
    if (padded && (padded === tokens || Math.max(padded, tokens) < words)) {
      throw new EnvironmentError(
        `${this.probe.base}: the server cut a prompt to ${tokens} tokens without saying so. ${LONGER_CONTEXT}`,
      );
    }
    if (padded) this.#cleared.add(tokens);
  }
}

export const COLOUR_QUESTION = 'Each picture is one plain colour. Name the colour of every picture, in order.';

const COLOURS = Object.entries({
  red: [255, 0, 0],
  blue: [0, 0, 255],
  green: [0, 160, 0],
  yellow: [255, 255, 0],
  black: [0, 0, 0],
  white: [255, 255, 255],
  purple: [128, 0, 160],
  orange: [255, 140, 0],
});
const SIDE = 224;
/** Models spend 32 tokens or more on an image of that size. A label left in a dropped one's place takes a few. */
const LEAST_IMAGE_TOKENS = 16;

/** Finds a server that takes several images and shows the model only some, as certain chat templates do. */
export class ImageCheck {
  #checkedUpTo = 1;
  #dropped: Error | undefined;
  readonly #checks = new SharedCalls<number, void>();

  constructor(private readonly probe: Probe) {}

  /** Throws if the server is shown to drop some of `count` images. It is asked again only about a larger count. */
  async require(count: number, signal: AbortSignal): Promise<void> {
    if (count <= this.#checkedUpTo) return;
    if (this.#dropped) throw this.#dropped;
    await this.#checks.join(count, (shared) => this.#check(count, shared), signal);
  }

  async #check(count: number, signal: AbortSignal): Promise<void> {
    const { base, chat, notice } = this.probe;
    const body = await chat.answer(await swatches(count), 16 + 12 * count, signal);
    const seen = await this.#seenByUsage(count, promptTokens(body), signal);
    if (seen === false) {
      this.#dropped = new EnvironmentError(
        `${base}: the server drops images without saying so (it reads no more of ${count} than of ${count - 1}). ` +
          'Serve the model with a chat template that keeps every image, and a context that holds them.',
      );
      throw this.#dropped;
    }
    // Without counts only the model's word is left, and a weak model fails that with every image in view.
    const answer = readReply(body, false).text?.toLowerCase() ?? '';
    const missed = COLOURS.slice(0, count).filter(([name]) => !answer.includes(name));
    if (seen === undefined && missed.length > 0) {
      notice(
        `the server may drop images: shown ${count} plain colours, the model missed ${missed.length}. ` +
          'Check that it is a vision model, and that its chat template keeps every image.',
      );
    }
    this.#checkedUpTo = Math.max(this.#checkedUpTo, count);
  }

  /** Whether the last image costs tokens. Undefined where the server's counts leave out images altogether. */
  async #seenByUsage(count: number, all: number | undefined, signal: AbortSignal): Promise<boolean | undefined> {
    if (all === undefined) return undefined;
    const tokens = async (images: number) =>
      promptTokens(await this.probe.chat.measure(await swatches(images), signal));
    const fewer = await tokens(count - 1);
    if (fewer === undefined) return undefined;
    // Some models tile a lone image but not several, so two can cost less than one.
    if ((count === 2 ? Math.abs(all - fewer) : all - fewer) >= LEAST_IMAGE_TOKENS) return true;
    const none = await tokens(0).catch((error: unknown) => {
      if (!(error instanceof Fault)) throw error;
    });
    return none && all - none >= LEAST_IMAGE_TOKENS ? false : undefined;
  }
}

function swatches(count: number): Promise<Content> {
  const images = range(count).map((index) => ({ image: plain(at(COLOURS, index % COLOURS.length)[1]) }));
  return toContent([...images, { text: COLOUR_QUESTION }]);
}

function plain(colour: readonly number[]): RawImage {
  return { width: SIDE, height: SIDE, data: Buffer.alloc(SIDE * SIDE * 3, Buffer.from(colour)) };
}
