/**
 * DIFFender's folder: Stable Diffusion as `optimum-cli export onnx` lays it out, and two prompts. Reading it checks it,
 * and loads no weights.
 */
import { basename, dirname, posix } from 'node:path';
import { type ZodType, z } from 'zod';
import { at, product } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import type { Graph, Shape } from '../../graph/graph.js';
import { sameShape } from '../../graph/ops.js';
import { openFolder } from '../../models/hub/source.js';
import { readModelJson } from '../../models/json.js';
import { readSafetensors } from '../../models/safetensors.js';
import { loadTokenizer, type TextTokenizer } from '../../models/tokenizer.js';
import { CLIP_TOKENIZER } from '../../models/tokenizers/clip.js';
import { loadWeights } from '../../native/session.js';
import { EXPORT_AGAIN, importFor, namedFolder, Weights, wrongOutput } from '../weights.js';
import { SCHEDULER, Scheduler } from './scheduler.js';

const count = z.int().positive();
const UNET = z.object({ in_channels: count, sample_size: count.min(2).max(256), cross_attention_dim: count });
const VAE = z.object({
  block_out_channels: z.array(count).min(1).max(5),
  latent_channels: count.default(4),
  scaling_factor: z.number().positive().default(0.18215),
});
const TEXT = z.object({ max_position_embeddings: count.min(2).default(77) });

const PARTS = ['text_encoder', 'vae_encoder', 'vae_decoder', 'unet'] as const;

/** A graph, and the file that it came from. */
export interface Part extends Graph {
  readonly path: string;
}

export interface DiffusionExport {
  /** The sides of the square image and of its latent. */
  readonly side: number;
  readonly latentSide: number;
  readonly latentChannels: number;
  readonly latentScale: number;
  /** Whether the U-Net also takes a mask, and the latent of what lies outside it. */
  readonly inpaints: boolean;
  /** [1, tokens, width]. */
  readonly promptShape: Shape;
  readonly scheduler: Scheduler;
  readonly tokenizer: TextTokenizer;
  readonly parts: Readonly<Record<(typeof PARTS)[number], Part>>;
}

async function readJson<T>(weights: Weights, name: string, schema: ZodType<T>): Promise<T> {
  const path = await weights.use(name);
  return await readModelJson(await openFolder(dirname(path)), basename(path), schema, weights.task);
}

/** `inner` is the folder within `weights`. With `mustInpaint`, a text-to-image model is refused. */
async function readDiffusionExport(weights: Weights, inner: string, mustInpaint: boolean): Promise<DiffusionExport> {
  const within = (...names: string[]): string => posix.join(inner, ...names);
  for (const part of PARTS) await weights.use(within(part, 'model.onnx'));
  const unet = await readJson(weights, within('unet/config.json'), UNET);
  const vae = await readJson(weights, within('vae_decoder/config.json'), VAE);
  const { max_position_embeddings: tokens } = await readJson(weights, within('text_encoder/config.json'), TEXT);
  const scheduler = new Scheduler(await readJson(weights, within('scheduler/scheduler_config.json'), SCHEDULER));

  const [channels, latentSide] = [vae.latent_channels, unet.sample_size];
  const inpaints = unet.in_channels === 2 * channels + 1;
  if (!inpaints && (mustInpaint || unet.in_channels !== channels)) {
    throw new InputError(
      `${weights.source.name}: the U-Net in ${within('unet')} takes ${unet.in_channels} channels, where one for inpainting takes ${2 * channels + 1}. Export an inpainting model, as docs/defenses.md shows.`,
    );
  }

  const vocabulary = await openFolder(dirname(await weights.use(within('tokenizer/tokenizer_config.json'))));
  const tokenizer = await loadTokenizer(vocabulary, { tokenizer: CLIP_TOKENIZER, textLength: tokens }, weights.task);
  // A missing or damaged tokenizer is refused now, and not at the first image.
  tokenizer.encode('');
  for (const file of tokenizer.files) await weights.use(within('tokenizer', file));

  const read = async (part: string, shapes: readonly Shape[], name: string, wanted: Shape): Promise<Part> => {
    const file = await weights.onnx(within(part, 'model.onnx'));
    if (!file.outputs.some((port) => port.name === name)) {
      throw new InputError(`${file.path}: it has no output "${name}". ${EXPORT_AGAIN}`);
    }
    const { inputs, output } = await importFor(file, shapes, name);
    if (!sameShape(output.shape, wanted)) throw wrongOutput(file, output.shape, wanted);
    return { path: file.path, inputs, outputs: [output] };
  };
  const side = latentSide * 2 ** (vae.block_out_channels.length - 1);
  const latent = (depth: number): Shape => [1, depth, latentSide, latentSide];
  const [image, promptShape] = [
    [1, 3, side, side],
    [1, tokens, unet.cross_attention_dim],
  ];
  const parts = {
    text_encoder: await read('text_encoder', [[1, tokens]], 'last_hidden_state', promptShape),
    vae_encoder: await read('vae_encoder', [image], 'latent_parameters', latent(2 * channels)),
    vae_decoder: await read('vae_decoder', [latent(channels)], 'sample', image),
    unet: await read('unet', [latent(unet.in_channels), [1], promptShape], 'out_sample', latent(channels)),
  };
  return {
    side,
    latentSide,
    latentChannels: channels,
    latentScale: vae.scaling_factor,
    inpaints,
    promptShape,
    scheduler,
    tokenizer,
    parts,
  };
}

