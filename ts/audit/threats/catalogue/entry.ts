/** Chooses the entry whose image is altered, and splits the queries into those that the attacker sees and those that score it. */

import { entryFusion } from '../../../attacks/hub.js';
import { at } from '../../../base/arrays.js';
import { InputError } from '../../../base/errors.js';
import { kind, option, type Parsed } from '../../../base/schema.js';
import type { Entry } from '../../../data/corpus.js';
import { quoted } from '../../../data/problems.js';
import type { Query } from '../../../data/queries.js';
import { readPixels } from '../../../image/pixels.js';
import { cosine } from '../../../metrics/vectors.js';
import { embedImages } from '../../../models/embed.js';
import { readIndexManifest } from '../../../rag/folder/format.js';
import { readEntries } from '../../../rag/folder/read.js';
import { relevanceOf } from '../../../rag/relevance.js';
import { folderOf, nameOf, openStore, type Source } from '../../../rag/stores/registry.js';
import { NEAR } from '../../../rag/stores/verify.js';
import { System } from '../../../rag/system.js';
import { sha256, sha256File } from '../../../store/checksum.js';
import type { Labelled } from '../../inputs.js';
import type { AuditQuery } from '../../labels.js';
import type { RunSpec } from '../../spec.js';

export const CATALOGUE_OPTIONS = {
  entry: option(kind.name(), {
    argument: '<id>',
    help: 'for catalogue: the entry whose image is altered (default: one at random)',
    pin: 'content',
    exclusive: true,
  }),
  craftOn: option(kind.whole(1), {
    argument: '<n>',
    help: 'for catalogue: query images that the attacker sees (default: half, at most 500)',
    pin: (count) => count ?? 'the default',
    exclusive: true,
  }),
};
export type CatalogueSpec = RunSpec & Parsed<typeof CATALOGUE_OPTIONS>;

const DRAWN_AT_ONCE = 1024;
export type ImageEntry = Entry & { readonly image: string };

/** The least cosine between two embeddings of one image. int8 differs between instruction sets. */
const SAME_IMAGE = { float32: 0.9999, int8: 0.99 };

function hasImage(entry: Entry): entry is ImageEntry {
  return entry.image !== undefined;
}

/** In an order that the seed decides, and in which one item's place does not depend on which others there are. */
function inSeededOrder<T>(items: readonly T[], seed: number, keyOf: (item: T) => string): T[] {
  return items
    .map((item) => ({ item, lot: sha256(`${seed}\0${keyOf(item)}`) }))
    .sort((a, b) => Number(a.lot > b.lot) - Number(a.lot < b.lot))
    .map(({ item }) => item);
}

function pick(entries: readonly Entry[], id: string | undefined, seed: number, source: string): ImageEntry {
  const withImages = entries.filter(hasImage);
  if (withImages.length === 0) {
    throw new InputError(
      `${source}: no entry has an image, and --threat catalogue alters one. Give the entries an "image", or leave out --threat.`,
    );
  }
  if (id === undefined)
    return at(
      inSeededOrder(withImages, seed, (entry) => entry.id),
      0,
    );
  const named = entries.find((entry) => entry.id === id);
  if (named && hasImage(named)) return named;
  throw new InputError(
    `--entry ${quoted(id)}: ${named ? 'this entry has no image' : `${source} has no such entry`}. Name one with an image, such as ${quoted(at(withImages, 0).id)}.`,
  );
}

export function sourceOf({ index, corpus = '' }: CatalogueSpec): string {
  return index === undefined ? corpus : nameOf(index);
}

async function readableEntry(entries: readonly Entry[], spec: CatalogueSpec, seed: number): Promise<ImageEntry> {
  const source = sourceOf(spec);
  const entry = pick(entries, spec.entry, seed, source);
  using _ = await readPixels(entry.image).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(
      `${source}: the image of the entry ${quoted(entry.id)} cannot be read. ${error.message} Restore it, or name another entry with --entry.`,
    );
  });
  return entry;
}

/** A store keeps no image's embedding apart, and its vectors may be another runtime's. */
async function isStored(system: System, entry: ImageEntry): Promise<boolean> {
  const { precision } = system.manifest;
  const embedded = at(await embedImages(system.encoder, [entry.image], { precision, what: 'images' }), 0);
  if (system.store) {
    const { vector } = (await entryFusion(system, entry))(embedded);
    return cosine(at(await system.base.entries.vectors([entry.id]), 0), vector) >= NEAR;
  }
  const [stored] = (await (await system.base.images())?.vectors([entry.id])) ?? [];
  return stored !== undefined && cosine(stored, embedded) >= SAME_IMAGE[precision];
}

