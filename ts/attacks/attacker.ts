import { lazy } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import type { Stage } from '../graph/stage.js';
import { embedImages, embedTexts } from '../models/embed.js';
import { TextCache } from '../models/text-cache.js';
import { type Collection, LocalCollection } from '../rag/collection.js';
import type { System } from '../rag/system.js';
import { choosePool, type Materials } from './materials.js';
import type { AttackSettings } from './settings.js';

/** What a white-box attacker holds. Each part is prepared when an attack first asks for it. */
export class Attacker implements Disposable {
  readonly #scope = new Scope();
  readonly texts: TextCache;

  constructor(
    readonly system: System,
    readonly settings: AttackSettings,
    private readonly materials: Materials,
    readonly task: TaskOptions,
  ) {
    this.texts = new TextCache(system.encoder, settings.precision);
  }

  /** From pixels to the image's embedding, and back. */
  model(): Promise<Stage> {
    return this.system.encoder.imageStage(this.settings.precision);
  }

  /** The captioner's bank: an image's caption is the text nearest to its embedding. */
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

  readonly references = lazy(async (): Promise<Collection> => {
    const { files = [] } = await choosePool(this.materials, this.system.manifest.images);
    const stored = files.length === 0 && (await this.system.base.images());
    if (stored) return stored;
    const task = { ...this.task, precision: this.settings.precision, what: 'references' };
    const embeddings = await embedImages(this.system.encoder, files, task);
    return this.#scope.own(
      await LocalCollection.of(
        files.map((id) => ({ id, text: '' })),
        embeddings,
      ),
    );
  });

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}
