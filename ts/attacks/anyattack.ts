/** AnyAttack: a decoder turns the reference image into a perturbation, in one pass. */

import { basename } from 'node:path';
import { lazy } from '../base/lazy.js';
import { contentPin, kind, option } from '../base/schema.js';
import { readPixels } from '../image/pixels.js';
import { AnyAttackDecoder } from './anyattack-decoder.js';
import { defineAttack, publishedFile, stepless } from './attack.js';

const OF_DECODER = { pin: 'content', worker: 'own' } as const;

export const anyattack = defineAttack({
  name: 'anyattack',
  summary: 'AnyAttack: a trained decoder turns an unlike image into a perturbation, in one pass.',
  options: {
    anyattack: option(kind.path(), { ...OF_DECODER, argument: '<file>', help: "AnyAttack's decoder, as ONNX" }),
    anyattackEncoder: option(kind.path(), {
      ...OF_DECODER,
      argument: '<model>',
      help: 'the model whose embedding that decoder reads (default: CLIP ViT-B/32)',
    }),
  },
  baseline: true,
  inPaper: true,
  references: 'files',
  inPreset: (given) => given.anyattack !== undefined,
  open(settings, environment) {
    const file = publishedFile('anyattack', settings.anyattack);
    const decoder = lazy(async () =>
      environment.scope.own(await AnyAttackDecoder.open(file, settings.anyattackEncoder, environment)),
    );
    return {
      ...stepless(async ({ pixels, embedding }, attacker, epsilon) => {
        using reference = await readPixels(await (await attacker.referenceFor(embedding)).file());
        return await (await decoder()).perturb(pixels, reference, epsilon);
      }),
      pins: async () => ({ "anyattack's decoder with its weights and encoder": contentPin((await decoder()).digest) }),
      prepare: async (attacker) => [await decoder(), await attacker.references()],
    };
  },
  describe: (settings) => ({ settings: [['anyattack', basename(settings.anyattack ?? '')]] }),
});