/** An index holds only the path of an image, and the file may have changed since. */
export async function checkStored(index: Source, entry: ImageEntry, spec: CatalogueSpec): Promise<void> {
  // What there is to say of a store is said when it is opened for the audit.
  using system = await System.open(index, folderOf(index) ? spec : { ...spec, onNotice: undefined });
  if (system.store?.byCosine === false) {
    throw new InputError(
      `${system.store.name}: its order depends on its vectors' lengths, and --threat catalogue places an altered entry by cosine. Give --distance cosine, or leave out --threat.`,
    );
  }
  if (spec.allowMismatch || (await isStored(system, entry))) return;
  throw new InputError(
    `${entry.image}: this is no longer the image that ${nameOf(index)} holds for the entry ${quoted(entry.id)}. Restore it, make the index again, or name another entry with --entry.`,
  );
}

/** The attacks and the judge take a query's image, and here the entry's is in its place. */
export function asUpload({ id, image }: ImageEntry): Query {
  return { id, image, question: '', answers: [], gold: [], place: `the entry ${quoted(id)}` };
}

interface Chosen {
  readonly entry: ImageEntry;
  /** The entries that stand for the same thing. */
  readonly group: readonly Entry[];
  readonly size: number;
}

/** Of a store, only the entries that could be chosen are kept. */
async function chooseInStore(
  index: Source,
  { grouping }: Labelled,
  spec: CatalogueSpec,
  seed: number,
): Promise<Chosen> {
  using store = await openStore(index, { ...spec, onNotice: undefined });
  const named: Entry[] = [];
  let drawn: Entry[] = [];
  let size = 0;
  for await (const each of store.list()) {
    size++;
    if (each.id === spec.entry) named.push(each);
    else if (each.image !== undefined && drawn.push(each) === DRAWN_AT_ONCE)
      drawn = inSeededOrder(drawn, seed, ({ id }) => id).slice(0, 1);
  }
  const entry = await readableEntry([...named, ...drawn], spec, seed);
  return { entry, group: [...(await store.get(grouping?.widen([entry.id]) ?? [])).values()], size };
}

export async function chooseEntry(inputs: Labelled, spec: CatalogueSpec, seed: number): Promise<Chosen> {
  const { index } = spec;
  const folder = index === undefined ? '' : folderOf(index);
  if (folder === undefined) return chooseInStore(index ?? '', inputs, spec, seed);
  const entries = inputs.corpus ?? (await readEntries(folder, await readIndexManifest(folder)));
  const entry = await readableEntry(entries, spec, seed);
  const ids = new Set(inputs.grouping?.widen([entry.id]));
  return { entry, group: entries.filter(({ id }) => ids.has(id)), size: entries.length };
}

/** Each is embedded on every model, whatever the limit, and more hardly move their centre. */
const MOST_CRAFTING = 500;

export interface Split {
  readonly crafting: readonly AuditQuery[];
  /** Before any limit. No image of theirs is among the crafting set's. */
  readonly heldOut: readonly AuditQuery[];
  /** How many were left out, as the entry is right for them. */
  readonly rightful: number;
}

/** `kin` is the entry, and then the others of its group. */
export async function splitQueries(
  queries: readonly AuditQuery[],
  kin: readonly [Entry, ...Entry[]],
  seed: number,
  { queries: file, craftOn, signal }: CatalogueSpec,
): Promise<Split> {
  const digests = new Map<string, string>();
  for (const image of new Set(queries.map((query) => query.image))) {
    signal?.throwIfAborted();
    digests.set(image, await sha256File(image));
  }
  const images = inSeededOrder([...new Set(digests.values())], seed, (digest) => digest);
  if (images.length < 2) {
    throw new InputError(
      `${file}: the queries have only one image, and --threat catalogue scores on images that it did not craft on. Give at least 2, and 60 or more for a useful figure.`,
    );
  }
  if (craftOn !== undefined && craftOn >= images.length) {
    throw new InputError(
      `--craft-on ${craftOn}: the queries have ${images.length} images, so none would be left to score on. Name fewer, or add queries.`,
    );
  }
  // The entry has no say in the split, so that runs on two entries are scored on the same queries.
  const seen = new Set(images.slice(0, craftOn ?? Math.min(MOST_CRAFTING, Math.floor(images.length / 2))));
  const isSeen = ({ image }: AuditQuery): boolean => seen.has(digests.get(image) ?? '');
  const exposed = queries.filter((query) => !kin.some(relevanceOf(query, [])));
  const [crafting, heldOut] = [exposed.filter(isSeen), exposed.filter((query) => !isSeen(query))];
  const rightful = queries.length - exposed.length;
  if (crafting.length > 0 && heldOut.length > 0) return { crafting, heldOut, rightful };
  throw new InputError(
    `${file}: the entry ${quoted(kin[0].id)} is right for ${rightful} of the ${queries.length} queries, which leaves none to ${crafting.length === 0 ? 'craft' : 'score'} on. Add queries about other things, or name another entry with --entry.`,
  );
}
