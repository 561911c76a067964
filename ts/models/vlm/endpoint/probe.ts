import type { Chat } from './chat.js';

/** What the checks for silent losses need of an endpoint. */
export interface Probe {
  /** The server's address, for messages. */
  readonly base: string;
  readonly chat: Chat;
  notice(message: string): void;
}
