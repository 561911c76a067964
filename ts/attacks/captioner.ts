/** HV-Attack's captioner. It has no gradient, so its text is a constant within a step. */

import type { TaskOptions } from '../base/task.js';
import { decodeImage } from '../image/decode.js';
import type { RawImage } from '../image/image.js';
import { toRawImage } from '../image/pixels.js';
import type { Vector } from '../metrics/vectors.js';
import type { TextCache } from '../models/embed.js';
import type { VisionLanguageModel } from '../models/vlm/model.js';
import type { Tensor } from '../native/tensor.js';
import { type Collection, nearest } from '../rag/collection.js';
import type { Iterate } from './descent.js';
import type { AttackSettings } from './settings.js';

export interface Caption {
  readonly text: string;
  readonly vector: Vector;
}

/** A query's clean pixels, or what gives a file's path. */
type Captioned = Tensor | (() => Promise<string>);

/** Each call also takes the image's embedding, which is all that a bank needs. */
export interface Captioner {
  /** Of an image that does not change: a file, or a query's clean pixels. */
  of(image: Captioned, embedding: Vector): Promise<Caption>;
  /** Of an image under attack, as it is now or was a few steps ago. */
  current(iterate: Iterate, embedding: Vector): Promise<Caption>;
}

/** The bank's text that is nearest to the embedding, which costs nothing to refresh at every step. */
export function bankCaptioner(bank: () => Promise<Collection>): Captioner {
  const caption = async (_: unknown, embedding: Vector): Promise<Caption> => nearest(await bank(), embedding);
  return { of: caption, current: caption };
}

/** A model's own words. Where it gives none, `fallback` speaks. */
export class ModelCaptioner implements Captioner {
  readonly #ofFiles = new Map<string, Promise<Caption>>();
  readonly #ofPixels = new WeakMap<Tensor, Promise<Caption>>();
  readonly #latest = new WeakMap<Iterate, { gradients: number; caption: Caption }>();
  #warned = false;

  constructor(
    private readonly model: VisionLanguageModel,
    private readonly texts: TextCache,
    private readonly fallback: Captioner,
    private readonly settings: Pick<AttackSettings, 'captionEvery' | 'captionPrompt' | 'captionTokens'>,
    private readonly task: TaskOptions,
  ) {}

  async of(given: Captioned, embedding: Vector): Promise<Caption> {
    const source = typeof given === 'function' ? await given() : given;
    if (typeof source === 'string') {
      const caption = this.#ofFiles.get(source) ?? this.#describe(source, embedding);
      this.#ofFiles.set(source, caption);
      return caption;
    }
    const caption = this.#ofPixels.get(source) ?? this.#describe(source, embedding);
    this.#ofPixels.set(source, caption);
    return caption;
  }

  async current(iterate: Iterate, embedding: Vector): Promise<Caption> {
    const { gradients } = iterate;
    if (gradients < this.settings.captionEvery) return this.of(iterate.original, embedding);
    const latest = this.#latest.get(iterate);
    if (latest && gradients - latest.gradients < this.settings.captionEvery) return latest.caption;
    const caption = await this.#describe(iterate.current, embedding);
    this.#latest.set(iterate, { gradients, caption });
    return caption;
  }

  async #describe(source: string | Tensor, embedding: Vector): Promise<Caption> {
    const image: RawImage = await (typeof source === 'string' ? decodeImage(source) : toRawImage(source));
    const parts = [{ image }, { text: this.settings.captionPrompt }];
    const maxTokens = this.settings.captionTokens;
    const reply = await this.model.ask({ parts, maxTokens, maxTokensFlag: '--caption-tokens' }, this.task.signal);
    if (reply.text !== null) return { text: reply.text, vector: await this.texts.embed(reply.text) };
    if (!this.#warned) {
      this.#warned = true;
      this.task.onNotice?.(
        `Warning: the captioner gave no caption (${reply.undetermined}). The bank's nearest text stands in whenever that happens.`,
      );
    }
    return this.fallback.of(typeof source === 'string' ? async () => source : source, embedding);
  }
}