const [WORDS_FILE, LEARNED_FILE] = ['prompts.json', 'prompts.safetensors'];

// The map is the difference from the empty prompt, so the first cannot be empty.
const WORDS = z.strictObject({
  localize: z.string().trim().min(1).default('adversarial'),
  restore: z.string().default('clean'),
});
type Use = keyof z.infer<typeof WORDS>;

/** Words, or what the text encoder gave for a learned prompt. */
export type Prompt = string | Float32Array;

/** Learned prompts if the folder has them, and words otherwise. `shapes` are those in which each U-Net takes one. */
async function readPrompts(weights: Weights, shapes: Record<Use, Shape>): Promise<Record<Use, Prompt>> {
  const prompts: Record<Use, Prompt> = (await weights.has(WORDS_FILE))
    ? await readJson(weights, WORDS_FILE, WORDS)
    : WORDS.parse({});
  if (!(await weights.has(LEARNED_FILE))) return prompts;
  const path = await weights.use(LEARNED_FILE);
  for (const [name, { shape, dtype, run }] of await readSafetensors(path)) {
    if (name !== 'localize' && name !== 'restore') {
      throw new InputError(
        `${path}: it holds a tensor ${JSON.stringify(name)}. Name the prompts "localize" and "restore".`,
      );
    }
    const wanted = shapes[name];
    if (!run || product(shape) !== product(wanted) || shape.at(-1) !== wanted.at(-1)) {
      throw new InputError(
        `${path}: "${name}" is ${dtype} [${shape}]. Save the text encoder's output for the prompt, as floats of [${wanted.slice(1)}].`,
      );
    }
    using tensor = at(await loadWeights([{ shape, runs: [run] }]), 0);
    prompts[name] = await tensor.floats();
  }
  return prompts;
}

/** A second model may lie here, since the published code localises with a text-to-image one. */
const LOCALIZER = 'localizer';

interface Folder {
  readonly weights: Weights;
  readonly inpainter: DiffusionExport;
  readonly localizer: DiffusionExport;
  readonly prompts: Readonly<Record<'localize' | 'restore', Prompt>>;
}

/** Reads and checks the folder, and loads no network. */
export async function readDiffender(folder: string | undefined, task: TaskOptions = {}): Promise<Folder> {
  const weights = await Weights.open(namedFolder('diffender', folder), task);
  const inpainter = await readDiffusionExport(weights, '', true);
  const localizer = (await weights.hasFolder(LOCALIZER))
    ? await readDiffusionExport(weights, LOCALIZER, false)
    : inpainter;
  const prompts = await readPrompts(weights, { localize: localizer.promptShape, restore: inpainter.promptShape });
  return { weights, inpainter, localizer, prompts };
}
