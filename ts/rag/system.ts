import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { type Given, type Parsed, parseOptions } from '../base/schema.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import type { Entry } from '../data/corpus.js';
import { type UploadPath, uploadPath } from '../filters/upload-path.js';
import type { RawImage } from '../image/image.js';
import { toPixels, toRawImage } from '../image/pixels.js';
import { unit, type Vector } from '../metrics/vectors.js';
import { checkEmbeddings, TextCache } from '../models/embed.js';
import { Encoder } from '../models/encoder.js';
import { OutputCache } from '../models/output-cache.js';
import { exactName } from '../models/recorded.js';
import type { Tensor } from '../native/tensor.js';
import type { Hit } from './collection.js';
import { readIndexManifest } from './folder/format.js';
import { type KnowledgeBase, openKnowledgeBase } from './folder/read.js';
import { type Fused, type Fusion, fuse } from './fusion.js';
import { SYSTEM_OPTIONS } from './options.js';
import { type Opened, openStoreWithModel, type StoreSummary } from './stores/open.js';
import { folderOf, type Source } from './stores/registry.js';
import type { StoreContext } from './stores/store.js';

/** How the system under test turns an image and a question into a query, and where its entries are. */
export type SystemOptions = Given<typeof SYSTEM_OPTIONS> & TaskOptions;

async function openFolder(folder: string, options: SystemOptions, loaded: Encoder | undefined): Promise<Opened> {
  const manifest = await readIndexManifest(folder);
  const { model } = manifest;
  const encoder = loaded ?? (await Encoder.load(options.retriever ?? model.name, options));
  const fingerprint = await encoder.fingerprint();
  if (fingerprint !== model.fingerprint) {
    throw new InputError(
      `${folder}: the index was made with ${await exactName(model)} (${model.fingerprint.slice(0, 8)}), not ${encoder.name} (${fingerprint.slice(0, 8)}). Name that model with --retriever, or make the index again.`,
    );
  }
  if (model.tokenizer !== encoder.tokenizerDigest()) {
    throw new InputError(
      `${folder}: the index was made with another tokenizer_config.json than ${encoder.name} has now. Restore that file, or make the index again in a new folder.`,
    );
  }
  return { encoder, base: await openKnowledgeBase(folder, manifest), manifest };
}

/** About 300 embeddings. An image is met again within its own batch, or not at all. */
const CACHED_BYTES = 1 << 20;

/** The system under test. It always embeds queries in float32, and owns its encoder and knowledge base. */
export class System implements Disposable {
  readonly questions: TextCache;
  readonly questionWeight: number;
  readonly fusion: Fusion;
  readonly path: UploadPath;
  readonly #listed = lazy(async () => new Map((await this.base.list()).map((entry) => [entry.id, entry])));
  readonly #entryEmbeddings = new OutputCache(CACHED_BYTES);
  readonly #embeddings = new OutputCache(CACHED_BYTES);

  private constructor(
    readonly encoder: Encoder,
    readonly base: KnowledgeBase,
    readonly manifest: Opened['manifest'],
    /** Absent for an index folder. */
    readonly store: StoreSummary | undefined,
    options: Parsed<typeof SYSTEM_OPTIONS>,
  ) {
    this.questions = new TextCache(encoder, 'float32');
    this.questionWeight = options.questionWeight;
    this.fusion = options.fusion ?? manifest.fusion;
    this.path = uploadPath(options.preprocess);
  }

  /** The options may have been parsed already. */
  static async open(index: Source, given: SystemOptions & StoreContext, loaded?: Encoder): Promise<System> {
    const options = { ...given, ...parseOptions(SYSTEM_OPTIONS, given) };
    const folder = folderOf(index);
    const { encoder, base, manifest, store } = await (folder === undefined
      ? openStoreWithModel(index, options, loaded)
      : openFolder(folder, options, loaded));
    return new System(encoder, base, manifest, store, options);
  }

  async holds(id: string): Promise<boolean> {
    return (await this.base.entries.texts([id]))[0] !== undefined;
  }

