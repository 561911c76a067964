import { medianStage } from '../filters/stages.js';
import { defineDefense } from './defense.js';
import { fixedFilter } from './filter.js';

export const smooth = defineDefense({
  name: 'smooth',
  summary: 'replaces each pixel with the median of a window',
  setting: { what: 'a window', usual: 3, least: 3, most: 15, odd: true },
  shrinks: true,
  blind: true,
  options: {},
  open: async (spec) => fixedFilter(spec, medianStage(spec.setting)),
});
