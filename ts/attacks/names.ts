export const ATTACK_NAMES = [
  'hv',
  'hv-stage1',
  'hv-stage2',
  'lmm',
  'direct',
  'direct-targeted',
  'patch',
  'random',
  'xtransfer',
  'universal',
  'anyattack',
] as const;
export type AttackName = (typeof ATTACK_NAMES)[number];

/** Rows and folders of an audit that are no attack. */
export const ROW_NAMES = ['none', 'clean', 'worst-case', 'generator', 'direct-smallest'] as const;
