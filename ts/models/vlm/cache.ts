import { z } from 'zod';
import { sha256, sha256Large } from '../../store/checksum.js';
import { openLog } from '../../store/log.js';
import { looksLikeAddress } from './endpoint/address.js';
import type { Part, Prompt, Reply, VisionLanguageModel } from './model.js';
import type { ModelChoice } from './open.js';
import { SharedCalls } from './shared-calls.js';

/** Disposing of it disposes of the model within. */
export interface CachedModel extends VisionLanguageModel {
  /** Whether the reply to this is kept already. */
  has(prompt: Prompt): Promise<boolean>;
  /** Gives up the calls in flight, and closes the file. */
  close(): Promise<void>;
}

const REPLY: z.ZodType<Reply> = z.union([
  z.object({ text: z.string().min(1), yes: z.number().optional() }),
  z.object({ text: z.null(), undetermined: z.string() }),
]);

export interface ReplyCache<T> {
  has(key: string): boolean;
  /** The reply kept under `key`, or else what `ask` gives. Callers with one key share a call. Failures are not kept. */
  get(key: string, ask: (signal: AbortSignal) => Promise<T>, signal: AbortSignal | undefined): Promise<T>;
  /** Gives up the calls in flight, and closes the file. */
  close(): Promise<void>;
}

/** Whether the model is a server's or the caller's own code. Such a model may change while its identity stays the same. */
export function isServed({ custom, model }: Pick<ModelChoice, 'custom' | 'model'>): boolean {
  return custom !== undefined || looksLikeAddress(model);
}

export async function openReplyCache<T>(file: string, schema: z.ZodType<T>): Promise<ReplyCache<T>> {
  const log = await openLog(file, z.object({ key: z.string(), reply: schema }), { damage: 'drop' });
  const known = new Map<string, T>(log.records.map(({ key, reply }) => [key, reply]));
  const calls = new SharedCalls<string, T>();
  let closed: Error | undefined;

  async function keep(key: string, reply: T): Promise<T> {
    await log.append({ key, reply });
    known.set(key, reply);
    return reply;
  }

  return {
    has: (key) => known.has(key),
    async get(key, ask, signal) {
      signal?.throwIfAborted();
      if (closed) throw closed;
      return known.get(key) ?? calls.join(key, async (shared) => keep(key, await ask(shared)), signal);
    },
    async close() {
      closed ??= new Error(`${file}: the reply cache is closed.`);
      await calls.abort(closed);
      await log.close();
    },
  };
}

/** Keeps every reply in `file`, undetermined ones too, so that none is paid for twice. */
export async function withReplyCache(model: VisionLanguageModel, file: string): Promise<CachedModel> {
  const cache = await openReplyCache(file, REPLY);
  return {
    name: model.name,
    identity: model.identity,
    commit: model.commit,
    ask: async (prompt, signal) => cache.get(await keyOf(model, prompt), (shared) => model.ask(prompt, shared), signal),
    has: async (prompt) => cache.has(await keyOf(model, prompt)),
    close: cache.close,
    [Symbol.dispose]: () => model[Symbol.dispose](),
  };
}

async function keyOf(
  model: VisionLanguageModel,
  { parts, maxTokens, yesOrNo = false, grounds }: Prompt,
): Promise<string> {
  const identity = model.readsGrounds ? [model.identity, grounds] : model.identity;
  return sha256(JSON.stringify([identity, maxTokens, yesOrNo, await Promise.all(parts.map(summary))]));
}

async function summary(part: Part): Promise<string | [number, number, string]> {
  if ('text' in part) return part.text;
  const { width, height, data } = part.image;
  return [width, height, await sha256Large(data)];
}
