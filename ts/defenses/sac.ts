/** SAC (Liu et al. 2022, "Segment and Complete"): segment the patch, complete its shape to squares, and blank those. */
import { kind, option } from '../base/schema.js';
import { defineDefense } from './defense.js';

export const sac = defineDefense({
  name: 'sac',
  summary: 'segments a patch, completes its shape to squares, and blanks those',
  options: {
    /** For `sac`: the folder of its ONNX weights. */
    sacWeights: option(kind.path(), {
      argument: '<dir>',
      help: "folder of SAC's ONNX weights",
      pin: 'content',
      worker: 'own',
    }),
  },
  check: async ({ sacWeights }) => (await import('./sac/defense.js')).readSac(sacWeights),
  open: async (_, { sacWeights }, task) => (await import('./sac/defense.js')).openSac(sacWeights, task),
});
