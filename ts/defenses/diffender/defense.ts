/** DIFFender (Kang et al. 2024): a diffusion model finds the patch, and paints over it. */
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import type { Defended, Defense } from '../defense.js';
import { boxesOf, covered, sizeOf } from '../learned/planes.js';
import { throughDefense } from '../learned/through.js';
import { namedFolder, Weights } from '../learned/weights.js';
import { Diffusion } from './diffusion.js';
import { type Export, readDiffusionExport } from './export.js';
import { mapper, maskOf } from './localize.js';
import { type Prompt, readPrompts } from './prompts.js';
import { restore } from './restore.js';

/** A second model may lie here, since the published code localises with a text-to-image one. */
const LOCALIZER = 'localizer';

interface Folder {
  readonly weights: Weights;
  readonly painter: Export;
  readonly finder: Export;
  readonly prompts: Readonly<Record<'localize' | 'restore', Prompt>>;
}

/** Reads and checks the folder, and loads no network. */
export async function readDiffender(folder: string | undefined, task: TaskOptions = {}): Promise<Folder> {
  const weights = await Weights.open(namedFolder('diffender', folder), task);
  const painter = await readDiffusionExport(weights, '', true);
  const finder = (await weights.hasFolder(LOCALIZER)) ? await readDiffusionExport(weights, LOCALIZER, false) : painter;
  const prompts = await readPrompts(weights, { localize: finder.promptShape, restore: painter.promptShape });
  return { weights, painter, finder, prompts };
}

export async function openDiffender(folder: string | undefined, task: TaskOptions = {}): Promise<Defense> {
  const { weights, prompts, ...models } = await readDiffender(folder, task);
  // A model holds no memory until it first denoises, so a failure below leaves nothing to free.
  const loaded = new Scope();
  const painter = loaded.own(new Diffusion(models.painter));
  const finder = models.finder === models.painter ? painter : loaded.own(new Diffusion(models.finder));
  const mapOf = mapper({ diffusion: finder, prompts: await finder.embed(['', prompts.localize]) });
  const painting = { diffusion: painter, prompts: await painter.embed(['', prompts.restore]) };

  const apply: Defense['apply'] = async (uploads, scope, signal) => {
    const results: Defended[] = [];
    // One image at a time: the decoder's maps alone take gigabytes.
    for (const { pixels, draws } of uploads) {
      signal?.throwIfAborted();
      const map = await mapOf(await finder.picture(pixels), draws, signal);
      const mask = await maskOf(map, painter.model.side);
      const boxes = await boxesOf(mask, sizeOf(pixels));
      const drawn = boxes.length > 0 && (await restore(painting, await painter.picture(pixels), mask, draws, signal));
      const score = map.values.reduce((a, b) => Math.max(a, b));
      results.push({
        pixels: drawn ? scope.own(await covered(pixels, mask, drawn)) : pixels,
        rejected: false,
        score,
        boxes,
      });
    }
    return results;
  };

  return {
    name: 'diffender',
    identity: `diffender ${await weights.digest()}`,
    random: true,
    apply,
    awareness: async () => ({ through: throughDefense(apply) }),
    [Symbol.dispose]: () => loaded[Symbol.dispose](),
  };
}
