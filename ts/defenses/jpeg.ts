import { lossyStage } from '../filters/stages.js';
import { defineDefense } from './defense.js';
import { fixedFilter } from './filter.js';

export const jpeg = defineDefense({
  name: 'jpeg',
  summary: 'compresses the upload as a JPEG',
  setting: { what: 'a quality', usual: 50, least: 1, most: 100 },
  shrinks: true,
  blind: true,
  options: {},
  open: async (spec) => fixedFilter(spec, lossyStage('JPEG', spec.setting)),
});
