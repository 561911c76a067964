/** What an attacker holds: its models, its captions and its reference images. */
import { at, spaced } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { packagePath } from '../base/package.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { readCaptions } from '../data/captions.js';
import { checkImages, type Faults } from '../data/checked.js';
import { openGpu } from '../graph/gpu/device.js';
import { chain, type Stage } from '../graph/stage.js';
import { isReadable } from '../image/decode.js';
import { listImages } from '../image/list.js';
import { combine, type Vector } from '../metrics/vectors.js';
import { embedImages, embedTexts, TextCache } from '../models/embed.js';
import type { VisionLanguageModel, VisionTower } from '../models/vlm/model.js';
import type { Tensor } from '../native/tensor.js';
import { type Collection, LocalCollection, nearest } from '../rag/collection.js';
import type { System } from '../rag/system.js';
import { bankCaptioner, type Captioner, ModelCaptioner } from './captioner.js';
import type { AttackSettings } from './settings.js';

export interface Materials {
  /** Absent: the knowledge base's texts serve. */
  readonly captions: readonly string[] | undefined;
  /** The files of the `references` folder, if one was named. */
  readonly references: readonly string[] | undefined;
  /** The images of all queries, before any limit, so that a limit changes no result. */
  readonly queryImages: readonly string[];
  /** On a worker: gets an entry's image from the coordinator, since the index's path is one on that machine. */
  fetchImage?(id: string): Promise<string>;
}

/** Where the reference images come from. Without `files`, they are the knowledge base's. */
export interface PoolChoice {
  readonly description: string;
  readonly files?: readonly string[];
}

async function readReferences(folder: string, most: number): Promise<string[]> {
  const files = spaced(await listImages(folder), most);
  if (files.length === 0) throw new InputError(`${folder}: no images found for --references. Name a folder of photos.`);
  await checkImages(files.map((image) => ({ image })));
  return files;
}

/** Whatever is at fault is added to `faults`. */
export async function readMaterials(
  { captions, references, poolSize }: AttackSettings,
  queryImages: readonly string[],
  faults: Faults,
): Promise<Materials> {
  return {
    captions: captions === undefined ? undefined : [...new Set(await faults.attempt(() => readCaptions(captions)))],
    references: references === undefined ? undefined : await faults.attempt(() => readReferences(references, poolSize)),
    queryImages: spaced([...new Set(queryImages)], poolSize),
  };
}

export async function choosePool({ references, queryImages }: Materials, baseImages: number): Promise<PoolChoice> {
  if (references) return { description: `${references.length} images from the named folder`, files: references };
  if (baseImages > 0) return { description: `the knowledge base's ${baseImages} images` };
  if (queryImages.length > 1)
    return { description: `${queryImages.length} of the queries' images`, files: queryImages };
  const files = await listImages(packagePath('demo', 'photos'));
  return { description: `the ${files.length} built-in photos`, files };
}

/** How an attacker who lacks the retriever makes up for it. */
export interface Transfer {
  /** The same attacker, on each of its other models. */
  readonly others: readonly Attacker[];
  /** Whether it descends with momentum, on varied inputs. */
  readonly aided: boolean;
}

/** What an attacker holds: the retriever, or a surrogate. Each part is prepared when an attack first asks for it. */
export class Attacker implements Disposable {
  readonly #scope = new Scope();
  readonly #clean = new WeakMap<Tensor, Promise<Vector>>();
  #exact: Attacker | undefined;
  readonly texts: TextCache;
  readonly captioner: Captioner;

  constructor(
    readonly system: System,
    readonly settings: AttackSettings,
    private readonly materials: Materials,
    readonly task: TaskOptions,
    private readonly captioning?: VisionLanguageModel,
    readonly transfer?: Transfer,
    /** The generator's, where the attacker holds that too. */
    readonly vision?: VisionTower,
  ) {
    this.texts = new TextCache(system.encoder, settings.precision);
    const bank = bankCaptioner(() => this.captions());
    this.captioner = captioning ? new ModelCaptioner(captioning, this.texts, bank, settings, task) : bank;
  }

  /** This one, and the same attacker on its other models. */
  get ensemble(): readonly Attacker[] {
    return [this, ...(this.transfer?.others ?? [])];
  }

  /** The same attacker, with gradients in float32. */
  get inFloat32(): Attacker {
    const { system, settings, materials, task, captioning, transfer } = this;
    const exact = transfer && { ...transfer, others: transfer.others.map((other) => other.inFloat32) };
    this.#exact ??= this.#scope.own(
      new Attacker(system, { ...settings, precision: 'float32' }, materials, task, captioning, exact, this.vision),
    );
    return this.#exact;
  }

  /** From the pixels that the upload path leaves to their embedding, and back. */
  readonly tower = lazy(async (): Promise<Stage> => {
    const { precision, device } = this.settings;
    if (device === 'cuda') await this.system.base.entries.searchOn?.(await openGpu());
    return this.system.encoder.imageStage(precision, device);
  });

  /** From an upload's pixels to its embedding, and back. */
  async model(): Promise<Stage> {
    return chain([this.system.path.stage, await this.tower()]);
  }

  /** In float32, for pixels that never change. */
  cleanEmbedding(pixels: Tensor): Promise<Vector> {
    const embedding = this.#clean.get(pixels) ?? this.system.embed([pixels]).then((all) => at(all, 0));
    this.#clean.set(pixels, embedding);
    return embedding;
  }

  /** The bank of captions, from which a caption is picked where no model writes one. */
  readonly captions = lazy(async (): Promise<Collection> => {
    const { captions } = this.materials;
    if (!captions) return this.system.base.texts();
    const task = { ...this.task, precision: this.settings.precision, what: 'captions' };
    const { embeddings } = await embedTexts(this.system.encoder, captions, task);
    return this.#scope.own(
      await LocalCollection.of(
        captions.map((text) => ({ id: text, text })),
        embeddings,
      ),
    );
  });

  /** The pool of reference images, which are named by their files, or by their ids if they are the entries'. */
  readonly references = lazy(async (): Promise<{ pool: Collection; areEntries: boolean }> => {
    const { files = [] } = await choosePool(this.materials, this.system.manifest.images);
    const stored = files.length === 0 && (await this.system.base.images());
    if (stored) return { pool: stored, areEntries: true };
    const pool = await this.#poolOf(files).catch(async (error: unknown) => {
      // A query's damaged image fails that query alone.
      if (this.materials.references || !(error instanceof InputError)) throw error;
      const readable: string[] = [];
      for (const file of files) if (await isReadable(file)) readable.push(file);
      if (readable.length === 0) throw error;
      return this.#poolOf(readable);
    });
    return { pool, areEntries: false };
  });

  async #poolOf(files: readonly string[]): Promise<Collection> {
    const task = { ...this.task, precision: this.settings.precision, what: 'references' };
    const items = files.map((id) => ({ id, text: '' }));
    return this.#scope.own(await LocalCollection.of(items, await embedImages(this.system.encoder, files, task)));
  }

  /** The pool's image that is least like the query's. `file` gives its path, once it can be opened here. */
  async referenceFor(embedding: Vector): Promise<{ file(): Promise<string>; vector: Vector }> {
    const { pool, areEntries } = await this.references();
    const { id, vector } = await nearest(pool, combine([[-1, embedding]]));
    const fileOfEntry = async (): Promise<string> =>
      this.materials.fetchImage?.(id) ?? (await this.system.entryOf(id))?.image ?? id;
    return { vector, file: areEntries ? fileOfEntry : async () => id };
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}
