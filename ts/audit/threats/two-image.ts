/** The paper's threat: as `query`, and the generator gets an altered image of its own. */

import { type AttackComponent, stepless } from '../../attacks/attack.js';
import { generatorAttack, generatorOnly } from '../../attacks/generator.js';
import { BUILT_IN_FILE, Perturbation } from '../../attacks/perturbation.js';
import { ATTACKS } from '../../attacks/registry.js';
import { contentPin, kind, option, type Parsed, type Pins, pinsOf } from '../../base/schema.js';
import { those } from '../../base/wording.js';
import { pinnedIn } from '../fingerprints.js';
import type { RunSpec } from '../spec.js';
import { query, queryThreat } from './query.js';
import type { ThreatComponent } from './threat.js';

const BUILT_IN = 'built-in';
const PIN = '--generator-perturbation';

const options = {
  generatorPerturbation: option(kind.path(), {
    argument: '<file>',
    help: `for two-image: add this file, or ${BUILT_IN}, to the generator's image (default: an attack's own file, or craft each image)`,
    pin: 'content',
    worker: 'copy',
    exclusive: true,
  }),
};
type Own = Parsed<typeof options>;

/** The perturbation that is added to the generator's image. Without one, each image is crafted. */
function fileOf(spec: RunSpec & Own): string | undefined {
  return (
    spec.generatorPerturbation ??
    ATTACKS.map((attack: AttackComponent) => attack.perturbationFile?.(spec)).find(Boolean)
  );
}

export const twoImage: ThreatComponent<'two-image', typeof options, Own> = {
  name: 'two-image',
  summary: 'the generator gets an image of its own too',
  options,
  defaults: { ...query.defaults, generator: 'local' },
  /** The preset has the built-in perturbation unless a file is named, and so has a run that began with it. */
  async settle(spec) {
    const file = fileOf(spec);
    const beganWithIt = async (): Promise<boolean> =>
      (await pinnedIn(spec.out))[PIN] === contentPin((await Perturbation.builtIn()).digest);
    const isBuiltIn = file === undefined ? spec.preset === 'paper' || (await beganWithIt()) : file === BUILT_IN;
    return isBuiltIn ? { ...spec, generatorPerturbation: BUILT_IN_FILE } : spec;
  },
  craftsForGenerator: (spec) => fileOf(spec) === undefined,
  refusals: ({ target, models }) =>
    those(
      [target !== undefined, 'A service takes one image. Leave out --threat two-image, or --target.'],
      [!models.generator, '--threat two-image needs a generator. Leave out --generator none.'],
    ),
  async open(spec, inputs, faults) {
    const file = fileOf(spec);
    const stored = file === undefined ? undefined : await faults.attempt(() => Perturbation.read(file));
    const maker = stored
      ? stepless(({ pixels }, _, epsilon) => stored.apply(pixels, epsilon))
      : generatorAttack(spec.generatorSteps);
    const pins = stored
      ? { [PIN]: contentPin(stored.digest) }
      : { [PIN]: `none, with ${spec.generatorSteps} --generator-steps`, ...pinsOf(generatorOnly.options, spec) };
    const threat = queryThreat(spec, inputs, maker);
    return {
      ...threat,
      altered: { ...threat.altered, generatorImage: stored ? 'stored' : 'crafted' },
      config: { generatorPerturbation: file === BUILT_IN_FILE ? undefined : file, generatorCrafted: !stored },
      // A baseline sends its one image to both.
      attackPins: ({ baseline }): Pins => (baseline ? {} : pins),
    };
  },
};
