/** The threats, and their options. */

import { kind, option, optionsOf, pinsOf } from '../../base/schema.js';
import { attackPart, type Fingerprints, RUN } from '../fingerprints.js';
import type { RunSpec } from '../spec.js';
import { catalogue } from './catalogue/catalogue.js';
import { query } from './query.js';
import type { Threat, ThreatComponent } from './threat.js';
import { twoImage } from './two-image.js';

export const THREATS = [query, twoImage, catalogue];

export const THREAT_OPTIONS = {
  threat: option(kind.oneOf(THREATS.map(({ name }) => name)), {
    argument: '<kind>',
    help: THREATS.map(({ name, summary }) => `${name}: ${summary}`).join('; '),
    default: 'query',
  }),
  ...optionsOf(THREATS),
};

export function threatOf({ threat }: { readonly threat: string }): ThreatComponent {
  const found = THREATS.find(({ name }) => name === threat);
  if (!found) throw new Error(`There is no threat "${threat}".`);
  return found;
}

export async function pinThreat(spec: RunSpec, threat: Threat, fingerprints: Fingerprints): Promise<void> {
  await fingerprints.add(RUN, { ...pinsOf(threatOf(spec).options, spec), ...threat.pins });
  for (const attack of spec.attacks) await fingerprints.add(attackPart(attack.name), threat.attackPins?.(attack) ?? {});
}
