import { z } from 'zod';
import { allOf, at } from '../base/arrays.js';
import type { InputError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import type { Device } from '../graph/gpu/device.js';
import type { Graph } from '../graph/graph.js';
import type { Stage } from '../graph/stage.js';
import { Tensor } from '../native/tensor.js';
import { sha256 } from '../store/checksum.js';
import { excerptOf } from '../store/claims.js';
import { ADAPTER_CONFIG } from './adapter.js';
import { Checkpoint, hasCheckpoint, OPEN_CLIP_FORMAT, type WeightFormat } from './checkpoint.js';
import { CLIP } from './families/clip.js';
import type { Architecture, RetrieverFamily } from './families/family.js';
import { SIGLIP } from './families/siglip.js';
import { type ModelSource, openModelSource } from './hub/source.js';
import { modelError, parseModelJson, readModelJson } from './json.js';
import { checkModules, firstModule, isOpenClip, withBase } from './layouts.js';
import type { OutputCache } from './output-cache.js';
import { type Preprocessing, readPreprocessing } from './preprocessor.js';
import { type TextGraph, withTableOnDisk } from './token-table.js';
import { loadTokenizer, type TextTokenizer, type Tokens } from './tokenizer.js';
import { ImageEncoder, type Precision, Tower, tapeBytes } from './tower.js';

export const DEFAULT_RETRIEVER = 'google/siglip-base-patch16-224';

const RETRIEVER_FAMILIES: readonly RetrieverFamily[] = [SIGLIP, CLIP];

const size = z.int().positive().optional();
/** All that is read of an export's config, whose layers are in its graph and need not be ones that can be built. */
const EXPORT_CONFIG = z.object({
  vision_config: z.object({ image_size: size }).nullish(),
  text_config: z.object({ max_position_embeddings: size, vocab_size: size }).nullish(),
});

const IDENTITY = z.looseObject({
  model_type: z.string().optional(),
  architectures: z.array(z.string()).nullish().catch(null),
});

/** Retrievers that people run, by their model_type or class. */
const WELL_KNOWN = [
  [/siglip2/i, 'SigLIP 2 NaFlex', 'Use SigLIP 2 at a fixed size, such as google/siglip2-base-patch16-224.'],
  [/\bcol(pali|qwen|idefics|smol|modern)/i, "ColPali's multi-vector family"],
  [/qwen.*vl/i, 'Qwen-VL'],
  [/jina_?clip/i, 'Jina CLIP'],
] as const;

function unsupported(source: ModelSource, { model_type: type, architectures }: z.infer<typeof IDENTITY>): InputError {
  const name = `"${excerptOf(type ?? 'unnamed')}"${architectures?.[0] ? ` (${excerptOf(architectures[0])})` : ''}`;
  const [, title, remedy] = WELL_KNOWN.find(([pattern]) => pattern.test(name)) ?? [];
  const supported = RETRIEVER_FAMILIES.map(({ modelType }) => `"${modelType}"`).join(' or ');
  return modelError(
    source,
    `${title ? `${title}, with the architecture ${name},` : `the architecture ${name}`} is not supported as a retriever. ${remedy ?? `Use a model whose model_type is ${supported}, or one in OpenCLIP's layout.`}`,
  );
}

async function readConfig(
  source: ModelSource,
  exported: boolean,
  task: TaskOptions,
): Promise<{ modelType: string; architecture: Architecture }> {
  const config = await readModelJson(source, 'config.json', IDENTITY, task);
  const family = RETRIEVER_FAMILIES.find(({ modelType }) => modelType === config.model_type);
  if (!family) throw unsupported(source, config);
  const read = exported ? parseModelJson(source, 'config.json', EXPORT_CONFIG, config) : config;
  const architecture = parseModelJson(source, 'config.json', family.config, {
    vision_config: {},
    text_config: {},
    ...read,
  });
  return { modelType: family.modelType, architecture };
}

function checkExportAdapter(source: ModelSource, task: TaskOptions): void {
  if (!source.files.includes(ADAPTER_CONFIG)) return;
  const problem = 'it has an adapter, which cannot be merged into an ONNX file';
  if (!source.chosen) {
    throw modelError(source, `${problem}. If the export includes the adapter, name the ONNX file itself.`);
  }
  task.onNotice?.(`${source.name}: ${problem}, so the file is used as it is.`);
}

interface Description {
  readonly modelType: string;
  readonly architecture: Architecture;
  readonly preprocessing: Preprocessing;
  readonly format?: WeightFormat;
  /** The files of an ONNX export. */
  readonly exportFiles?: readonly string[] | undefined;
}

/** The readers of other layouts are imported late, so that a model does not pay for them. */
async function describe(source: ModelSource, task: TaskOptions): Promise<Description> {
  if (isOpenClip(source)) {
    const { readOpenClip } = await import('./families/open-clip.js');
    return { ...(await readOpenClip(source, task)), modelType: 'open_clip', format: OPEN_CLIP_FORMAT };
  }
  const exported = Boolean(source.chosen) || (source.onnxFiles.length > 0 && !hasCheckpoint(source));
  if (exported) checkExportAdapter(source, task);
  const { modelType, architecture: described } = await readConfig(source, exported, task);
  const onnx = exported ? await (await import('./exported.js')).readExported(source, described, task) : undefined;
  const architecture = onnx?.architecture ?? described;
  const preprocessing = await readPreprocessing(source, architecture.processor, architecture.imageSize, task);
  return { modelType, architecture, preprocessing, exportFiles: onnx?.files };
}

/** A two-tower model on native tensors. Embeddings have the model's own length. Each tower loads on first use. */
export class Encoder extends ImageEncoder {
  readonly #text = new Tower();
  readonly #textGraphs = new Map<number, TextGraph>();
  #disposed = false;

  private constructor(
    source: ModelSource,
    private readonly modelType: string,
    readonly architecture: Architecture,
    preprocessing: Preprocessing,
    weights: Checkpoint,
    private readonly tokenizer: TextTokenizer,
    task: TaskOptions,
  ) {
    super(source, preprocessing, weights, task);
  }

  static async load(model: string, task: TaskOptions = {}): Promise<Encoder> {
    return Encoder.open(await openModelSource(model, task), task);
  }

  static async open(named: ModelSource, task: TaskOptions): Promise<Encoder> {
    const source = await withBase(await firstModule(named, task), task);
    // The small files come first, so that a model that cannot be used is refused before its weights are fetched.
    const { modelType, architecture, preprocessing, format, exportFiles } = await describe(source, task);
    await checkModules(named, architecture.attendsToPadding, task);
    const tokenizer = await loadTokenizer(source, architecture, task);
    const weights = exportFiles
      ? Checkpoint.unnamed(source, exportFiles)
      : await Checkpoint.open(source, task, { format, landmark: architecture.landmark });
    return new Encoder(source, modelType, architecture, preprocessing, weights, tokenizer, task);
  }

  /** For a model on the hub, the commit that was loaded. */
  get commit(): string | undefined {
    return this.source.commit;
  }

  readonly fingerprint = lazy(async () => {
    const vocabulary = await Promise.all(this.tokenizer.files.map((file) => this.source.digest(file)));
    const digests = [...(await this.weights.digests()), ...vocabulary];
    return sha256(JSON.stringify([this.modelType, this.architecture.settings, this.preprocessing, digests]));
  });

  /** Covers what tokenizer_config.json decides, which the fingerprint leaves out: the padding, and the case of letters. */
  tokenizerDigest(): string {
    return this.tokenizer.digest();
  }

  /** What the model multiplies a cosine by to get a logit. */
  readonly logitScale = lazy(
    async () => this.architecture.logitScale?.() ?? Math.exp(await this.weights.scalar('logit_scale')),
  );

  /** A model that has none embeds only images. */
  get hasTokenizer(): boolean {
    return !this.tokenizer.absent;
  }

  tokenize(text: string): Tokens {
    return this.tokenizer.encode(text);
  }

  imageGraph(): Graph {
    return this.architecture.imageGraph(this.weights);
  }

  override async embedPixels(
    images: readonly Tensor[],
    precision: Precision,
    cache?: OutputCache,
  ): Promise<Float32Array[]> {
    this.#checkOpen();
    return super.embedPixels(images, precision, cache);
  }

  async embedTokens(texts: readonly Tokens[], precision: Precision): Promise<Float32Array[]> {
    this.#checkOpen();
    using scope = new Scope();
    const items = texts.map((tokens, index) => ({ ids: tokens.ids, index, ...this.architecture.textWindow(tokens) }));
    const embeddings = new Array<Float32Array>(texts.length);
    for (const length of new Set(items.map((item) => item.length))) {
      const { graph, readRows } = this.#textGraph(length);
      const session = await this.#text.session(precision, () => graph, `${length}`);
      const group = items.filter((item) => item.length === length);
      const feeds = await allOf(
        group.map(({ ids, pooled }) => {
          const window = ids.subarray(0, length);
          const made = [
            Tensor.of(window, [1, length]),
            Tensor.of(Int32Array.of(pooled)),
            readRows?.(window) ?? [],
          ].flat();
          return allOf(made.map(async (tensor) => scope.own(await tensor)));
        }),
      );
      const outputs = scope.ownAll((await session.run(feeds)).flat());
      for (const [place, { index }] of group.entries()) embeddings[index] = await at(outputs, place).floats();
    }
    return embeddings;
  }

  #textGraph(length: number): TextGraph {
    const built = this.#textGraphs.get(length) ?? withTableOnDisk(this.architecture.textGraph(this.weights, length));
    this.#textGraphs.set(length, built);
    return built;
  }

  override async imageStage(precision: Precision, device?: Device): Promise<Stage> {
    this.#checkOpen();
    return super.imageStage(precision, device);
  }

  /** What one image's forward pass keeps for the backward pass. */
  tapeBytes(): number {
    return tapeBytes(this.imageGraph());
  }

  /** Frees the text tower's weights until it is next used. No call on it may be in flight. */
  releaseText(precision: Precision): void {
    this.#text.release(precision);
  }

  #checkOpen(): void {
    if (this.#disposed) throw modelError(this.source, 'the retriever has been disposed. Load it again.');
  }

  override [Symbol.dispose](): void {
    this.#disposed = true;
    super[Symbol.dispose]();
    this.#text[Symbol.dispose]();
  }
}
