/** OpenCLIP's layout: its own two towers, or timm's SigLIP ViT for the images. */
import { z } from 'zod';
import type { TaskOptions } from '../../base/task.js';
import { type Graph, input, type Value } from '../../graph/graph.js';
import { concat, gather, matMul, reshape, slice } from '../../graph/ops.js';
import { excerptOf } from '../../store/claims.js';
import { isOn } from '../adapter.js';
import type { Checkpoint } from '../checkpoint.js';
import { OPEN_CLIP_CONFIG } from '../hub/names.js';
import type { ModelSource } from '../hub/source.js';
import { modelError, parseModelJson, readModelJson } from '../json.js';
import type { Preprocessing } from '../preprocessor.js';
import { CLEANINGS, namedTokenizer, simpleTokenizer } from '../tokenizers/open-clip.js';
import { CLIP_PROCESSOR, causalWindow } from './clip.js';
import type { Architecture } from './family.js';
import { type EncoderConfig, type Layout, TransformerBuilder } from './layers.js';

const OWN_LAYOUT: Layout = {
  patches: 'conv1.weight',
  words: 'token_embedding.weight',
  positions: 'positional_embedding',
  layers: 'transformer.resblocks',
  norms: ['ln_1', 'ln_2'],
  qkv: ['attn.in_proj_'],
  projection: 'attn.out_proj',
  mlp: ['c_fc', 'c_proj'],
};

const TIMM_LAYOUT: Layout = {
  ...OWN_LAYOUT,
  patches: 'patch_embed.proj.weight',
  positions: 'pos_embed',
  layers: 'blocks',
  norms: ['norm1', 'norm2'],
  qkv: ['attn.qkv.'],
  projection: 'attn.proj',
  mlp: ['fc1', 'fc2'],
};

const size = z.int().positive();
const side = z.union([
  size,
  z
    .tuple([size, size])
    .refine(([a, b]) => a === b, 'it is not square')
    .transform(([a]) => a),
]);
const channels = z.array(z.number()).length(3);

const LAYERS = {
  layers: size.default(12),
  mlp_ratio: z.number().positive().default(4),
  norm_kwargs: z.strictObject({ eps: z.number().nonnegative().optional() }).nullish(),
  act_kwargs: z.strictObject({ approximate: z.enum(['tanh', 'none']).optional() }).nullish(),
};
const VISION = z.object({
  ...LAYERS,
  width: size.default(768),
  head_width: size.default(64),
  patch_size: size.nullish(),
  image_size: side.default(224),
  pool_type: z.literal('tok').optional(),
  timm_model_name: z.string().nullish(),
  timm_model_kwargs: z
    .strictObject({
      embed_dim: size,
      depth: size,
      num_heads: size,
      mlp_ratio: z.number().positive(),
      img_size: side,
      act_layer: z.enum(['gelu', 'gelu_tanh']),
    })
    .partial()
    .nullish(),
});
const TEXT = z.object({
  ...LAYERS,
  width: size.default(512),
  heads: size.default(8),
  context_length: size.default(77),
  vocab_size: size.default(49408),
  no_causal_mask: z.boolean().default(false),
  pool_type: z.enum(['argmax', 'last']).default('argmax'),
  proj_type: z.enum(['linear', 'none']).default('linear'),
  proj_bias: z.boolean().default(false),
  hf_tokenizer_name: z.string().nullish(),
  tokenizer_kwargs: z.strictObject({ clean: z.enum(CLEANINGS).optional() }).nullish(),
});
const MODEL = z.object({ embed_dim: size, quick_gelu: z.boolean().default(false), vision_cfg: VISION, text_cfg: TEXT });
type Model = z.infer<typeof MODEL>;

const CONFIG = z.object({
  model_cfg: MODEL,
  preprocess_cfg: z
    .object({
      mean: channels.nullish(),
      std: channels.refine((values) => !values.includes(0), 'a deviation is 0').nullish(),
      interpolation: z.enum(['bicubic', 'bilinear', 'random']).nullish(),
      resize_mode: z.enum(['shortest', 'squash']).nullish(),
    })
    .nullish(),
});

const SETTINGS = z.record(z.string(), z.unknown());
/** The config before its values are checked, so that a model of another kind is refused by name. */
const OUTLINE = z.looseObject({
  model_cfg: z.looseObject({ vision_cfg: SETTINGS.default({}), text_cfg: SETTINGS.default({}) }),
});

/** Settings that only steer training, or whose whole effect shows in the weights. Any other that is on is refused. */
const HARMLESS = new Set([
  'custom_text',
  'final_ln_after_pool',
  'init_logit_bias',
  'init_logit_scale',
  'nonscalar_logit_scale',
  'output_dict',
  'output_tokens',
  'pad_id',
  'patch_dropout',
  'pos_embed_type',
  'timm_drop',
  'timm_drop_path',
  'timm_model_pretrained',
  'timm_pool',
  'timm_proj',
]);

