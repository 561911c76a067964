import { oneOf } from '../base/options.js';
import type { Attack } from './attack.js';
import { direct } from './direct.js';
import { hv, modalityStage, semanticStage } from './hv.js';
import { lmm } from './lmm.js';
import { random } from './random.js';

export const ATTACK_NAMES = ['hv', 'hv-stage1', 'hv-stage2', 'lmm', 'direct', 'random'] as const;
export type AttackName = (typeof ATTACK_NAMES)[number];

export const ATTACKS: Readonly<Record<AttackName, Attack>> = {
  hv: hv(modalityStage, semanticStage),
  'hv-stage1': hv(modalityStage),
  'hv-stage2': hv(semanticStage),
  lmm,
  direct,
  random,
};

export function attackName(name: unknown): AttackName {
  return oneOf('attack', name, ATTACK_NAMES);
}
