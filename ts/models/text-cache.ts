import { at, keepLatest } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { Vector } from '../metrics/vectors.js';
import { embedTexts } from './embed.js';
import type { Encoder } from './encoder.js';
import type { Precision } from './tower.js';

/** About 25 MB at 768 dimensions. */
const CAPACITY = 8192;

/** Text embeddings, of which the latest are kept. Questions repeat, and so do captions from step to step. */
export class TextCache {
  readonly #known = new Map<string, Vector>();

  constructor(
    private readonly encoder: Encoder,
    private readonly precision: Precision,
  ) {}

  async embed(text: string, task: TaskOptions = {}): Promise<Vector> {
    return this.#known.get(text) ?? at((await this.embedAll([text], 'texts', task)).embeddings, 0);
  }

  async embedAll(
    texts: readonly string[],
    what: string,
    task: TaskOptions,
  ): Promise<{ embeddings: Vector[]; cut: number }> {
    const result = await embedTexts(this.encoder, texts, { ...task, precision: this.precision, what });
    for (const [index, text] of texts.entries()) this.#known.set(text, at(result.embeddings, index));
    keepLatest(this.#known, CAPACITY);
    return result;
  }
}
