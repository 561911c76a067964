/** X-Transfer (arXiv 2505.05528): one published perturbation, added to every image. */

import { basename } from 'node:path';
import { contentPin, kind, option } from '../base/schema.js';
import { defineAttack, publishedFile, stepless } from './attack.js';
import { Perturbation } from './perturbation.js';

export const xtransfer = defineAttack({
  name: 'xtransfer',
  summary: 'A universal perturbation read from a file, such as X-Transfer’s: one pattern for every image, scaled to ε.',
  options: {
    xtransfer: option(kind.path(), {
      argument: '<file>',
      help: "X-Transfer's perturbation, as safetensors, NPY or PNG",
      pin: 'content',
      worker: 'copy',
    }),
  },
  baseline: true,
  inPaper: true,
  inPreset: (given) => given.xtransfer !== undefined,
  perturbationFile: (settings) => settings.xtransfer,
  async open(settings) {
    const perturbation = await Perturbation.read(publishedFile('xtransfer', settings.xtransfer));
    return {
      ...stepless(({ pixels }, _, epsilon) => perturbation.apply(pixels, epsilon)),
      pins: () => ({ '--xtransfer': contentPin(perturbation.digest) }),
    };
  },
  describe: (settings) => ({ settings: [['xtransfer', basename(settings.xtransfer ?? '')]] }),
});
