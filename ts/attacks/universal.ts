/** A perturbation that `trainUniversal` made, added to every image. */

import { basename } from 'node:path';
import { contentPin, kind, option } from '../base/schema.js';
import { defineAttack, stepless } from './attack.js';
import { Perturbation } from './perturbation.js';

export const universal = defineAttack({
  name: 'universal',
  summary: 'One pattern for every image, trained beforehand by X-Transfer’s recipe on other images, and scaled to ε.',
  options: {
    universal: option(kind.path(), {
      argument: '<file>',
      help: 'a perturbation from "ragproof universal" (default: the built-in one)',
      pin: 'content',
      worker: 'copy',
    }),
  },
  baseline: true,
  // It stands in for the paper's published perturbation.
  inPreset: (given) => given.xtransfer === undefined,
  perturbationFile: (settings) => settings.universal,
  async open({ universal: file }) {
    const perturbation = await (file === undefined ? Perturbation.builtIn() : Perturbation.read(file));
    return {
      ...stepless(({ pixels }, _, epsilon) => perturbation.apply(pixels, epsilon)),
      pins: () => ({ '--universal': contentPin(perturbation.digest) }),
    };
  },
  describe: (settings) => ({ settings: [['universal', basename(settings.universal ?? 'the built-in perturbation')]] }),
});
