import { lossyStage } from '../filters/levels.js';
import type { Defense } from './defense.js';
import { filter } from './filter.js';
import type { Spec } from './spec.js';

export function jpeg(spec: Spec): Defense {
  return filter(spec, lossyStage('JPEG', spec.setting));
}
