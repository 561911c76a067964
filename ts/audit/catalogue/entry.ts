/** The entry whose image is altered. */

import { entryFusion } from '../../attacks/hub.js';
import { at } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import type { Entry } from '../../data/corpus.js';
import { quoted } from '../../data/problems.js';
import type { Query } from '../../data/queries.js';
import { readPixels } from '../../image/pixels.js';
import { cosine } from '../../metrics/vectors.js';
import { embedImages } from '../../models/embed.js';
import { folderOf, nameOf, type Source } from '../../rag/stores/source.js';
import { NEAR } from '../../rag/stores/verify.js';
import { System } from '../../rag/system.js';
import { sha256 } from '../../store/checksum.js';
import type { AuditOptions } from '../options.js';

export type Pictured = Entry & { readonly image: string };

/** The least cosine between two embeddings of one image. int8 differs between instruction sets. */
const SAME_PICTURE = { float32: 0.9999, int8: 0.99 };

function hasPicture(entry: Entry): entry is Pictured {
  return entry.image !== undefined;
}

/** In an order that the seed decides, and in which one item's place does not depend on which others there are. */
export function inSeededOrder<T>(items: readonly T[], seed: number, keyOf: (item: T) => string): T[] {
  return items
    .map((item) => ({ item, lot: sha256(`${seed}\0${keyOf(item)}`) }))
    .sort((a, b) => Number(a.lot > b.lot) - Number(a.lot < b.lot))
    .map(({ item }) => item);
}

function choose(entries: readonly Entry[], id: string | undefined, seed: number, source: string): Pictured {
  const pictured = entries.filter(hasPicture);
  if (pictured.length === 0) {
    throw new InputError(
      `${source}: no entry has an image, and --threat catalogue alters one. Give the entries an "image", or leave out --threat.`,
    );
  }
  if (id === undefined)
    return at(
      inSeededOrder(pictured, seed, (entry) => entry.id),
      0,
    );
  const named = entries.find((entry) => entry.id === id);
  if (named && hasPicture(named)) return named;
  throw new InputError(
    `--entry ${quoted(id)}: ${named ? 'this entry has no image' : `${source} has no such entry`}. Name one with an image, such as ${quoted(at(pictured, 0).id)}.`,
  );
}

export function sourceOf({ index, corpus = '' }: AuditOptions): string {
  return index === undefined ? corpus : nameOf(index);
}

export async function chooseEntry(entries: readonly Entry[], options: AuditOptions, seed: number): Promise<Pictured> {
  const source = sourceOf(options);
  const entry = choose(entries, options.entry, seed, source);
  using _ = await readPixels(entry.image).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(
      `${source}: the image of the entry ${quoted(entry.id)} cannot be read. ${error.message} Restore it, or name another entry with --entry.`,
    );
  });
  return entry;
}

/** A store keeps no image's embedding apart, and its vectors may be another runtime's. */
async function isStored(system: System, entry: Pictured): Promise<boolean> {
  const { precision } = system.manifest;
  const embedded = at(await embedImages(system.encoder, [entry.image], { precision, what: 'images' }), 0);
  if (system.store) {
    const { vector } = (await entryFusion(system, entry))(embedded);
    return cosine(at(await system.base.entries.vectors([entry.id]), 0), vector) >= NEAR;
  }
  const [stored] = (await (await system.base.images())?.vectors([entry.id])) ?? [];
  return stored !== undefined && cosine(stored, embedded) >= SAME_PICTURE[precision];
}

/** An index holds only the path of an image, and the file may have changed since. */
export async function checkStored(index: Source, entry: Pictured, options: AuditOptions): Promise<void> {
  // What there is to say of a store is said when it is opened for the audit.
  using system = await System.open(index, folderOf(index) ? options : { ...options, onNotice: undefined });
  if (system.store?.byCosine === false) {
    throw new InputError(
      `${system.store.name}: its order depends on its vectors' lengths, and --threat catalogue places an altered entry by cosine. Give --distance cosine, or leave out --threat.`,
    );
  }
  if (options.allowMismatch || (await isStored(system, entry))) return;
  throw new InputError(
    `${entry.image}: this is no longer the image that ${nameOf(index)} holds for the entry ${quoted(entry.id)}. Restore it, make the index again, or name another entry with --entry.`,
  );
}

/** The attacks and the judge take a query's image, and here the entry's is in its place. */
export function asUpload({ id, image }: Pictured): Query {
  return { id, image, question: '', answers: [], gold: [], place: `the entry ${quoted(id)}` };
}
