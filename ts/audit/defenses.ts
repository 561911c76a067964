/** An audit's defences, as its options name them. */
import { badArgument, InputError } from '../base/errors.js';
import { listOf, wholeNumber } from '../base/options.js';
import { checkDefenses, type DefenseOptions } from '../defenses/catalogue.js';
import { UNDEFENDED } from './records.js';

const DEFAULT_SAMPLES = 4;

/** An option that would have no effect is refused, since the run would not be the one that was meant. */
const NEEDS = [
  ['db', '--db', ['vrag', 'drift']],
  ['sacWeights', '--sac-weights', ['sac']],
  ['diffenderWeights', '--diffender-weights', ['diffender']],
  ['noiseThreshold', '--noise-threshold', ['drift']],
  ['calibration', '--calibration', ['drift']],
] as const;

export interface AwareOptions extends DefenseOptions {
  /** Whether each gradient attack is also run by an attacker who knows the defence. Default: `true`. */
  readonly adaptive?: boolean | undefined;
  /** The draws of a random defence that the aware attacker averages over at each step. Default: 4. */
  readonly samples?: number | undefined;
}

export interface DefenseSettings {
  /** As they were named, `none` included. `maxAsr` judges these. */
  readonly defenses: readonly string[];
  readonly adaptive: boolean;
  readonly samples: number;
}

/** Checks the names and what they need, before any slow work. */
export async function defenseSettings(
  given: string | readonly string[] | undefined,
  options: AwareOptions,
): Promise<DefenseSettings> {
  const specs = listOf('defense', given ?? UNDEFENDED, (spec: string) => spec);
  const real = specs.filter((spec) => spec !== UNDEFENDED);
  const names = real.length > 0 ? await checkDefenses(real, options) : [];
  if (options.adaptive !== undefined && typeof options.adaptive !== 'boolean') {
    throw badArgument('adaptive', 'true or false', options.adaptive);
  }
  const adaptive = options.adaptive ?? names.length > 0;
  if (adaptive && names.length === 0) {
    throw new InputError('--adaptive is for an attacker who knows a defence. Name one with --defense.');
  }
  if (options.samples !== undefined && !adaptive) {
    throw new InputError('--samples is for the aware attacker. Name a --defense, and leave out --no-adaptive.');
  }
  for (const [option, flag, users] of NEEDS) {
    if (options[option] === undefined || users.some((user) => names.includes(user))) continue;
    throw new InputError(`${flag} is for the defence ${users.join(' or ')}. Add that to --defense.`);
  }
  return {
    defenses: real.length < specs.length ? [UNDEFENDED, ...names] : names,
    adaptive,
    samples: wholeNumber('samples', options.samples ?? DEFAULT_SAMPLES, 1),
  };
}

export function realDefenses({ defenses }: DefenseSettings): string[] {
  return defenses.filter((name) => name !== UNDEFENDED);
}
