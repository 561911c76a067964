/** Reads the config.json that timm writes. It names an architecture, and leaves the sizes to timm's own code. */
import { z } from 'zod';
import type { Checkpoint } from '../checkpoint.js';
import type { ModelSource } from '../hub/source.js';
import { parseModelJson } from '../json.js';
import { efficientNet } from './efficientnet.js';
import { type Description, type Network, unsupported } from './network.js';
import { resNet, TIMM_RESNET } from './resnet.js';
import { TIMM_VIT, vit } from './vit.js';

/** Numbered as in Pillow. */
const FILTERS = { lanczos: 1, bilinear: 2, bicubic: 3, box: 4, hamming: 5 } as const;
const VIT_HEADS: Readonly<Record<string, number>> = { tiny: 3, small: 6, base: 12, large: 16 };
const VIT_EPSILON = 1e-6;

/** The arguments that change only the weights' shapes, or only training. Any other could change the logits unseen. */
const HARMLESS =
  /^(layers|channels|cardinality|base_width|stem_width|num_features|(channel|depth)_multiplier|img_size|patch_size|embed_dim|depth|num_heads|mlp_ratio|qkv_bias|num_classes|in_chans|global_pool|zero_init_last|\w*drop\w*_rate)$/;

const size = z.int().positive();
const square = z.union([size, z.tuple([size, size]).transform(([height]) => height)]);
const CONFIG = z.object({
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

interface Family {
  readonly pooling: string;
  network(weights: Checkpoint, given: { side: number; heads: number | undefined }): Network;
}

function familyOf(architecture: string): Family | undefined {
  if (/^(resnet\d+|resnext\d+_\d+x\d+d|wide_resnet\d+_2)$/.test(architecture)) {
    return { pooling: 'avg', network: (weights) => resNet(weights, TIMM_RESNET) };
  }
  if (/^efficientnet_b\d$/.test(architecture)) return { pooling: 'avg', network: efficientNet };
  const usual = VIT_HEADS[/^vit_(tiny|small|base|large)_patch\d+_\d+$/.exec(architecture)?.[1] ?? ''];
  if (!usual) return undefined;
  return {
    pooling: 'token',
    network: (weights, { side, heads = usual }) => vit(weights, TIMM_VIT, { side, heads, epsilon: VIT_EPSILON }),
  };
}

export function describeTimm(source: ModelSource, architecture: string, json: unknown): Description {
  const family = familyOf(architecture);
  if (!family) throw unsupported(source, `timm's ${architecture}`);
  const { global_pool, label_names, model_args, pretrained_cfg } = parseModelJson(source, 'config.json', CONFIG, json);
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
    network: (weights) => family.network(weights, { side, heads: model_args.num_heads }),
  };
}
