/** Finds a server that cuts a prompt to fit its context and answers all the same, as Ollama does. */
import { sum } from '../../../base/arrays.js';
import { EnvironmentError } from '../../../base/errors.js';
import type { Content } from './content.js';
import { Fault } from './fault.js';
import type { Probe } from './probe.js';
import { LONGER_CONTEXT } from './remedies.js';
import { promptTokens } from './reply.js';

/** It goes first, so that no cached prefix can keep it out of the count. */
export const PADDING = 'Please read all of what follows. '.repeat(8);

/** No context is smaller. A lower count is a stand-in, or leaves out what the server had cached. */
const SMALLEST_CONTEXT = 128;

/** Contexts are multiples of 1024, and a cut prompt fills all or half of one, give or take a few tokens. */
function fillsAContext(tokens: number): boolean {
  return Math.abs(tokens - 1024 * Math.round(tokens / 1024)) <= 4;
}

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
