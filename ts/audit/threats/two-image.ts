/** The paper's threat: as `query`, and the generator gets an altered image of its own. */

import type { AttackComponent } from '../../attacks/attack.js';
import { Perturbation } from '../../attacks/perturbation.js';
import { ATTACKS } from '../../attacks/registry.js';
import { contentPin, kind, option, type Parsed, type Pins } from '../../base/schema.js';
import { those } from '../../base/wording.js';
import { query, queryThreat } from './query.js';
import type { ThreatComponent } from './threat.js';

const options = {
  generatorPerturbation: option(kind.path(), {
    argument: '<file>',
    help: "for two-image: what is added to its image (default: an attack's own file, or the built-in one)",
    pin: 'content',
    worker: 'copy',
    exclusive: true,
  }),
};

export const twoImage: ThreatComponent<'two-image', typeof options, Parsed<typeof options>> = {
  name: 'two-image',
  summary: 'the generator gets an image of its own too',
  options,
  defaults: { ...query.defaults, generator: 'local' },
  refusals: ({ target, models }) =>
    those(
      [target !== undefined, 'A service takes one image. Leave out --threat two-image, or --target.'],
      [!models.generator, '--threat two-image needs a generator. Leave out --generator none.'],
    ),
  async open(spec, inputs, faults) {
    const file =
      spec.generatorPerturbation ??
      ATTACKS.map((attack: AttackComponent) => attack.perturbationFile?.(spec)).find(Boolean);
    const second = await faults.attempt(() => (file === undefined ? Perturbation.builtIn() : Perturbation.read(file)));
    return {
      ...queryThreat(spec, inputs, second),
      config: { generatorPerturbation: file },
      // A baseline sends its one image to both.
      attackPins: ({ baseline }): Pins =>
        baseline || !second ? {} : { '--generator-perturbation': contentPin(second.digest) },
    };
  },
};
