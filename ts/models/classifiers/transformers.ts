/** Reads the config.json and the image processor that transformers writes. */
import { z } from 'zod';
import { range } from '../../base/arrays.js';
import type { TaskOptions } from '../../base/task.js';
import type { ModelSource } from '../hub/source.js';
import { parseModelJson } from '../json.js';
import { type ProcessorDefaults, readPreprocessing } from '../preprocessor.js';
import { readProcessor } from '../processor-file.js';
import { type Description, unsupported } from './network.js';
import { resNet, TRANSFORMERS_RESNET } from './resnet.js';
import { TRANSFORMERS_VIT, vit } from './vit.js';

const size = z.int().positive();
const LABELS = z.object({ id2label: z.record(z.string(), z.string()).nullish() });
const RESNET = z.object({
  hidden_act: z.literal('relu').optional(),
  downsample_in_first_stage: z.boolean().default(false),
  downsample_in_bottleneck: z.boolean().default(false),
});
const VIT = z.object({
  hidden_act: z.literal('gelu').optional(),
  image_size: size.default(224),
  num_attention_heads: size.default(12),
  layer_norm_eps: z.number().nonnegative().default(1e-12),
});

const RESNET_PROCESSOR: ProcessorDefaults = {
  crops: true,
  mean: [0.485, 0.456, 0.406],
  deviation: [0.229, 0.224, 0.225],
};
const VIT_PROCESSOR: ProcessorDefaults = { crops: false, mean: [0.5, 0.5, 0.5], deviation: [0.5, 0.5, 0.5], filter: 2 };
const USUAL_SIDE = 224;

/** A ResNet takes images of any size, so its processor names the size, and not its config. */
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

export async function describeTransformers(
  source: ModelSource,
  type: string,
  json: unknown,
  task: TaskOptions,
): Promise<Description> {
  async function described(
    side: number,
    defaults: ProcessorDefaults,
    network: Description['network'],
  ): Promise<Description> {
    const { resize, crop, ...colours } = await readPreprocessing(source, defaults, side, task);
    return { side, colours, labels: labelsOf(source, json), network };
  }

  if (type === 'resnet') {
    const config = parseModelJson(source, 'config.json', RESNET, json);
    const layout = {
      ...TRANSFORMERS_RESNET,
      stridesInFirstStage: config.downsample_in_first_stage,
      stridesFirst: config.downsample_in_bottleneck,
    };
    return described(await readSide(source, task), RESNET_PROCESSOR, (weights) => resNet(weights, layout));
  }
  if (type !== 'vit') throw unsupported(source, `transformers' ${type}`);
  const {
    image_size: side,
    num_attention_heads: heads,
    layer_norm_eps: epsilon,
  } = parseModelJson(source, 'config.json', VIT, json);
  return described(side, VIT_PROCESSOR, (weights) => vit(weights, TRANSFORMERS_VIT, { side, heads, epsilon }));
}
