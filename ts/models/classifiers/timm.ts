/** Reads the config.json that timm writes. */
import { z } from 'zod';
import type { ModelSource } from '../hub/source.js';
import { parseModelJson } from '../json.js';
import type { Description } from './network.js';
import { resNet, TIMM_RESNET } from './resnet.js';

const FILTERS = { lanczos: 1, bilinear: 2, bicubic: 3, box: 4, hamming: 5 } as const;

const side = z.int().positive();
const CONFIG = z.object({
  architecture: z.string(),
  pretrained_cfg: z.object({
    input_size: z.tuple([z.literal(3), side, side]),
    interpolation: z.enum(Object.keys(FILTERS) as (keyof typeof FILTERS)[]).default('bicubic'),
    mean: z.array(z.number()).length(3),
    std: z.array(z.number().positive()).length(3),
  }),
});

export function describeTimm(source: ModelSource, json: unknown): Description | undefined {
  const config = parseModelJson(source, 'config.json', CONFIG, json);
  if (!/^(resnet\d+|resnext\d+_\d+x\d+d|wide_resnet\d+_2)$/.test(config.architecture)) return undefined;
  const { input_size, interpolation, mean, std } = config.pretrained_cfg;
  return {
    side: input_size[1],
    colours: { filter: FILTERS[interpolation], rescale: 1 / 255, mean, deviation: std },
    labels: undefined,
    network: (weights) => resNet(weights, TIMM_RESNET),
  };
}
