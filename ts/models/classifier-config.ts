/** Reads the config.json that timm or transformers writes for a classifier, and finds its family. */
import { z } from 'zod';
import { range } from '../base/arrays.js';
import type { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { Checkpoint } from './checkpoint.js';
import { EFFICIENTNET } from './families/efficientnet.js';
import type { ClassifierFamily, Network } from './families/family.js';
import { RESNET } from './families/resnet.js';
import { VIT } from './families/vit.js';
import type { ModelSource } from './hub/source.js';
import { modelError, parseModelJson, readModelJson } from './json.js';
import { type Preprocessing, readPreprocessing, readProcessor } from './preprocessor.js';

export const CLASSIFIER_FAMILIES: readonly ClassifierFamily[] = [RESNET, EFFICIENTNET, VIT];

/** What a checkpoint's small files say. They come first, so that a model is refused before its weights are fetched. */
export interface Description {
  readonly side: number;
  readonly colours: Omit<Preprocessing, 'resize' | 'crop'>;
  readonly labels: readonly string[] | undefined;
  network(weights: Checkpoint): Network;
}

function unsupported(source: ModelSource, what: string): InputError {
  const from = (library: 'timm' | 'transformers'): string => {
    const titles = CLASSIFIER_FAMILIES.flatMap((family) => family[library]?.titles ?? []);
    return `a ${new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(titles)} from ${library}`;
  };
  return modelError(source, `${what} is not a supported classifier. Use ${from('timm')}, or ${from('transformers')}.`);
}

/** Numbered as in Pillow. */
const FILTERS = { lanczos: 1, bilinear: 2, bicubic: 3, box: 4, hamming: 5 } as const;

/** The arguments that change only the weights' shapes, or only training. Any other could change the logits unseen. */
const HARMLESS =
  /^(layers|channels|cardinality|base_width|stem_width|num_features|(channel|depth)_multiplier|img_size|patch_size|embed_dim|depth|num_heads|mlp_ratio|qkv_bias|num_classes|in_chans|global_pool|zero_init_last|\w*drop\w*_rate)$/;

const size = z.int().positive();
const square = z.union([size, z.tuple([size, size]).transform(([height]) => height)]);
const TIMM_CONFIG = z.object({
  architecture: z.string(),
  global_pool: z.string().nullish(),
  label_names: z.array(z.string()).optional().catch(undefined),
  model_args: z.looseObject({ num_heads: size.optional(), img_size: square.optional() }).default({}),
  pretrained_cfg: z.object({
    input_size: z.tuple([z.literal(3), size, size]),
    interpolation: z.enum(Object.keys(FILTERS) as (keyof typeof FILTERS)[]).default('bicubic'),
    mean: z.array(z.number()).length(3),
    std: z.array(z.number().positive()).length(3),
  }),
});

function describeTimm(source: ModelSource, architecture: string, json: unknown): Description {
  const family = CLASSIFIER_FAMILIES.find(({ timm }) => timm?.architectures.test(architecture))?.timm;
  if (!family) throw unsupported(source, `timm's ${architecture}`);
  const { global_pool, label_names, model_args, pretrained_cfg } = parseModelJson(
    source,
    'config.json',
    TIMM_CONFIG,
    json,
  );
  const altered =
    (model_args.global_pool ?? global_pool ?? family.pooling) !== family.pooling
      ? 'global_pool'
      : Object.keys(model_args).find((name) => !HARMLESS.test(name));
  if (altered) throw unsupported(source, `${architecture} with its own "${altered}"`);
  const { input_size, interpolation, mean, std } = pretrained_cfg;
  const side = model_args.img_size ?? input_size[1];
  return {
    side,
    colours: { filter: FILTERS[interpolation], rescale: 1 / 255, mean, deviation: std },
    labels: label_names,
    network: (weights) => family.network(weights, { architecture, side, heads: model_args.num_heads }),
  };
}

const LABELS = z.object({ id2label: z.record(z.string(), z.string()).nullish() });
const USUAL_SIDE = 224;

/** The side of the images that the processor gives. */
async function readSide(source: ModelSource, task: TaskOptions): Promise<number> {
  const sides = z.union([
    size,
    z.object({ shortest_edge: size }).transform((given) => given.shortest_edge),
    z.object({ height: size }).transform((given) => given.height),
  ]);
  const file = await readProcessor(source, z.object({ size: sides.nullish(), crop_size: sides.nullish() }), task);
  return file?.crop_size ?? file?.size ?? USUAL_SIDE;
}

function labelsOf(source: ModelSource, json: unknown): string[] | undefined {
  const names = parseModelJson(source, 'config.json', LABELS, json).id2label ?? {};
  const labels = range(Object.keys(names).length).flatMap((index) => names[index] ?? []);
  // transformers makes these up for a model that was given no names.
  return labels.every((label) => /^LABEL_\d+$/.test(label)) ? undefined : labels;
}

async function describeTransformers(
  source: ModelSource,
  type: string,
  json: unknown,
  task: TaskOptions,
): Promise<Description> {
  const family = CLASSIFIER_FAMILIES.find(({ transformers }) => transformers?.modelType === type)?.transformers;
  if (!family) throw unsupported(source, `transformers' ${type}`);
  const config = parseModelJson(source, 'config.json', family.config, json);
  const side = config.side ?? (await readSide(source, task));
  const { resize, crop, ...colours } = await readPreprocessing(source, family.processor, side, task);
  return { side, colours, labels: labelsOf(source, json), network: config.network };
}

/** timm's configs have the first, and transformers' the second. One that transformers wraps round timm has both. */
const KIND = z.looseObject({ architecture: z.string().optional(), model_type: z.string().optional() });

export async function describeClassifier(source: ModelSource, task: TaskOptions): Promise<Description> {
  if (!source.files.includes('config.json')) throw unsupported(source, 'a model with no config.json');
  const config = await readModelJson(source, 'config.json', KIND, task);
  if (config.architecture) return describeTimm(source, config.architecture, config);
  if (config.model_type) return describeTransformers(source, config.model_type, config, task);
  throw unsupported(source, 'a model whose config.json names no architecture');
}
