/** The native calls on patches: pasting, its adjoint, cropping, and the optimizer's step. */
import { type Addon, addon, type Box, type Look, type Placement } from './addon.js';
import { changing, making, makingEach, makingOnHost, type Place, type Tensor } from './tensor.js';

export type { Box, Look, Placement } from './addon.js';

/** A patch in native memory. */
export interface PatchTensors {
  /** [height, width, 3] floats, read as clamped to 0..255. */
  readonly levels: Tensor;
  /** [height, width] bytes. 255 is opaque. */
  readonly mask: Tensor;
}

export interface Pasting {
  readonly photo: Tensor;
  readonly sticker: PatchTensors;
  readonly placement: Placement;
  /** Default: as it is. */
  readonly look?: Look | undefined;
}

const UNCHANGED: Look = { colours: [1, 0, 0, 0, 1, 0, 0, 0, 1], offset: [0, 0, 0], blur: 0, noise: 0, seed: 0 };

function pasting(items: readonly Pasting[], call: Addon['paste'], make = making): Promise<Tensor[]> {
  return make(
    items.flatMap(({ photo, sticker }) => [photo, sticker.levels, sticker.mask]),
    (of) =>
      call(
        items.map(({ photo, sticker, placement, look = UNCHANGED }) => ({
          photo: of(photo),
          levels: of(sticker.levels),
          mask: of(sticker.mask),
          placement,
          look,
        })),
      ),
  );
}

/** Copies of the photos with their patches on. One that is unturned, on whole pixels and at its own size is exact. */
export function paste(items: readonly Pasting[]): Promise<Tensor[]> {
  return pasting(items, addon().paste);
}

/** With a gradient at the pasted image as each `photo`, the gradient at its patch's levels. */
export function pasteAdjoint(items: readonly Pasting[]): Promise<Tensor[]> {
  return pasting(items, addon().pasteAdjoint);
}

/** The share of each of `gridCells` that the patch hides, row by row. */
export async function cover(items: readonly Pasting[], rows: number, columns: number): Promise<Float32Array[]> {
  return Promise.all(
    (await pasting(items, (pasted) => addon().cover(pasted, rows, columns), makingOnHost)).map(async (tensor) => {
      using shares = tensor;
      return await shares.floats();
    }),
  );
}

/** The cells of a grid over pixels of `shape`, row by row. With fewer pixels than cells, neighbours share a pixel. */
export function gridCells([height = 0, width = 0]: readonly number[], rows: number, columns: number): Box[] {
  const span = (index: number, count: number, size: number): [number, number] => {
    const start = Math.floor((index * size) / count);
    return [start, Math.max(1, Math.floor(((index + 1) * size) / count) - start)];
  };
  return Array.from({ length: rows * columns }, (_, cell) => {
    const [[y, high], [x, wide]] = [
      span(Math.floor(cell / columns), rows, height),
      span(cell % columns, columns, width),
    ];
    return [x, y, wide, high];
  });
}

/** A copy of each box, which must lie inside its image. `place` brings the images to a GPU, and crops them there. */
export function crop(items: readonly { tensor: Tensor; box: Box }[], place?: Place): Promise<Tensor[]> {
  return makingEach(items, addon().crop, place);
}

/** In the order of cpp/kernels/patch_step.h. */
export const OPTIMIZERS = ['sign', 'adam', 'sgd'] as const;
type Optimizer = (typeof OPTIMIZERS)[number];

export interface PatchRule {
  readonly optimizer: Optimizer;
  /** In levels. */
  readonly rate: number;
  readonly momentum: number;
  /** The weight of total variation, beside a gradient whose mean magnitude is 1. */
  readonly smooth: number;
  /** How many steps came before this one. */
  readonly taken: number;
}

interface PatchStep extends PatchTensors {
  readonly gradient: Tensor;
  /** [2, height, width, 3] floats: the optimizer's memory, zero at first. */
  readonly moments: Tensor;
  readonly rule: PatchRule;
}

/** Moves each patch's `levels` downhill in place, within 0..255. Gives each gradient's sum of magnitudes. */
export function patchStep(items: readonly PatchStep[]): Promise<number[]> {
  return changing(
    items.flatMap(({ levels, moments }) => [levels, moments]),
    items.flatMap(({ mask, gradient }) => [mask, gradient]),
    (of) =>
      addon().patchStep(
        items.map(({ levels, mask, gradient, moments, rule }) => ({
          levels: of(levels),
          mask: of(mask),
          gradient: of(gradient),
          moments: of(moments),
          rule: { ...rule, optimizer: OPTIMIZERS.indexOf(rule.optimizer) },
        })),
      ),
  );
}
