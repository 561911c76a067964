/** Opens the system under test, and the attacker's copies of it. */

import { join } from 'node:path';
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { contentPin } from '../base/schema.js';
import type { Scope } from '../base/scope.js';
import type { Entry } from '../data/corpus.js';
import { withoutFields } from '../data/fields.js';
import { DEFAULT_RETRIEVER, Encoder } from '../models/encoder.js';
import { findIndexManifest, readIndexManifest } from '../rag/folder/format.js';
import { type IndexSettings, indexSettings } from '../rag/folder/options.js';
import { readEntries } from '../rag/folder/read.js';
import { tidyIndex, writeIndex } from '../rag/folder/write.js';
import { recipeOf } from '../rag/stores/open.js';
import { folderOf, listStore, openStore, type Source } from '../rag/stores/registry.js';
import { System } from '../rag/system.js';
import { digestRecords } from '../store/checksum.js';
import { claimFolder } from '../store/manifest.js';
import { type Fingerprints, modelPin, RUN, systemPins } from './fingerprints.js';
import type { Inputs } from './inputs.js';
import { checkIds } from './labels.js';
import type { RunSpec } from './spec.js';

export interface Systems {
  /** What is scored. Where a service is, this is the first surrogate, which holds the entries' texts. */
  readonly system: System;
  /** The attacker's own copies, on other models. None, if it holds the retriever. */
  readonly surrogates: readonly System[];
}

export function indexOf(spec: RunSpec): Source {
  return spec.index ?? ownFolderOf(spec);
}

/** Where a corpus is indexed. */
function ownFolderOf(spec: RunSpec): string {
  return spec.target !== undefined && spec.surrogate !== undefined
    ? surrogateFolderOf(spec, 0)
    : join(spec.out, 'index');
}

export function surrogateFolderOf(spec: RunSpec, place: number): string {
  return join(spec.out, place === 0 ? 'surrogate-index' : `surrogate-index-${place + 1}`);
}

/** Indexes the entries inside the run's folder, unless an earlier attempt at the same run did. */
async function indexOnce(
  folder: string,
  encoder: Encoder,
  { entries, corpus }: { entries: readonly Entry[]; corpus: string },
  settings: IndexSettings,
  spec: RunSpec,
): Promise<void> {
  const made = await findIndexManifest(folder);
  const fingerprint = await encoder.fingerprint();
  if (made?.model.fingerprint === fingerprint && made.corpus === corpus && made.fusion === settings.fusion)
    return tidyIndex(folder, made);
  const claim = await claimFolder(folder, 'index');
  await writeIndex(folder, encoder, entries, settings, spec).finally(claim.release);
}

async function indexCorpus(
  spec: RunSpec,
  entries: readonly Entry[],
  scope: Scope,
  fingerprints?: Fingerprints,
): Promise<Encoder> {
  const encoder = scope.own(await Encoder.load(spec.retriever ?? DEFAULT_RETRIEVER, spec));
  const settings = indexSettings({ fusion: spec.fusion });
  const corpus = await digestRecords(entries.map(withoutFields));
  // Before the run's own index is made anew.
  await fingerprints?.add(RUN, {
    '--retriever': modelPin(await encoder.fingerprint()),
    'the corpus': contentPin(corpus),
    '--fusion': settings.fusion,
  });
  await indexOnce(ownFolderOf(spec), encoder, { entries, corpus }, settings, spec);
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
async function knownOfStore(spec: RunSpec): Promise<Known> {
  using store = await openStore(indexOf(spec), { ...spec, onNotice: undefined });
  const entries = await listStore(store, withoutFields);
  if (entries.length === 0) throw new InputError(`${store.name}: there is no entry here. Fill it, or name another.`);
  const { fusion, textWeight } = recipeOf(await store.describe(), spec);
  return { entries, corpus: await digestRecords(entries, spec.signal), fusion, textWeight };
}

async function knownOf(spec: RunSpec, entries: Inputs['corpus']): Promise<Known> {
  if (entries)
    return { entries, corpus: await digestRecords(entries.map(withoutFields)), fusion: spec.fusion ?? 'normalized' };
  const folder = folderOf(indexOf(spec));
  if (folder === undefined) return knownOfStore(spec);
  const manifest = await readIndexManifest(folder);
  const { corpus, fusion, textWeight, model } = manifest;
  const indexed = { folder, fingerprint: model.fingerprint };
  return { entries: await readEntries(folder, manifest), corpus, fusion, textWeight, indexed };
}

/** The attacker knows the corpus, the upload path and how a query is formed, and builds the same on each model that it has. */
async function openCopies(
  encoders: readonly Encoder[],
  spec: RunSpec,
  inputs: Inputs,
  scope: Scope,
  fingerprints?: Fingerprints,
): Promise<System[]> {
  if (encoders.length === 0) return [];
  const known = await knownOf(spec, inputs.corpus);
  // A store that is searched has been pinned by its own digest.
  if (spec.target !== undefined || folderOf(indexOf(spec)) !== undefined)
    await fingerprints?.add(RUN, { 'the corpus': contentPin(known.corpus) });
  const made = indexSettings({ fusion: known.fusion, textWeight: known.textWeight, precision: spec.precision });
  const copies: System[] = [];
  for (const [place, encoder] of encoders.entries()) {
    const indexed = (await encoder.fingerprint()) === known.indexed?.fingerprint ? known.indexed : undefined;
    const folder = indexed?.folder ?? surrogateFolderOf(spec, place);
    if (!indexed) await indexOnce(folder, encoder, known, made, spec);
    copies.push(scope.own(await System.open(folder, spec, encoder)));
  }
  return copies;
}

/** Each is added to `fingerprints` before it is indexed, so that a run that cannot resume is refused early. */
export async function openSystems(
  spec: RunSpec,
  inputs: Inputs,
  scope: Scope,
  fingerprints?: Fingerprints,
): Promise<Systems> {
  const encoders: Encoder[] = [];
  for (const model of spec.surrogate ?? []) encoders.push(scope.own(await Encoder.load(model, spec)));
  const models = await Promise.all(encoders.map((encoder) => encoder.fingerprint()));
  const twice = encoders.find((_, place) => models.indexOf(at(models, place)) < place);
  if (twice) throw new InputError(`${twice.name}: this model is among the surrogates twice. Name it once.`);
  await fingerprints?.add(RUN, { '--surrogate': models.map(modelPin).join(' and ') || 'none' });

  const remote = spec.target !== undefined;
  const copies = remote ? await openCopies(encoders, spec, inputs, scope, fingerprints) : [];
  let [system] = copies;
  if (!system) {
    const encoder = inputs.corpus && (await indexCorpus(spec, inputs.corpus, scope, fingerprints));
    system = scope.own(await System.open(indexOf(spec), spec, encoder));
    for (const warning of system.shortOf(at(spec.k, -1))) spec.onNotice?.(`Warning: ${warning}`);
    const same = encoders[models.indexOf(system.manifest.model.fingerprint)];
    if (same) {
      throw new InputError(
        `${same.name}: the surrogate is the retriever itself, so nothing would be transferred. Name another model, or leave out --surrogate.`,
      );
    }
  }
  await checkIds(inputs.named, system.holds.bind(system));
  await fingerprints?.add(RUN, systemPins(system));
  if (remote) return { system, surrogates: copies.length > 0 ? copies : [system] };
  return { system, surrogates: await openCopies(encoders, spec, inputs, scope, fingerprints) };
}
