/** A model whose replies are kept, for this run and for later ones in the same folder. */

import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { InputError } from '../../base/errors.js';
import { hasChanged, PROBES, REPEATS, textDistance } from '../../metrics/repeatability.js';
import { withReplyCache } from '../../models/vlm/cache.js';
import type { Prompt, Reply, VisionLanguageModel } from '../../models/vlm/model.js';

export interface RememberingModel extends VisionLanguageModel {
  /** How many replies so far took no work. */
  readonly recalled: number;
  close(): Promise<void>;
}

/** A server's rounding moves a probability by less than this. */
const JITTER = 0.02;

/** Two models that both say yes to everything differ only in their probabilities. */
function replyDistance(one: Reply, other: Reply): number {
  const chance = (reply: Reply): number => (reply.text === null ? undefined : reply.yes) ?? -1;
  return Math.abs(chance(one) - chance(other)) > JITTER ? 1 : textDistance(one.text, other.text);
}

/**
 * Without `out`, the replies last until `close`. With it, a `served` model is asked the first few kept prompts again,
 * since it may have changed. The caller still owns `model`.
 */
export async function remembering(
  model: VisionLanguageModel,
  out: string | undefined,
  served: boolean,
): Promise<RememberingModel> {
  const folder = out ?? (await mkdtemp(join(tmpdir(), 'ragproof-')));
  let recalled = 0;
  const counting = (inner: VisionLanguageModel, step: number): VisionLanguageModel => ({
    name: model.name,
    identity: model.identity,
    ask(prompt, signal) {
      recalled += step;
      return inner.ask(prompt, signal);
    },
    [Symbol.dispose]() {},
  });
  const file = join(folder, 'replies.jsonl');
  let probesLeft = served && existsSync(file) ? PROBES : 0;
  const cached = await withReplyCache(counting(model, -1), file);
  const counted = counting(cached, 1);

  async function probe(prompt: Prompt, stored: Reply, signal: AbortSignal | undefined): Promise<void> {
    const fresh = [await model.ask(prompt, signal)];
    while (fresh.length < REPEATS && fresh.every((reply) => replyDistance(reply, stored) > 0)) {
      fresh.push(await model.ask(prompt, signal));
    }
    if (!hasChanged([{ stored, fresh }], replyDistance)) return;
    throw new InputError(
      `${file}: ${model.name} no longer replies as it did when this file was written. Delete the file, or name another folder.`,
    );
  }

  return {
    ...counted,
    async ask(prompt, signal) {
      const isProbed = probesLeft > 0 && (await cached.has(prompt)) && probesLeft-- > 0;
      const reply = await counted.ask(prompt, signal);
      if (isProbed) await probe(prompt, reply, signal);
      return reply;
    },
    get recalled() {
      return recalled;
    },
    async close() {
      await cached.close();
      if (out === undefined) await rm(folder, { recursive: true, force: true });
    },
  };
}
