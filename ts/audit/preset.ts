import type { AttackName } from '../attacks/names.js';
import { oneOf } from '../base/options.js';
import type { AuditOptions } from './options.js';

const PRESETS = ['paper'] as const;

/** The settings of the HV-Attack paper that are not the defaults already. */
function paper(given: AuditOptions): Partial<AuditOptions> {
  const published = (['xtransfer', 'anyattack'] as const).filter((name) => given[name] !== undefined);
  const attack: AttackName[] = ['hv', 'hv-stage1', 'hv-stage2', 'lmm', 'random', ...published];
  const answers = given.generator !== 'none';
  const { generator = 'local', generatorModel } = answers ? given : {};
  const hasCaptions = given.captions !== undefined || given.captioner !== undefined;
  return {
    attack: given.xtransfer === undefined ? [...attack, 'universal'] : attack,
    fusion: 'raw',
    questionWeight: 1,
    precision: 'float32',
    k: [5, 10],
    threat: answers ? 'two-image' : 'query',
    ...(given.attack === undefined && { randomEpsilon: [8, 16, 32, 64] }),
    ...(!hasCaptions && { captioner: generator, captionerModel: generatorModel }),
  };
}

/** The preset fills in what the caller left out. The report lists whatever then differs from the paper. */
export function withPreset(options: AuditOptions): AuditOptions {
  if (options.preset === undefined) return options;
  oneOf('preset', options.preset, PRESETS);
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return { ...options, ...paper(options), ...Object.fromEntries(given) };
}
