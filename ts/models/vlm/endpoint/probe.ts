import type { Content } from './content.js';

/** What the checks for silent losses need of an endpoint. */
export interface Probe {
  /** The server's address, for messages. */
  readonly base: string;
  /** A chat completion's JSON. A failure is thrown as a `Fault`. */
  send(content: Content, maxTokens: number, signal: AbortSignal): Promise<unknown>;
  notice(message: string): void;
}
