import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { keepLatest } from '../../../base/arrays.js';
import type { RawImage } from '../../../image/picture.js';

/** About 220 images for SmolVLM-256M. */
const MOST_BYTES = 32 << 20;
const PIECE = 2 << 20;

async function digestOf({ width, height, data }: RawImage): Promise<string> {
  const hash = createHash('sha256').update(`${width}×${height}`);
  for (let offset = 0; offset < data.length; offset += PIECE) {
    await setImmediate();
    hash.update(data.subarray(offset, offset + PIECE));
  }
  return hash.digest('hex');
}

/** The features of the images seen last, by their content. The tower is most of an answer's cost. */
export class FeatureCache {
  /** The least recently used comes first. */
  readonly #held = new Map<string, Float32Array>();

  constructor(private readonly mostBytes = MOST_BYTES) {}

  async get(picture: RawImage, compute: () => Promise<Float32Array>): Promise<Float32Array> {
    const key = await digestOf(picture);
    const features = this.#held.get(key) ?? (await compute());
    this.#held.delete(key);
    this.#held.set(key, features);
    keepLatest(this.#held, this.mostBytes / features.byteLength);
    return features;
  }

  clear(): void {
    this.#held.clear();
  }
}