  /** With its image and fields, where `base.entries` has only its text. */
  async entryOf(id: string): Promise<Entry | undefined> {
    return this.store ? this.store.entryOf(id) : (await this.#listed()).get(id);
  }

  /** Of what the upload path leaves of each. Equal pixels are embedded once, unless `afresh`, as for work that is timed. */
  embed(uploads: readonly Tensor[], { afresh = false } = {}): Promise<Vector[]> {
    return this.#embed(uploads, 'float32', afresh ? undefined : this.#embeddings);
  }

  /** The same for entries' images, in the arithmetic that the index was made in. */
  embedEntries(uploads: readonly Tensor[]): Promise<Vector[]> {
    return this.#embed(uploads, this.manifest.precision, this.#entryEmbeddings);
  }

  async #embed(
    uploads: readonly Tensor[],
    precision: Opened['manifest']['precision'],
    cache: OutputCache | undefined,
  ): Promise<Vector[]> {
    using scope = new Scope();
    const { outputs } = await this.path.stage(uploads, scope);
    return checkEmbeddings(this.encoder, await this.encoder.embedPixels(outputs, precision, cache));
  }

  /** What the upload path leaves of an image, for the generator. */
  async received(upload: RawImage): Promise<RawImage> {
    if (!this.path.name) return upload;
    using scope = new Scope();
    const { outputs } = await this.path.stage([scope.own(await toPixels(upload))], scope);
    return await toRawImage(at(outputs, 0));
  }

  /** Whether the question has any part in the query. */
  reads(question: string): boolean {
    return this.questionWeight > 0 && question.trim() !== '';
  }

  /** A typed search is its text alone, whatever weight a question has beside an image. */
  typed(text: string, { onNotice }: TaskOptions = {}): Promise<Vector> {
    return this.questions.embed(text, { onNotice }).then(unit);
  }

  /** Nothing, for a question that is not read. */
  async embedQuestion(question: string, { onNotice }: TaskOptions = {}): Promise<Vector | undefined> {
    return this.reads(question) ? this.questions.embed(question, { onNotice }) : undefined;
  }

  async query(image: Vector, question: string): Promise<Fused> {
    return fuse(this.fusion, image, await this.embedQuestion(question), this.questionWeight);
  }

  /** What is scored. A store's index is what its owner deploys, but a folder's graph is ours, so it has no say. */
  async search(query: Vector, k: number): Promise<Hit[]> {
    const exact = this.walksGraph ? await this.base.entries.searchExact?.([query], k) : undefined;
    return exact ? at(exact, 0) : this.searchQuickly(query, k);
  }

  /** Through a folder's graph, if it has one: for the steps of an attack, and not for a result. */
  async searchQuickly(query: Vector, k: number): Promise<Hit[]> {
    return at(await this.base.entries.search([query], k), 0);
  }

  /** The best `depth`, however few a store's own search gives. The first `top` are that search's. */
  async ranking(query: Vector, depth: number, top = 0): Promise<Hit[]> {
    const { entries } = this.base;
    if (!entries.searchDeep) return this.search(query, depth);
    const head = top > 0 ? await this.search(query, top) : [];
    if (head.length >= Math.min(depth, entries.size)) return head;
    const taken = new Set(head.map(({ id }) => id));
    return [...head, ...(await entries.searchDeep(query, depth)).filter(({ id }) => !taken.has(id))].slice(0, depth);
  }

  get isApproximate(): boolean {
    return this.store?.approximate ?? this.walksGraph;
  }

  /** Whether `searchQuickly` may differ from `search`. */
  get walksGraph(): boolean {
    return this.manifest.files?.graph !== undefined;
  }

  /** A warning, if the store's search cannot give `k` entries, or gave only `found`. */
  shortOf(k: number, found = k): string[] {
    const { mostHits = k, search } = this.store ?? {};
    const due = Math.min(k, this.manifest.entries);
    if (mostHits < due)
      return [`The store's search (${search}) gives at most ${mostHits} entries, so its top ${k} holds no more.`];
    return found < due ? [`The store's search (${search}) gave only ${found} of the top ${due}.`] : [];
  }

  /** All that a report must say of the store. */
  warningsAt(k: number): string[] {
    return [...(this.store?.warnings ?? []), ...this.shortOf(k)];
  }

  [Symbol.dispose](): void {
    this.base[Symbol.dispose]();
    this.encoder[Symbol.dispose]();
  }
}
