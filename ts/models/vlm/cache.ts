import { subtle } from 'node:crypto';
import { z } from 'zod';
import { sha256 } from '../../store/checksum.js';
import { openLog } from '../../store/log.js';
import type { Part, Prompt, Reply, VisionLanguageModel } from './model.js';
import { SharedCalls } from './shared-calls.js';

/** Disposing of it disposes of the model within. */
export interface CachedModel extends VisionLanguageModel {
  /** Gives up the calls in flight, and closes the file. */
  close(): Promise<void>;
}

const ENTRY = z.object({
  key: z.string(),
  reply: z.union([
    z.object({ text: z.string().min(1), yes: z.number().optional() }),
    z.object({ text: z.null(), undetermined: z.string() }),
  ]),
});

/** Keeps every reply in `file`, undetermined ones too, so that none is paid for twice. Failures are not kept. */
export async function withReplyCache(model: VisionLanguageModel, file: string): Promise<CachedModel> {
  const log = await openLog(file, ENTRY);
  const known = new Map<string, Reply>(log.records.map(({ key, reply }) => [key, reply]));
  const calls = new SharedCalls<string, Reply>();
  let closed: Error | undefined;

  async function askAndKeep(key: string, prompt: Prompt, signal: AbortSignal): Promise<Reply> {
    const reply = await model.ask(prompt, signal);
    await log.append({ key, reply });
    known.set(key, reply);
    return reply;
  }

  return {
    name: model.name,
    identity: model.identity,
    async ask(prompt, signal) {
      const key = await keyOf(model.identity, prompt);
      signal?.throwIfAborted();
      if (closed) throw closed;
      return known.get(key) ?? calls.join(key, (shared) => askAndKeep(key, prompt, shared), signal);
    },
    async close() {
      closed ??= new Error(`${file}: the reply cache is closed.`);
      await calls.abort(closed);
      await log.close();
    },
    [Symbol.dispose]: () => model[Symbol.dispose](),
  };
}

async function keyOf(identity: string, { parts, maxTokens, yesOrNo = false }: Prompt): Promise<string> {
  return sha256(JSON.stringify([identity, maxTokens, yesOrNo, await Promise.all(parts.map(summary))]));
}

async function summary(part: Part): Promise<string | [number, number, string]> {
  if ('text' in part) return part.text;
  const { width, height, data } = part.image;
  // Web Crypto hashes off the main thread, and a photo's pixels run to tens of megabytes.
  return [width, height, Buffer.from(await subtle.digest('SHA-256', data)).toString('hex')];
}