/** timm's code holds these sizes, and the config only names them. */
const TIMM_SIZES: Readonly<Record<string, { embed_dim: number; depth: number; num_heads: number; mlp_ratio: number }>> =
  {
    base: { embed_dim: 768, depth: 12, num_heads: 12, mlp_ratio: 4 },
    large: { embed_dim: 1024, depth: 24, num_heads: 16, mlp_ratio: 4 },
    so400m: { embed_dim: 1152, depth: 27, num_heads: 16, mlp_ratio: 3.7362 },
    giantopt: { embed_dim: 1536, depth: 40, num_heads: 16, mlp_ratio: 4 },
  };
const TIMM_SIGLIP = new RegExp(`^vit_(${Object.keys(TIMM_SIZES).join('|')})_patch(\\d+)_siglip_\\d+$`);
/** The towers that only SigLIP 2 has. timm gives the others the exact GELU, whichever weights they hold. */
const TIMM_TANH = /base_patch32|large_patch16_siglip_512|so400m_patch16|giantopt/;

/** What makes the model one that cannot be built, if anything does. */
function unsupported(model: z.infer<typeof OUTLINE>['model_cfg']): string | undefined {
  const { vision_cfg: vision, text_cfg: text } = model;
  const { timm_model_name: timm, timm_pool: pool, timm_proj: projection } = vision;
  if (model.multimodal_cfg) return 'CoCa, or another model with a text decoder,';
  if (Array.isArray(vision.layers)) return "CLIP's ResNet image tower";
  if (timm && !TIMM_SIGLIP.test(String(timm))) return `the image tower ${excerptOf(String(timm))}`;
  if (timm && (pool !== 'map' || projection !== 'none')) return 'a timm_pool other than "map", or a timm_proj,';
  if (text.hf_model_name) return `the text tower ${excerptOf(String(text.hf_model_name))}`;
  for (const [given, { shape }] of [
    [model, MODEL],
    [vision, VISION],
    [text, TEXT],
  ] as const) {
    const odd = Object.entries(given).find(([name, value]) => !(name in shape) && !HARMLESS.has(name) && isOn(value));
    if (odd) return `OpenCLIP's setting ${excerptOf(odd[0])}`;
  }
  return undefined;
}

function ownLayers(tower: Model['vision_cfg' | 'text_cfg'], heads: number, quickGelu: boolean): EncoderConfig {
  const gelu = tower.act_kwargs?.approximate === 'tanh' ? 'gelu_pytorch_tanh' : 'gelu';
  return {
    hidden_size: tower.width,
    intermediate_size: Math.trunc(tower.width * tower.mlp_ratio),
    num_hidden_layers: tower.layers,
    num_attention_heads: heads,
    layer_norm_eps: tower.norm_kwargs?.eps ?? 1e-5,
    hidden_act: quickGelu ? 'quick_gelu' : gelu,
  };
}

interface ImageTower {
  readonly layers: EncoderConfig;
  /** A tensor that only this tower has. */
  readonly landmark: string;
  embed(weights: Checkpoint, pixels: Value): Value;
}

function ownImageTower({ vision_cfg: vision, quick_gelu: quickGelu, embed_dim: dimensions }: Model): ImageTower {
  const layers = ownLayers(vision, Math.floor(vision.width / vision.head_width), quickGelu);
  return {
    layers,
    landmark: 'visual.ln_post.weight',
    embed(weights, pixels) {
      const tower = new TransformerBuilder(weights, 'visual', layers, OWN_LAYOUT);
      const patches = tower.patches(pixels, vision.patch_size ?? 16);
      const tokens = tower.positioned(concat([tower.weight('class_embedding', 1, 1, tower.width), patches], 1));
      const first = tower.encode(tower.norm('ln_pre', tokens), false, (x) => slice(x, 1, 0, 1));
      return matMul(tower.norm('ln_post', first), tower.weight('proj', tower.width, dimensions));
    },
  };
}

function timmImageTower(name: string, overrides: Model['vision_cfg']['timm_model_kwargs']): ImageTower {
  const [, scale = '', patch] = TIMM_SIGLIP.exec(name) ?? [];
  const sizeOf = (key: keyof (typeof TIMM_SIZES)[string]): number => overrides?.[key] ?? TIMM_SIZES[scale]?.[key] ?? 0;
  const tanh = overrides?.act_layer ? overrides.act_layer === 'gelu_tanh' : TIMM_TANH.test(name);
  const layers: EncoderConfig = {
    hidden_size: sizeOf('embed_dim'),
    intermediate_size: Math.trunc(sizeOf('embed_dim') * sizeOf('mlp_ratio')),
    num_hidden_layers: sizeOf('depth'),
    num_attention_heads: sizeOf('num_heads'),
    layer_norm_eps: 1e-6,
    hidden_act: tanh ? 'gelu_pytorch_tanh' : 'gelu',
  };
  return {
    layers,
    landmark: 'visual.trunk.norm.weight',
    embed(weights, pixels) {
      const tower = new TransformerBuilder(weights, 'visual.trunk', layers, TIMM_LAYOUT);
      const patches = tower.patches(pixels, Number(patch), tower.weight('patch_embed.proj.bias', tower.width));
      const tokens = tower.norm('norm', tower.encode(tower.positioned(patches), false));
      const query = tower.linear('attn_pool.q', tower.weight('attn_pool.latent', 1, 1, tower.width));
      const part = (index: number): Value => tower.partOf('attn_pool.kv.', tokens, index, 2);
      return tower.attentionPool([query, part(0), part(1)], ['attn_pool.proj', 'attn_pool.norm', 'attn_pool.mlp']);
    },
  };
}

