/** A model that is never asked the same thing twice, by this evaluation or by an earlier one in the same folder. */
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { withReplyCache } from '../../models/vlm/cache.js';
import type { VisionLanguageModel } from '../../models/vlm/model.js';

export interface RememberingModel extends VisionLanguageModel {
  /** How many replies so far took no work. */
  readonly recalled: number;
  close(): Promise<void>;
}

/** Without `out`, the replies last until `close`. The caller still owns `model`. */
export async function remembering(model: VisionLanguageModel, out: string | undefined): Promise<RememberingModel> {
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
  const cached = await withReplyCache(counting(model, -1), join(folder, 'replies.jsonl'));
  return {
    ...counting(cached, 1),
    get recalled() {
      return recalled;
    },
    async close() {
      await cached.close();
      if (out === undefined) await rm(folder, { recursive: true, force: true });
    },
  };
}
