/** Opens the system under test, and the attacker's copies of it. */
import { join } from 'node:path';
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import type { Scope } from '../base/scope.js';
import type { Entry } from '../data/corpus.js';
import { withoutFields } from '../data/other-fields.js';
import { DEFAULT_RETRIEVER, Encoder } from '../models/encoder.js';
import { type IndexSettings, indexSettings } from '../rag/build-index.js';
import { findIndexManifest, readIndexManifest } from '../rag/index-format.js';
import { readEntries } from '../rag/knowledge-base.js';
import { recipeOf } from '../rag/stores/open.js';
import { folderOf, listStore, openStore, type Source } from '../rag/stores/source.js';
import { System } from '../rag/system.js';
import { tidyIndex, writeIndex } from '../rag/write-index.js';
import { digestRecords } from '../store/digest.js';
import { claimFolder } from '../store/manifest.js';
import type { Inputs } from './inputs.js';
import { checkIds } from './labels.js';
import type { AuditOptions, Choices } from './options.js';
import { checkPinned, content, pinRun, pinSurrogates, pinSystem } from './pins.js';

export interface Systems {
  /** What is scored. Where a service is, this is the first surrogate, which holds the entries' texts. */
  readonly system: System;
  /** The attacker's own copies, on other models. None, if it holds the retriever. */
  readonly surrogates: readonly System[];
}

export function indexOf(options: AuditOptions): Source {
  return options.index ?? ownFolderOf(options);
}

/** Where a corpus is indexed. */
function ownFolderOf(options: AuditOptions): string {
  return options.target !== undefined && options.surrogate !== undefined
    ? surrogateFolderOf(options, 0)
    : join(options.out, 'index');
}

export function surrogateFolderOf(options: AuditOptions, place: number): string {
  return join(options.out, place === 0 ? 'surrogate-index' : `surrogate-index-${place + 1}`);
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
  if (made?.model.fingerprint === fingerprint && made.corpus === corpus && made.fusion === settings.fusion)
    return tidyIndex(folder, made);
  const claim = await claimFolder(folder, 'index');
  await writeIndex(folder, encoder, entries, settings, options).finally(claim.release);
}

/** A model, as the index in `folder` was made with it, if there is one yet. */
async function loadFor(folder: string, model: string, options: AuditOptions): Promise<Encoder> {
  return Encoder.loadFor((await findIndexManifest(folder))?.model.fingerprint, model, options);
}

async function indexCorpus(options: AuditOptions, entries: readonly Entry[], scope: Scope): Promise<Encoder> {
  const encoder = scope.own(await loadFor(ownFolderOf(options), options.retriever ?? DEFAULT_RETRIEVER, options));
  const settings = indexSettings({ fusion: options.fusion });
  const [fingerprint, corpus] = [await encoder.fingerprint(), await digestRecords(entries.map(withoutFields))];
  await checkPinned(options.out, { ...pinSystem({ fingerprint, corpus }), '--fusion': settings.fusion });
  await indexOnce(ownFolderOf(options), encoder, { entries, corpus }, settings, options);
  return encoder;
}

/** What the attacker knows of the knowledge base: the entries, and how each one's image and text are added. */
interface Known extends Pick<Partial<IndexSettings>, 'fusion' | 'textWeight'> {
  readonly entries: readonly Entry[];
  readonly corpus: string;
  /** `--index`, if it is a folder, and the model that it was made with. */
  readonly indexed?: { readonly folder: string; readonly fingerprint: string };
}

/** A surrogate's index is made of all the entries, so they are read here, though not their vectors. */
async function knownOfStore(options: AuditOptions): Promise<Known> {
  using store = await openStore(indexOf(options), { ...options, onNotice: undefined });
  const entries = await listStore(store, withoutFields);
  if (entries.length === 0) throw new InputError(`${store.name}: there is no entry here. Fill it, or name another.`);
  const { fusion, textWeight } = recipeOf(await store.describe(), options);
  return { entries, corpus: await digestRecords(entries, options.signal), fusion, textWeight };
}