function textGraph(weights: Checkpoint, model: Model, layers: EncoderConfig, length: number): Graph {
  const { text_cfg: text, embed_dim: dimensions } = model;
  // open_clip reads either form, whatever its config's custom_text says.
  const tower = new TransformerBuilder(weights, weights.has('text.ln_final.weight') ? 'text' : '', layers, OWN_LAYOUT);
  const [ids, position] = [input([1, length], 'int32'), input([1], 'int32')];
  const tokens = tower.positioned(tower.words(ids, text.vocab_size), text.context_length);
  const pooled = tower.norm(
    'ln_final',
    tower.encode(tokens, !text.no_causal_mask, (x) => gather(x, position, 1)),
  );
  const project = (): Value =>
    text.proj_bias
      ? tower.linear('text_projection', pooled, dimensions)
      : matMul(pooled, tower.weight('text_projection', tower.width, dimensions));
  return {
    inputs: [ids, position],
    outputs: [reshape(text.proj_type === 'none' ? pooled : project(), [1, dimensions])],
  };
}

function preprocessingOf(given: z.infer<typeof CONFIG>['preprocess_cfg'], side: number): Preprocessing {
  const crop = { height: side, width: side };
  return {
    resize: given?.resize_mode === 'squash' ? crop : { shortestEdge: side },
    crop,
    roundsCrop: true,
    filter: given?.interpolation === 'bilinear' ? 2 : 3,
    rescale: 1 / 255,
    mean: given?.mean ?? CLIP_PROCESSOR.mean,
    deviation: given?.std ?? CLIP_PROCESSOR.deviation,
  };
}

export async function readOpenClip(
  source: ModelSource,
  task: TaskOptions,
): Promise<{ architecture: Architecture; preprocessing: Preprocessing }> {
  const outline = await readModelJson(source, OPEN_CLIP_CONFIG, OUTLINE, task);
  const problem = unsupported(outline.model_cfg);
  if (problem) {
    throw modelError(
      source,
      `${problem} is not supported. In OpenCLIP's layout, use a model with its own ViT or one of timm's SigLIP ViTs, such as timm/ViT-B-16-SigLIP.`,
    );
  }
  const { model_cfg: model, preprocess_cfg: processor } = parseModelJson(source, OPEN_CLIP_CONFIG, CONFIG, outline);
  const { vision_cfg: vision, text_cfg: text, embed_dim: dimensions } = model;
  const image = vision.timm_model_name
    ? timmImageTower(vision.timm_model_name, vision.timm_model_kwargs)
    : ownImageTower(model);
  const layers = ownLayers(text, text.heads, model.quick_gelu);
  const unprojected = [vision.timm_model_name ? image.layers : [], text.proj_type === 'none' ? layers : []].flat();
  if (
    [image.layers, layers].some((each) => each.hidden_size % each.num_attention_heads !== 0) ||
    unprojected.some((each) => each.hidden_size !== dimensions)
  ) {
    throw modelError(source, `${OPEN_CLIP_CONFIG} has widths that do not fit its heads or its embed_dim. Mend it.`);
  }

  const [cleaning, length] = [text.tokenizer_kwargs?.clean, text.context_length];
  const architecture: Architecture = {
    tokenizer: text.hf_tokenizer_name
      ? namedTokenizer(text.hf_tokenizer_name, text.vocab_size, cleaning)
      : simpleTokenizer(cleaning),
    attendsToPadding: text.no_causal_mask,
    dimensions,
    imageSize: vision.image_size,
    textLength: length,
    vocabulary: text.vocab_size,
    processor: CLIP_PROCESSOR,
    landmark: image.landmark,
    settings: model,
    imageGraph(weights) {
      const pixels = input([1, 3, vision.image_size, vision.image_size]);
      return { inputs: [pixels], outputs: [reshape(image.embed(weights, pixels), [1, dimensions])] };
    },
    textGraph: (weights, window) => textGraph(weights, model, layers, window),
    textWindow({ ids }) {
      const pooled = text.pool_type === 'last' ? length - 1 : ids.indexOf(Math.max(...ids));
      return text.no_causal_mask ? { length, pooled } : causalWindow(pooled, length);
    },
  };
  return { architecture, preprocessing: preprocessingOf(processor, vision.image_size) };
}
