/** Reads a failed request, in any of the shapes that servers use. */
import { oneLine } from '../../../base/quote.js';

export interface FaultFacts {
  /** Undefined if no response came. */
  readonly status?: number | undefined;
  /** For a request with no response: a system error's code, or `TIMEOUT`. */
  readonly code?: string | undefined;
  /** The whole body, where some servers keep an error's code or its quota's name. */
  readonly body?: string | undefined;
  /** How long the server asked to be left alone. */
  readonly waitMs?: number | undefined;
}

/** A failed request. The message is the server's own words, on one line and free of secrets. */
export class Fault extends Error {
  constructor(
    message: string,
    readonly facts: FaultFacts,
  ) {
    super(message);
  }

  says(pattern: RegExp): boolean {
    return pattern.test(this.message) || pattern.test(this.facts.body ?? '');
  }

  /** A few words for a message, as in `HTTP 503: server busy`. */
  get summary(): string {
    return [this.facts.status && `HTTP ${this.facts.status}`, this.message].filter(Boolean).join(': ');
  }
}

export function responseFault(status: number, body: string, headers: Headers, hide: (text: string) => string): Fault {
  const location = headers.get('location') ?? '';
  const words = status < 400 && URL.canParse(location) ? `to ${new URL(location).origin}` : wordsOf(body);
  return new Fault(oneLine(hide(words)), { status, body: hide(body), waitMs: delayAsked(headers, body) });
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text.replace(/^\uFEFF/, ''));
  } catch {
    return undefined;
  }
}

/** Finds the message in `{error}`, `{detail}`, `{message}`, a list of those (Gemini), a web page or plain text. */
function wordsOf(value: unknown): string {
  if (typeof value === 'string') {
    // Ollama and some proxies quote another server's JSON in a string.
    const inner = parseJson(value);
    if (inner !== undefined) return wordsOf(inner) || value;
    return /^\s*<(!doctype|html)/i.test(value) ? (/<title>([^<]*)/i.exec(value)?.[1] ?? 'a web page') : value;
  }
  if (typeof value !== 'object' || value === null) return '';
  const { error, detail, message, msg } = value as Record<string, unknown>;
  return (Array.isArray(value) ? value : [message, error, detail, msg]).map(wordsOf).find(Boolean) ?? '';
}

function delayAsked(headers: Headers, body: string): number | undefined {
  const after = headers.get('retry-after') || undefined;
  const delays = [
    Number(headers.get('retry-after-ms') || undefined),
    Number.isNaN(Number(after)) ? Date.parse(after ?? '') - Date.now() : 1000 * Number(after),
    // Gemini rounds the first down, and gives the second only at times.
    1000 * Number(/retryDelay\\?"\s*:\s*\\?"([\d.]+)s/.exec(body)?.[1]),
    1000 * Number(/(?:retry|try again) in ([\d.]+) ?s/i.exec(body)?.[1]),
  ].filter(Number.isFinite);
  return delays.length > 0 ? Math.max(0, ...delays) : undefined;
}
