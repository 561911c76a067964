/**
 * Xie et al.'s random resizing and padding. They enlarge an image and pad it with black to a fixed larger size. Scaled
 * back to the upload's size, that is a shrunken image at a random place, which takes one resize and not two.
 */
import { BILINEAR, fitStage, randomBox } from '../filters/stages.js';
import { defineDefense } from './defense.js';
import { randomFilter } from './filter.js';

export const rescale = defineDefense({
  name: 'rescale',
  summary: 'shrinks the upload at random, and pads it with black',
  // The most that a side shrinks. Their 299 px within 331 is about 10.
  setting: { what: 'a percentage', usual: 10, least: 1, most: 90 },
  blind: true,
  options: {},
  open: async (spec) =>
    randomFilter(spec, (drawsOf) =>
      fitStage(BILINEAR, (whole, item) => ({ whole, box: randomBox(whole, spec.setting / 100, drawsOf(item)) })),
    ),
});
