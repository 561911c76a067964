/** Idefics3's image processor, without splitting. It resizes twice, and rounds to levels in between. */
import { z } from 'zod';
import type { TaskOptions } from '../../../base/task.js';
import { resizeStage } from '../../../filters/stages.js';
import { chain, type Stage } from '../../../graph/stage.js';
import type { PreprocessPlan } from '../../../native/pixels.js';
import type { ModelSource } from '../../hub/source.js';
import { modelError } from '../../json.js';
import { preprocessStage, readProcessor } from '../../preprocessor.js';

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

/** From an image's own levels to the tower's input, [1, 3, side, side], with the backward pass. */
export function prepareStage({ first, side, ...levels }: Processing): Stage {
  const square = { height: side, width: side };
  const between = resizeStage(levels.filter, (own) => {
    const [height, width] = firstSize([own.height, own.width], first);
    return { height, width };
  });
  return chain([between, preprocessStage({ ...levels, resize: square, crop: square })]);
}
