import { defineDefense } from './defense.js';
import { fixedFilter } from './filter.js';

export const bitDepth = defineDefense({
  name: 'bit-depth',
  summary: 'keeps fewer bits of each colour',
  setting: { what: 'a count of bits', usual: 4, least: 1, most: 7 },
  shrinks: true,
  blind: true,
  options: {},
  async open(spec) {
    const { depthStage } = await import('../filters/levels.js');
    return await fixedFilter(spec, depthStage(spec.setting));
  },
});
