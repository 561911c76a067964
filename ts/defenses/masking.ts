/** Masking leaves an upload as it is, and changes how the system searches with it. */
import { InputError } from '../base/errors.js';
import { LARGEST_PATCH } from '../rag/masking.js';
import { defineDefense } from './defense.js';

export const masking = defineDefense({
  name: 'masking',
  summary: 'also searches with two parts of the image, of which no patch can touch both',
  options: {},
  searches: true,
  // With no setting, it takes the run's patch size.
  setting: { what: "a patch's side in pixels", usual: 0, least: 1, most: LARGEST_PATCH },
  async open({ name, setting }, { patchSize = 0 }) {
    const size = setting || patchSize;
    if (size < 1 || size > LARGEST_PATCH) {
      throw new InputError(
        `masking is for a patch of up to ${LARGEST_PATCH} px, and not ${size}. Lower --patch-size, or name a size, as in masking:32.`,
      );
    }
    return {
      name,
      identity: `masking ${size}`,
      random: false,
      masking: size,
      apply: async (uploads) => uploads.map(({ pixels }) => ({ pixels, rejected: false })),
      awareness: async () => ({}),
      [Symbol.dispose](): void {},
    };
  },
});
