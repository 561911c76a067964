import { at, product, sum } from '../base/arrays.js';
import { lazy } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { differentiate } from '../graph/differentiate.js';
import type { Device } from '../graph/gpu/device.js';
import type { Graph } from '../graph/graph.js';
import { chain, type Stage } from '../graph/stage.js';
import { Tensor } from '../native/tensor.js';
import { sha256 } from '../store/checksum.js';
import { ADAPTER_CONFIG } from './adapter.js';
import type { Architecture } from './architectures/architecture.js';
import { readArchitecture } from './architectures/catalogue.js';
import { Checkpoint, hasCheckpoint } from './checkpoint.js';
import { type ModelSource, openModelSource } from './hub/source.js';
import { modelError } from './json.js';
import { type Preprocessing, preprocessStage, readPreprocessing } from './preprocessor.js';
import { withoutNestedProcessor } from './processor-file.js';
import { checkVocabulary, loadTokenizer, type TextTokenizer, type Tokens } from './tokenizer.js';
import { type Precision, Tower } from './tower.js';

export const DEFAULT_RETRIEVER = 'google/siglip-base-patch16-224';

async function loadTokenizerFor(
  source: ModelSource,
  architecture: Architecture,
  task: TaskOptions,
): Promise<TextTokenizer> {
  const { family, textLength, vocabulary, endToken } = architecture;
  const tokenizer = await loadTokenizer(source, family, textLength, task);
  const file = at(tokenizer.files, 0);
  checkVocabulary(source, file, tokenizer.size, vocabulary);
  const { ids, end } = tokenizer.encode('');
  if (endToken === undefined || endToken === ids[end]) return tokenizer;
  throw modelError(
    source,
    `config.json's eos_token_id is ${endToken}, and ${file} ends a text with ${ids[end]}. Mend config.json, or use the tokenizer that came with it.`,
  );
}

/** A two-tower model on native tensors. Embeddings have the model's own length. Each tower loads on first use. */
export class Encoder implements Disposable {
  readonly #image: Tower;
  readonly #text = new Tower();
  readonly #imageGraph = (): Graph => this.architecture.imageGraph(this.weights);
  #disposed = false;

  private constructor(
    readonly source: ModelSource,
    readonly architecture: Architecture,
    readonly preprocessing: Preprocessing,
    readonly weights: Checkpoint,
    private readonly tokenizer: TextTokenizer,
    task: TaskOptions,
  ) {
    this.#image = new Tower(task);
  }

  static async load(model: string, task: TaskOptions = {}): Promise<Encoder> {
    return Encoder.open(await openModelSource(model, task), task);
  }

  /**
   * The model, for an index that has this fingerprint. Some indexes follow preprocessor_config.json where
   * processor_config.json says otherwise, and their queries must be prepared as their entries were.
   */
  static async loadFor(fingerprint: string | undefined, model: string, task: TaskOptions = {}): Promise<Encoder> {
    const source = await openModelSource(model, task);
    const other = fingerprint === undefined ? undefined : withoutNestedProcessor(source);
    if (!other) return Encoder.open(source, task);
    // Neither holds any memory yet, and either may be refused for a file that the other does not read.
    const usual = Encoder.open(source, task);
    const fits = (loading: Promise<Encoder>): Promise<Encoder | undefined> =>
      loading.then(
        async (encoder) => ((await encoder.fingerprint()) === fingerprint ? encoder : undefined),
        () => undefined,
      );
    const found = (await fits(usual)) ? undefined : await fits(Encoder.open(other, task));
    if (!found) return usual;
    task.onNotice?.(
      `${source.name}: the index was made with preprocessor_config.json, so that is used. transformers prefers processor_config.json, which differs. Make the index again in a new folder to follow it.`,
    );
    return found;
  }

  static async open(source: ModelSource, task: TaskOptions): Promise<Encoder> {
    if (source.chosen || (source.onnxFiles.length > 0 && !hasCheckpoint(source)))
      return Encoder.#loadExport(source, task);
    // The small files come first, so that a model that cannot be used is refused before its weights are fetched.
    const architecture = await readArchitecture(source, task);
    const preprocessing = await readPreprocessing(source, architecture.processor, architecture.imageSize, task);
    const tokenizer = await loadTokenizerFor(source, architecture, task);
    return new Encoder(source, architecture, preprocessing, await Checkpoint.open(source, task), tokenizer, task);
  }

