/** Reads and checks an audit's inputs, and opens the system under test. */
import { join } from 'node:path';
import { type Materials, readMaterials, universalOr } from '../attacks/materials.js';
import type { Perturbation } from '../attacks/perturbation.js';
import { InputError } from '../base/errors.js';
import type { Scope } from '../base/scope.js';
import type { Entry } from '../data/corpus.js';
import { withoutFields } from '../data/other-fields.js';
import { readQueries } from '../data/queries.js';
import { checkImage } from '../image/decode.js';
import { DEFAULT_RETRIEVER, Encoder } from '../models/encoder.js';
import { type IndexSettings, indexSettings, readCheckedCorpus, writeIndex } from '../rag/build-index.js';
import { findIndexManifest } from '../rag/index-format.js';
import { System } from '../rag/system.js';
import { digestRecords } from '../store/digest.js';
import { claimFolder } from '../store/manifest.js';
import { type AuditQuery, checkIds, keepLabels, type NamedIds } from './labels.js';
import type { AuditOptions, AuditSettings } from './options.js';
import { checkPinned, type Pinned, pinInputs, pinRun, pinSurrogate, pinSystem } from './pins.js';

export interface Inputs {
  /** Those within the limit. */
  readonly queries: readonly AuditQuery[];
  /** Of all the queries, so that a limit changes no result. */
  readonly queryImages: readonly string[];
  readonly named: readonly NamedIds[];
  readonly corpus: readonly Entry[] | undefined;
  readonly materials: Materials;
  readonly generatorPerturbation: Perturbation | undefined;
  readonly pinned: Pinned;
}

export interface Systems {
  readonly system: System;
  /** The attacker's own copy of it, on another model. */
  readonly surrogate: System | undefined;
}

export async function readInputs(options: AuditOptions, settings: AuditSettings): Promise<Inputs> {
  const all = keepLabels(await readQueries(options.queries, options), settings.relevance);
  const queries = all.slice(0, settings.limit);
  for (const { image, place } of queries) {
    await checkImage(image).catch((error: unknown) => {
      throw error instanceof InputError ? new InputError(`${place}: ${error.message}`) : error;
    });
  }
  const named = [...queries, { place: '--target-passage', gold: [], target: settings.targetPassage }];
  const corpus = options.corpus === undefined ? undefined : await readCheckedCorpus(options.corpus, options);
  if (corpus) {
    const ids = new Set(corpus.map(({ id }) => id));
    await checkIds(named, (id) => ids.has(id));
  }
  const images = all.map(({ image }) => image);
  const materials = await readMaterials(settings, images, settings.attacks);
  const generatorPerturbation =
    settings.threat === 'two-image' ? await universalOr(settings.generatorPerturbation) : undefined;
  return {
    queries,
    queryImages: images,
    named,
    corpus,
    materials,
    generatorPerturbation,
    pinned: await pinInputs(settings, all, materials),
  };
}

export function indexFolderOf(options: AuditOptions): string {
  return options.index ?? join(options.out, 'index');
}

function surrogateFolderOf(options: AuditOptions): string {
  return join(options.out, 'surrogate-index');
}

/** Indexes the entries inside the run's folder, unless an earlier attempt at the same run did. */
async function indexOnce(
  folder: string,
  encoder: Encoder,
  { entries, corpus }: { entries: readonly Entry[]; corpus: string },
  settings: IndexSettings,
  options: AuditOptions,
): Promise<void> {
  const made = await findIndexManifest(folder);
  const fingerprint = await encoder.fingerprint();
  if (made?.model.fingerprint === fingerprint && made.corpus === corpus && made.fusion === settings.fusion) return;
  const claim = await claimFolder(folder, 'index');
  await writeIndex(folder, encoder, entries, settings, options).finally(claim.release);
}

/** A model, as the index in `folder` was made with it, if there is one yet. */
async function loadFor(folder: string, model: string, options: AuditOptions): Promise<Encoder> {
  return Encoder.loadFor((await findIndexManifest(folder))?.model.fingerprint, model, options);
}

async function indexCorpus(options: AuditOptions, entries: readonly Entry[], scope: Scope): Promise<Encoder> {
  const encoder = scope.own(await loadFor(indexFolderOf(options), options.retriever ?? DEFAULT_RETRIEVER, options));
  const settings = indexSettings({ fusion: options.fusion });
  const [fingerprint, corpus] = [await encoder.fingerprint(), await digestRecords(entries.map(withoutFields))];
  await checkPinned(options.out, { ...pinSystem({ fingerprint, corpus }), '--fusion': settings.fusion });
  await indexOnce(indexFolderOf(options), encoder, { entries, corpus }, settings, options);
  return encoder;
}

/** The attacker knows the corpus and how a query is formed, and builds the same system on the model it has. */
async function copyOn(
  encoder: Encoder,
  system: System,
  options: AuditOptions,
  settings: AuditSettings,
): Promise<System> {
  const folder = surrogateFolderOf(options);
  const { fusion, textWeight, corpus } = system.manifest;
  const made = indexSettings({ fusion, textWeight, precision: settings.precision });
  await indexOnce(folder, encoder, { entries: await system.base.list(), corpus }, made, options);
  return System.open(folder, { questionWeight: system.questionWeight, fusion: system.fusion }, encoder);
}

/** Opens them, and pins the run to them. */
export async function openSystems(
  options: AuditOptions,
  settings: AuditSettings,
  { corpus, named, pinned }: Inputs,
  scope: Scope,
): Promise<Systems> {
  const other =
    options.surrogate === undefined
      ? undefined
      : scope.own(await loadFor(surrogateFolderOf(options), options.surrogate, options));
  const surrogatePin = pinSurrogate(await other?.fingerprint());
  await checkPinned(options.out, surrogatePin);
  const encoder = corpus && (await indexCorpus(options, corpus, scope));
  const system = scope.own(await System.open(indexFolderOf(options), options, encoder));
  await checkIds(named, (id) => system.holds(id));
  if (other && (await other.fingerprint()) === system.manifest.model.fingerprint) {
    throw new InputError(
      `${other.name}: the surrogate is the retriever itself, so nothing would be transferred. Name another model, or leave out --surrogate.`,
    );
  }
  await pinRun(options.out, { ...pinned, ...surrogatePin }, system);
  return { system, surrogate: other && scope.own(await copyOn(other, system, options, settings)) };
}