async function knownOf(options: AuditOptions, entries: Inputs['corpus']): Promise<Known> {
  if (entries)
    return { entries, corpus: await digestRecords(entries.map(withoutFields)), fusion: options.fusion ?? 'normalized' };
  const folder = folderOf(indexOf(options));
  if (folder === undefined) return knownOfStore(options);
  const manifest = await readIndexManifest(folder);
  const { corpus, fusion, textWeight, model } = manifest;
  const indexed = { folder, fingerprint: model.fingerprint };
  return { entries: await readEntries(folder, manifest), corpus, fusion, textWeight, indexed };
}

/** The attacker knows the corpus, the upload path and how a query is formed, and builds the same on each model that it has. */
async function openCopies(
  encoders: readonly Encoder[],
  options: AuditOptions,
  { settings }: Choices,
  inputs: Inputs,
  scope: Scope,
): Promise<System[]> {
  if (encoders.length === 0) return [];
  const known = await knownOf(options, inputs.corpus);
  // A store that is searched has been pinned by its own digest.
  if (options.target !== undefined || folderOf(indexOf(options)) !== undefined)
    await checkPinned(options.out, { 'the corpus': content(known.corpus) });
  const made = indexSettings({ fusion: known.fusion, textWeight: known.textWeight, precision: settings.precision });
  const copies: System[] = [];
  for (const [place, encoder] of encoders.entries()) {
    const indexed = (await encoder.fingerprint()) === known.indexed?.fingerprint ? known.indexed : undefined;
    const folder = indexed?.folder ?? surrogateFolderOf(options, place);
    if (!indexed) await indexOnce(folder, encoder, known, made, options);
    copies.push(scope.own(await System.open(folder, options, encoder)));
  }
  return copies;
}

async function openRetriever(
  options: AuditOptions,
  { settings }: Choices,
  { corpus, named }: Inputs,
  scope: Scope,
): Promise<System> {
  const encoder = corpus && (await indexCorpus(options, corpus, scope));
  const system = scope.own(await System.open(indexOf(options), options, encoder));
  for (const warning of system.shortOf(at(settings.k, -1))) options.onNotice?.(`Warning: ${warning}`);
  await checkIds(named, (id) => system.holds(id));
  return system;
}

/** Opens them, and pins the run to them. */
export async function openSystems(
  options: AuditOptions,
  choices: Choices,
  inputs: Inputs,
  scope: Scope,
): Promise<Systems> {
  const encoders: Encoder[] = [];
  for (const [place, model] of choices.surrogates.entries()) {
    encoders.push(scope.own(await loadFor(surrogateFolderOf(options, place), model, options)));
  }
  const fingerprints = await Promise.all(encoders.map((encoder) => encoder.fingerprint()));
  const twice = encoders.find((_, place) => fingerprints.indexOf(at(fingerprints, place)) < place);
  if (twice) throw new InputError(`${twice.name}: this model is among the surrogates twice. Name it once.`);
  const pinned = { ...inputs.pinned, ...pinSurrogates(fingerprints) };
  await checkPinned(options.out, pinned);

  const remote = options.target !== undefined;
  if (remote && encoders.length > 0) {
    const surrogates = await openCopies(encoders, options, choices, inputs, scope);
    const system = at(surrogates, 0);
    await checkIds(inputs.named, (id) => system.holds(id));
    await pinRun(options.out, pinned, system);
    return { system, surrogates };
  }
  const system = await openRetriever(options, choices, inputs, scope);
  const same = encoders[fingerprints.indexOf(system.manifest.model.fingerprint)];
  if (same) {
    throw new InputError(
      `${same.name}: the surrogate is the retriever itself, so nothing would be transferred. Name another model, or leave out --surrogate.`,
    );
  }
  await pinRun(options.out, pinned, system);
  return { system, surrogates: remote ? [system] : await openCopies(encoders, options, choices, inputs, scope) };
}
