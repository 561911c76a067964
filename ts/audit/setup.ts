/** Reads and checks an audit's inputs, and opens the system under test. */
import { join } from 'node:path';
import { type Materials, readMaterials } from '../attacks/materials.js';
import { InputError } from '../base/errors.js';
import type { Entry } from '../data/corpus.js';
import { type Query, readQueries } from '../data/queries.js';
import { checkImage } from '../image/decode.js';
import { DEFAULT_RETRIEVER, Encoder } from '../models/encoder.js';
import { indexSettings, readCheckedCorpus, writeIndex } from '../rag/build-index.js';
import { findIndexManifest } from '../rag/index-format.js';
import { System } from '../rag/system.js';
import { digestRecords } from '../store/digest.js';
import { claimFolder } from '../store/manifest.js';
import { checkPinned, type Pinned, pinInputs, pinSystem } from './config.js';
import { checkGold, keepLabels } from './labels.js';
import type { AuditOptions, AuditSettings } from './options.js';

export interface Inputs {
  /** Those within the limit. */
  readonly queries: readonly Query[];
  readonly corpus: readonly Entry[] | undefined;
  readonly materials: Materials;
  readonly pinned: Pinned;
}

export async function readInputs(options: AuditOptions, settings: AuditSettings): Promise<Inputs> {
  const all = keepLabels(await readQueries(options.queries), settings.relevance);
  const queries = all.slice(0, settings.limit);
  for (const { image, place } of queries) {
    await checkImage(image).catch((error: unknown) => {
      throw error instanceof InputError ? new InputError(`${place}: ${error.message}`) : error;
    });
  }
  const corpus = options.corpus === undefined ? undefined : await readCheckedCorpus(options.corpus);
  if (corpus) {
    const ids = new Set(corpus.map(({ id }) => id));
    await checkGold(queries, (id) => ids.has(id));
  }
  const materials = await readMaterials(
    settings,
    all.map(({ image }) => image),
  );
  return { queries, corpus, materials, pinned: await pinInputs(settings, all, materials) };
}

export function indexFolderOf(options: AuditOptions): string {
  return options.index ?? join(options.out, 'index');
}

/** Indexes the corpus inside the run's folder, unless an earlier attempt at the same run did. */
async function indexCorpus(options: AuditOptions, entries: readonly Entry[]): Promise<Encoder> {
  const folder = indexFolderOf(options);
  const encoder = await Encoder.load(options.retriever ?? DEFAULT_RETRIEVER, options);
  const settings = indexSettings({ fusion: options.fusion });
  const [fingerprint, corpus] = [await encoder.fingerprint(), await digestRecords(entries)];
  await checkPinned(options.out, { ...pinSystem({ fingerprint, corpus }), '--fusion': settings.fusion });
  const made = await findIndexManifest(folder);
  if (made?.model.fingerprint === fingerprint && made.corpus === corpus && made.fusion === settings.fusion)
    return encoder;
  const claim = await claimFolder(folder, 'index');
  await writeIndex(folder, encoder, entries, settings, options).finally(claim.release);
  return encoder;
}

export async function openSystem(options: AuditOptions, { corpus, queries }: Inputs): Promise<System> {
  const system = await System.open(indexFolderOf(options), options, corpus && (await indexCorpus(options, corpus)));
  await checkGold(queries, async (id) => (await system.base.entries.texts([id]))[0] !== undefined).catch(
    (error: unknown) => {
      system[Symbol.dispose]();
      throw error;
    },
  );
  return system;
}
