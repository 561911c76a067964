import { medianStage } from '../filters/levels.js';
import type { Defense } from './defense.js';
import { filter } from './filter.js';
import type { Spec } from './spec.js';

export function smooth(spec: Spec): Defense {
  return filter(spec, medianStage(spec.setting));
}
