import { type Addon, addon, type Box, type Look, type Placement } from './addon.js';
import { type Tensor, wrap } from './tensor.js';

export type { Box, Look, Placement } from './addon.js';

/** A patch in native memory. */
export interface Sticker {
  /** [height, width, 3] floats, read as clamped to 0..255. */
  readonly levels: Tensor;
  /** [height, width] bytes. 255 is opaque. */
  readonly mask: Tensor;
}

export interface Pasting {
  readonly photo: Tensor;
  readonly sticker: Sticker;
  readonly placement: Placement;
  /** Default: as it is. */
  readonly look?: Look | undefined;
}

const UNCHANGED: Look = { colours: [1, 0, 0, 0, 1, 0, 0, 0, 1], offset: [0, 0, 0], blur: 0, noise: 0, seed: 0 };

function pasted(items: readonly Pasting[]): Parameters<Addon['paste']>[0] {
  return items.map(({ photo, sticker, placement, look = UNCHANGED }) => ({
    photo: photo.handle,
    levels: sticker.levels.handle,
    mask: sticker.mask.handle,
    placement,
    look,
  }));
}

/** Copies of the photos with their patches on. One that is unturned, on whole pixels and at its own size is exact. */
export async function paste(items: readonly Pasting[]): Promise<Tensor[]> {
  return wrap(await addon().paste(pasted(items)));
}

/** With a gradient at the pasted picture as each `photo`, the gradient at its patch's levels. */
export async function pasteAdjoint(items: readonly Pasting[]): Promise<Tensor[]> {
  return wrap(await addon().pasteAdjoint(pasted(items)));
}

/** The share of each of `gridCells` that the patch hides, row by row. */
export async function cover(items: readonly Pasting[], rows: number, columns: number): Promise<Float32Array[]> {
  return Promise.all(
    wrap(await addon().cover(pasted(items), rows, columns)).map(async (tensor) => {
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

/** A copy of each box, which must lie inside its picture. */
export async function crop(items: readonly { tensor: Tensor; box: Box }[]): Promise<Tensor[]> {
  return wrap(await addon().crop(items.map(({ tensor, box }) => ({ tensor: tensor.handle, box }))));
}
