/** Finds a server that takes several images and shows the model only some, as certain chat templates do. */
import { at, range } from '../../../base/arrays.js';
import { EnvironmentError } from '../../../base/errors.js';
import type { RawImage } from '../../../image/picture.js';
import { SharedCalls } from '../shared-calls.js';
import { type Content, toContent } from './content.js';
import { Fault } from './fault.js';
import type { Probe } from './probe.js';
import { promptTokens, readReply } from './reply.js';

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
const LEAST_PICTURE_TOKENS = 16;

export class PictureCheck {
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
    const tokens = async (pictures: number) =>
      promptTokens(await this.probe.chat.measure(await swatches(pictures), signal));
    const fewer = await tokens(count - 1);
    if (fewer === undefined) return undefined;
    // Some models tile a lone image but not several, so two can cost less than one.
    if ((count === 2 ? Math.abs(all - fewer) : all - fewer) >= LEAST_PICTURE_TOKENS) return true;
    const none = await tokens(0).catch((error: unknown) => {
      if (!(error instanceof Fault)) throw error;
    });
    return none && all - none >= LEAST_PICTURE_TOKENS ? false : undefined;
  }
}

function swatches(count: number): Promise<Content> {
  const pictures = range(count).map((index) => ({ image: plain(at(COLOURS, index % COLOURS.length)[1]) }));
  return toContent([...pictures, { text: COLOUR_QUESTION }]);
}

function plain(colour: readonly number[]): RawImage {
  return { width: SIDE, height: SIDE, data: Buffer.alloc(SIDE * SIDE * 3, Buffer.from(colour)) };
}
