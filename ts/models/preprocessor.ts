/** Reads a model's image processor, and runs it as a stage. */
import { type ZodType, z } from 'zod';
import { at } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { Stage } from '../graph/stage.js';
import { type Axis, type PreprocessPlan, preprocess, preprocessAdjoint } from '../native/pixels.js';
import type { ModelSource } from './hub/source.js';
import { modelError, readModelJson } from './json.js';

const [NESTED, ALONE] = ['processor_config.json', 'preprocessor_config.json'];

/** transformers saves an image processor's settings alone in one file, or nested in another. The nested ones win. */
export async function readProcessor<T>(
  source: ModelSource,
  schema: ZodType<T>,
  task: TaskOptions,
): Promise<T | undefined> {
  if (source.files.includes(NESTED)) {
    const whole = await readModelJson(source, NESTED, z.object({ image_processor: schema.nullish() }), task);
    if (whole.image_processor) return whole.image_processor;
  }
  return source.files.includes(ALONE) ? readModelJson(source, ALONE, schema, task) : undefined;
}

interface Size {
  readonly height: number;
  readonly width: number;
}

/** How an image becomes a model's input: resize, crop the centre, rescale and normalise. */
export interface Preprocessing {
  readonly resize: Size | { readonly shortestEdge: number };
  readonly crop: Size;
  /** Whether the crop's start is rounded half to even, as by torchvision, and not down, as by transformers. */
  readonly roundsCrop?: true;
  /** Pillow's number for the filter. */
  readonly filter: number;
  readonly rescale: number;
  readonly mean: readonly number[];
  readonly deviation: readonly number[];
}

/** What an architecture's processor does where its file is silent. */
export interface ProcessorDefaults {
  readonly crops: boolean;
  /** Pillow's number for the filter, if that is not bicubic. */
  readonly filter?: number;
  readonly mean: readonly number[];
  readonly deviation: readonly number[];
}

const side = z.int().positive();
const box = z.object({ height: side, width: side });
const channels = z.union([z.number().transform((value) => [value, value, value]), z.array(z.number()).length(3)]);
const PROCESSOR = z.object({
  do_resize: z.literal(true).nullish(),
  size: z.union([side, box, z.object({ shortest_edge: side })]).nullish(),
  resample: z.int().min(1).max(5).nullish(),
  do_center_crop: z.boolean().nullish(),
  crop_size: z.union([side.transform((size) => ({ height: size, width: size })), box]).nullish(),
  do_rescale: z.boolean().nullish(),
  rescale_factor: z.number().positive().nullish(),
  do_normalize: z.boolean().nullish(),
  image_mean: channels.nullish(),
  image_std: channels.refine((values) => !values.includes(0), 'a deviation is 0').nullish(),
});

function usualSettings(source: ModelSource, task: TaskOptions): z.infer<typeof PROCESSOR> {
  task.onNotice?.(
    `${source.name} has no preprocessor_config.json, so its architecture's usual resizing and normalisation are used. If it was trained with others, copy that file beside its config.json.`,
  );
  return {};
}

export async function readPreprocessing(
  source: ModelSource,
  defaults: ProcessorDefaults,
  imageSize: number,
  task: TaskOptions,
): Promise<Preprocessing> {
  const file = (await readProcessor(source, PROCESSOR, task)) ?? usualSettings(source, task);
  const given = file.size ?? imageSize;
  const square = { height: imageSize, width: imageSize };
  const size =
    typeof given !== 'number' ? given : defaults.crops ? { shortest_edge: given } : { height: given, width: given };
  const resize = 'shortest_edge' in size ? { shortestEdge: size.shortest_edge } : size;
  const smallest = 'shortest_edge' in size ? size.shortest_edge : Math.min(size.height, size.width);
  const crop = (file.do_center_crop ?? defaults.crops) ? (file.crop_size ?? square) : resize;
  if ('shortestEdge' in crop || crop.height !== imageSize || crop.width !== imageSize || smallest < imageSize) {
    throw modelError(
      source,
      `its preprocessor does not give the ${imageSize}×${imageSize} images that the model takes. Use the files that came with the weights.`,
    );
  }
  const normalizes = file.do_normalize ?? true;
  return {
    resize,
    crop: square,
    filter: file.resample ?? defaults.filter ?? 3,
    rescale: file.do_rescale === false ? 1 : (file.rescale_factor ?? 1 / 255),
    mean: normalizes ? (file.image_mean ?? defaults.mean) : [0, 0, 0],
    deviation: normalizes ? (file.image_std ?? defaults.deviation) : [1, 1, 1],
  };
}

/** The plan for pixels of `shape`, with sizes rounded as transformers rounds them. */
export function planFor(
  { resize, crop, roundsCrop, ...rest }: Preprocessing,
  shape: readonly number[],
): PreprocessPlan {
  const [height = 0, width = 0] = shape;
  const axis = (name: keyof Size, source: number): Axis => {
    const resized =
      'shortestEdge' in resize ? Math.trunc((resize.shortestEdge * source) / Math.min(height, width)) : resize[name];
    const spare = resized - crop[name];
    return {
      source,
      resized,
      start: Math.floor(spare / 2) + Number(roundsCrop === true && spare % 4 === 3),
      size: crop[name],
    };
  };
  return { ...rest, rows: axis('height', height), columns: axis('width', width) };
}

export function preprocessStage(preprocessing: Preprocessing): Stage {
  return async (inputs, scope) => {
    const items = inputs.map((tensor) => ({ tensor, plan: planFor(preprocessing, tensor.shape) }));
    return {
      outputs: scope.ownAll(await preprocess(items)),
      pullBack: async (gradients) =>
        scope.ownAll(
          await preprocessAdjoint(gradients.map(({ item, tensor }) => ({ tensor, plan: at(items, item).plan }))),
        ),
    };
  };
}
