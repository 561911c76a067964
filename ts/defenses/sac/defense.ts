/** SAC (Liu et al. 2022, "Segment and Complete"): segment the patch, complete its shape to squares, and blank those. */
import { allOf, chunks } from '../../base/arrays.js';
import type { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { threadCount } from '../../native/machine.js';
import type { Tensor } from '../../native/tensor.js';
import type { Defended, Defense } from '../defense.js';
import { above, boxesOf, covered, sizeOf } from '../learned/planes.js';
import { throughDefense } from '../learned/through.js';
import { namedFolder, Weights } from '../learned/weights.js';
import { completeShape } from './completion.js';
import { Segmenter } from './segmenter.js';

/** In logits: from an even chance to under 1%. */
const LARGE_CHANGE = 5;

/** Reads and checks the folder, and loads no weights. */
export async function readSac(folder: string | undefined, task: TaskOptions = {}): Promise<[Weights, Segmenter]> {
  const weights = await Weights.open(namedFolder('sac', folder), task);
  return [weights, await Segmenter.open(weights)];
}

export async function openSac(folder: string | undefined, task: TaskOptions = {}): Promise<Defense> {
  const [weights, segmenter] = await readSac(folder, task);

  async function defend(pixels: Tensor, scope: Scope): Promise<Defended> {
    const { logits, score } = await segmenter.segment(pixels);
    const mask = await completeShape(above(logits, 0));
    const boxes = await boxesOf(mask, sizeOf(pixels));
    if (boxes.length === 0) return { pixels, rejected: false, score, boxes };
    const black = new Float32Array(3 * mask.values.length);
    return { pixels: scope.own(await covered(pixels, mask, black)), rejected: false, score, boxes };
  }

  const apply: Defense['apply'] = async (uploads, scope, signal) => {
    const results: Defended[] = [];
    // The network takes one thread an image.
    for (const some of chunks(uploads, threadCount())) {
      signal?.throwIfAborted();
      results.push(...(await allOf(some.map(({ pixels }) => defend(pixels, scope)))));
    }
    return results;
  };

  return {
    name: 'sac',
    identity: `sac ${await weights.digest()}`,
    random: false,
    apply,
    awareness: async () => ({
      through: throughDefense(apply),
      detector: { stage: segmenter.stage, threshold: 0, scale: LARGE_CHANGE },
    }),
    [Symbol.dispose]: () => segmenter[Symbol.dispose](),
  };
}
