/** DIFFender (Kang et al. 2024): a diffusion model finds the patch, and paints over it. */
import { kind, option } from '../base/schema.js';
import { defineDefense } from './defense.js';

export const diffender = defineDefense({
  name: 'diffender',
  summary: 'finds a patch with a diffusion model, and paints over it',
  options: {
    /** For `diffender`: the folder of its ONNX weights. */
    diffenderWeights: option(kind.path(), {
      argument: '<dir>',
      help: "folder of DIFFender's ONNX weights",
      pin: 'content',
      worker: 'own',
    }),
  },
  check: async ({ diffenderWeights }) => (await import('./diffender/folder.js')).readDiffender(diffenderWeights),
  open: async (_, { diffenderWeights }, task) =>
    (await import('./diffender/defense.js')).openDiffender(diffenderWeights, task),
});
