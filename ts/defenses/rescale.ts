/**
 * Xie et al.'s random resizing and padding. They enlarge an image and pad it with black to a fixed larger size. Scaled
 * back to the upload's size, that is a shrunken image at a random place, which takes one resize and not two.
 */
import { at } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import { BILINEAR, fitStage, randomBox } from '../filters/fit.js';
import type { Stage } from '../graph/stage.js';
import type { Defense } from './defense.js';
import type { Spec } from './spec.js';

/** The setting is the most that a side shrinks, in percent. Their 299 px within 331 is about 10. */
export function rescale({ name, setting }: Spec): Defense {
  const through = (drawsOf: (item: number) => Draws): Stage =>
    fitStage(BILINEAR, (whole, item) => ({ whole, box: randomBox(whole, setting / 100, drawsOf(item)) }));
  return {
    name,
    identity: name,
    random: true,
    async apply(uploads, scope, signal) {
      signal?.throwIfAborted();
      const pictures = uploads.map(({ pixels }) => pixels);
      const { outputs } = await through((item) => at(uploads, item).draws)(pictures, scope);
      return outputs.map((pixels) => ({ pixels, rejected: false }));
    },
    awareness: async () => ({ through }),
    [Symbol.dispose](): void {},
  };
}
