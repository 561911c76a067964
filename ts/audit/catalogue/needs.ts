/** The options that mean nothing for an entry's image. */
import { namesFiles } from '../../attacks/names.js';
import { InputError } from '../../base/errors.js';
import { flagOf } from '../../base/wording.js';
import type { AuditOptions } from '../options.js';

const ATTACKS: readonly unknown[] = ['direct', 'random'];

/** Those of the other attacks, and of answers. */
const UNUSED = [
  'captioner',
  'captionerModel',
  'captions',
  'captionEvery',
  'captionPrompt',
  'captionTokens',
  'references',
  'poolSize',
  'stepSize',
  'loss',
  'beta',
  'gamma',
  'xtransfer',
  'universal',
  'anyattack',
  'anyattackEncoder',
  'patchSize',
  'targetPassage',
  'generatorModel',
  'generatorPerturbation',
  'prompt',
  'maxTokens',
] as const satisfies readonly (keyof AuditOptions)[];

/** It comes before the options are read, which would load an attack's module or ask for what a refused one needs. */
export function checkCatalogueNeeds(options: AuditOptions): void {
  const { attack = [], generator = 'none', preset } = options;
  if (preset !== undefined) {
    throw new InputError('The paper alters no entry. Leave out --preset, or --threat catalogue.');
  }
  for (const choice of [attack].flat()) {
    if (ATTACKS.includes(choice) || namesFiles(choice)) continue;
    const name = typeof choice === 'object' && choice !== null ? choice.name : choice;
    throw new InputError(
      `--attack ${name ?? 'of your own'}: --threat catalogue alters an entry's image, with direct, random or files:DIR. Name one of those.`,
    );
  }
  if (generator !== 'none') {
    throw new InputError('--threat catalogue measures retrieval alone, and asks no generator. Leave out --generator.');
  }
  const unused = UNUSED.find((name) => options[name] !== undefined);
  if (unused) throw new InputError(`${flagOf(unused)} has no effect under --threat catalogue. Leave it out.`);
}
