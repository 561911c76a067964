import { depthStage } from '../filters/stages.js';
import { defineDefense } from './defense.js';
import { fixedFilter } from './filter.js';

export const bitDepth = defineDefense({
  name: 'bit-depth',
  summary: 'keeps fewer bits of each colour',
  setting: { what: 'a count of bits', usual: 4, least: 1, most: 7 },
  shrinks: true,
  blind: true,
  options: {},
  open: async (spec) => fixedFilter(spec, depthStage(spec.setting)),
});