  static async #loadExport(source: ModelSource, task: TaskOptions): Promise<Encoder> {
    if (source.files.includes(ADAPTER_CONFIG)) {
      const problem = 'it has an adapter, which cannot be merged into an ONNX file';
      if (!source.chosen)
        throw modelError(source, `${problem}. If the export includes the adapter, name the ONNX file itself.`);
      task.onNotice?.(`${source.name}: ${problem}, so the file is used as it is.`);
    }
    const described = await readArchitecture(source, task, true);
    // Imported late, so that other models do not pay for the importer.
    const { readExported } = await import('./architectures/exported.js');
    const { architecture, files } = await readExported(source, described, task);
    const preprocessing = await readPreprocessing(source, architecture.processor, architecture.imageSize, task);
    const tokenizer = await loadTokenizerFor(source, architecture, task);
    return new Encoder(source, architecture, preprocessing, Checkpoint.unnamed(source, files), tokenizer, task);
  }

  /** The hub id, or the absolute path of the folder or ONNX file. */
  get name(): string {
    return this.source.name;
  }

  /** For a model on the hub, the commit that was loaded. */
  get commit(): string | undefined {
    return this.source.commit;
  }

  /** Equal for two copies of one model, wherever they lie, and different if an embedding could be. */
  readonly fingerprint = lazy(async () => {
    const vocabulary = await Promise.all(this.tokenizer.files.map((file) => this.source.digest(file)));
    const digests = [...(await this.weights.digests()), ...vocabulary];
    return sha256(JSON.stringify([this.architecture.family, this.architecture.settings, this.preprocessing, digests]));
  });

  /** Covers what tokenizer_config.json decides, which the fingerprint leaves out: the padding, and the case of letters. */
  tokenizerDigest(): string {
    return sha256(this.tokenizer.encode('A a').ids.join());
  }

  /** What the model multiplies a cosine by to get a logit. */
  readonly logitScale = lazy(
    async () => this.architecture.logitScale?.() ?? Math.exp(await this.weights.scalar('logit_scale')),
  );

  tokenize(text: string): Tokens {
    return this.tokenizer.encode(text);
  }

  async embedPixels(images: readonly Tensor[], precision: Precision): Promise<Float32Array[]> {
    this.#checkOpen();
    return this.#image.infer(precision, this.#imageGraph, this.preprocessing, images);
  }

  async embedTokens(texts: readonly Tokens[], precision: Precision): Promise<Float32Array[]> {
    this.#checkOpen();
    using scope = new Scope();
    const items = texts.map((tokens, index) => ({ ids: tokens.ids, index, ...this.architecture.textWindow(tokens) }));
    const embeddings = new Array<Float32Array>(texts.length);
    for (const length of new Set(items.map((item) => item.length))) {
      const session = await this.#text.session(
        precision,
        () => this.architecture.textGraph(this.weights, length),
        `${length}`,
      );
      const group = items.filter((item) => item.length === length);
      const feeds = await Promise.all(
        group.map(({ ids, pooled }) =>
          Promise.all([Tensor.of(ids.subarray(0, length), [1, length]), Tensor.of(Int32Array.of(pooled))]),
        ),
      );
      scope.ownAll(feeds.flat());
      const outputs = scope.ownAll((await session.run(feeds)).flat());
      for (const [place, { index }] of group.entries()) embeddings[index] = await at(outputs, place).floats();
    }
    return embeddings;
  }

  /** From an image's own levels to its embedding, with its backward pass. */
  async imageStage(precision: Precision, device: Device = 'cpu'): Promise<Stage> {
    this.#checkOpen();
    return chain([preprocessStage(this.preprocessing), await this.#image.stage(precision, device, this.#imageGraph)]);
  }

  /** What one image's forward pass keeps for the backward pass. */
  tapeBytes(): number {
    const { outputs } = differentiate(this.#imageGraph()).forward;
    return 4 * sum(outputs.map(({ shape }) => product(shape)));
  }

  /** Frees the text tower's weights until it is next used. No call on it may be in flight. */
  releaseText(precision: Precision): void {
    this.#text.release(precision);
  }

  #checkOpen(): void {
    if (this.#disposed) throw modelError(this.source, 'the retriever has been disposed. Load it again.');
  }

  [Symbol.dispose](): void {
    this.#disposed = true;
    for (const tower of [this.#image, this.#text]) tower[Symbol.dispose]();
  }
}
