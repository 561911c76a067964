/** Idefics3's image processor, without splitting. It resizes twice, and rounds to levels in between. */
import { z } from 'zod';
import { at } from '../../../base/arrays.js';
import { Scope } from '../../../base/scope.js';
import type { TaskOptions } from '../../../base/task.js';
import { ANY_LENGTH, type Graph, input, type Node, type Value } from '../../../graph/graph.js';
import { single } from '../../../graph/ops.js';
import type { RawImage } from '../../../image/image.js';
import { toPixels } from '../../../image/pixels.js';
import { DATA_TYPES } from '../../../native/addon.js';
import { type PreprocessPlan, preprocess } from '../../../native/pixels.js';
import type { Session } from '../../../native/session.js';
import type { Tensor } from '../../../native/tensor.js';
import type { ModelSource } from '../../hub/source.js';
import { modelError } from '../../json.js';
import { readProcessor } from '../../preprocessor.js';

type Size = readonly [height: number, width: number];
type Levels = Omit<PreprocessPlan, 'rows' | 'columns'>;

export interface Processing extends Levels {
  /** What the first resize gives: a size, or the length of the longer side. */
  readonly first: Size | number | undefined;
  readonly side: number;
}

const LONGEST_SIDE = 4096;
const UNCHANGED = { rescale: 1, mean: [0, 0, 0], deviation: [1, 1, 1] };

const length = z.int().positive();
const edge = z.object({ longest_edge: length }).transform((size) => size.longest_edge);
const box = z.object({ height: length, width: length }).transform((size): Size => [size.height, size.width]);
const channels = z.union([z.number().transform((value) => [value, value, value]), z.array(z.number()).length(3)]);
const PROCESSOR = z.object({
  do_resize: z.boolean().default(true),
  size: z.union([edge, box]).default(4 * 364),
  max_image_size: edge.default(364),
  resample: z.int().min(1).max(5).default(1),
  do_rescale: z.boolean().default(true),
  rescale_factor: z
    .number()
    .positive()
    .default(1 / 255),
  do_normalize: z.boolean().default(true),
  image_mean: channels.default([0.5, 0.5, 0.5]),
  image_std: channels.refine((values) => !values.includes(0), 'a deviation is 0').default([0.5, 0.5, 0.5]),
});

export async function readProcessing(source: ModelSource, side: number, task: TaskOptions): Promise<Processing> {
  const file = await readProcessor(source, PROCESSOR, task);
  if (!file)
    throw modelError(source, 'the model has no preprocessor_config.json. Save its processor beside the weights.');
  if (file.max_image_size !== side) {
    throw modelError(
      source,
      `its preprocessor does not give the ${side}×${side} images that config.json names. Use the files that came with the weights.`,
    );
  }
  return {
    first: file.do_resize ? file.size : undefined,
    side,
    filter: file.resample,
    rescale: file.do_rescale ? file.rescale_factor : UNCHANGED.rescale,
    mean: file.do_normalize ? file.image_mean : UNCHANGED.mean,
    deviation: file.do_normalize ? file.image_std : UNCHANGED.deviation,
  };
}

function withLongerSide([height, width]: Size, longer: number, round: (side: number) => number): Size {
  const aspect = width / height;
  const shorter = Math.max(1, round(Math.trunc(width >= height ? longer / aspect : longer * aspect)));
  return width >= height ? [shorter, longer] : [longer, shorter];
}

function firstSize(size: Size, first: Processing['first']): Size {
  if (typeof first !== 'number') return first ?? size;
  const even = withLongerSide(size, first, (side) => side + (side % 2));
  return Math.max(...even) > LONGEST_SIDE ? withLongerSide(even, LONGEST_SIDE, (side) => side) : even;
}

/** Whole numbers as [1, 3, height, width] floats, to [height, width, 3] levels. It needs no lowering. */
export function levelsGraph(): Graph {
  const planes = input([1, 3, ANY_LENGTH, ANY_LENGTH]);
  const bytes = single('Cast', [planes], planes.shape, { to: DATA_TYPES.uint8 });
  const squeezed = single('Squeeze', [bytes, { shape: [1], type: 'int64', literal: [0] }], planes.shape.slice(1));
  const outputs: Value[] = [];
  const node: Node = { op: 'Transpose', inputs: [squeezed], outputs, attributes: { perm: [1, 2, 0] } };
  outputs.push({ shape: [ANY_LENGTH, ANY_LENGTH, 3], type: 'uint8', node });
  return { inputs: [planes], outputs };
}

async function resize(tensor: Tensor, [height, width]: Size, levels: Levels): Promise<Tensor> {
  const rows = { source: at(tensor.shape, 0), resized: height, start: 0, size: height };
  const columns = { source: at(tensor.shape, 1), resized: width, start: 0, size: width };
  return at(await preprocess([{ tensor, plan: { ...levels, rows, columns } }]), 0);
}

/** The tower's input, [1, 3, side, side]. `toLevels` runs `levelsGraph`. */
export async function prepare(image: RawImage, processing: Processing, toLevels: Session): Promise<Tensor> {
  const { first, side, ...levels } = processing;
  using scope = new Scope();
  let pixels = scope.own(await toPixels(image));
  const between = firstSize([image.height, image.width], first);
  if (between[0] !== image.height || between[1] !== image.width) {
    using planes = await resize(pixels, between, { ...levels, ...UNCHANGED });
    pixels = at(scope.ownAll((await toLevels.run([[planes]])).flat()), 0);
  }
  return await resize(pixels, [side, side], levels);
}
