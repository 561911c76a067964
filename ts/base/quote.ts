/** Another program's words, fit for a message of one line. */
import { messageOf } from './errors.js';

const LONGEST_QUOTE = 240;

/** Without control characters, which could drive the terminal, or marks that turn a line around. */
export function oneLine(text: string): string {
  const line = text.replace(/[\s\p{Cc}\p{Bidi_Control}]+/gu, ' ').trim();
  return line.length > LONGEST_QUOTE ? `${line.slice(0, LONGEST_QUOTE)}…` : line.replace(/\.$/, '');
}

/** With the cause, since `fetch` says only "fetch failed". `hide` comes before the cut, which could halve a secret. */
export function wordsWithCause(error: unknown, hide: (text: string) => string): string {
  const chain = error instanceof Error && error.cause ? [error, error.cause] : [error];
  return oneLine(hide(chain.map(messageOf).filter(Boolean).join(': ')));
}
