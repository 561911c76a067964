import { z } from 'zod';
import { openReplyCache } from '../../remote/reply-cache.js';
import { sha256, sha256Large } from '../../store/checksum.js';
import { looksLikeAddress } from './endpoint/settings.js';
import type { Part, Prompt, Reply, VisionLanguageModel } from './model.js';
import type { ModelChoice } from './open.js';

/** Disposing of it disposes of the model within. */
interface CachedModel extends VisionLanguageModel {
  /** Whether the reply to this is kept already. */
  has(prompt: Prompt): Promise<boolean>;
  /** Gives up the calls in flight, and closes the file. */
  close(): Promise<void>;
}

const REPLY: z.ZodType<Reply> = z.union([
  z.object({ text: z.string().min(1), yes: z.number().optional() }),
  z.object({ text: z.null(), undetermined: z.string() }),
]);

/** Whether the model is a server's or the caller's own code. Such a model may change while its identity stays the same. */
export function isServed({ custom, model }: Pick<ModelChoice, 'custom' | 'model'>): boolean {
  return custom !== undefined || looksLikeAddress(model);
}

/** Keeps every reply in `file`, undetermined ones too, so that none is paid for twice. */
export async function withReplyCache(model: VisionLanguageModel, file: string): Promise<CachedModel> {
  const cache = await openReplyCache(file, REPLY);
  return {
    name: model.name,
    identity: model.identity,
    commit: model.commit,
    vision: model.vision,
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
