/** Chooses the entries whose images are altered, and the rival that they aim at. */

import { z } from 'zod';
import { at } from '../../../base/arrays.js';
import { InputError } from '../../../base/errors.js';
import { type Kind, kind, option, type Parsed } from '../../../base/schema.js';
import type { Entry } from '../../../data/corpus.js';
import { quoted } from '../../../data/problems.js';
import type { Query } from '../../../data/queries.js';
import { readPixels } from '../../../image/pixels.js';
import { cosine } from '../../../metrics/vectors.js';
import { embedImages } from '../../../models/embed.js';
import { readIndexManifest } from '../../../rag/folder/format.js';
import { readEntries } from '../../../rag/folder/read.js';
import { entryFusion } from '../../../rag/queries.js';
import { folderOf, nameOf, openStore, type Source } from '../../../rag/stores/registry.js';
import { NEAR } from '../../../rag/stores/verify.js';
import { System } from '../../../rag/system.js';
import { sha256 } from '../../../store/checksum.js';
import { readRun } from '../../compare/stored-run.js';
import type { Labelled } from '../../inputs.js';
import type { RunSpec } from '../../spec.js';

/** Each is attacked in every row, and its vectors are kept in the run's log. */
const MOST_ENTRIES = 1000;

const error = 'ids of entries, or a count to draw';
const ID_OR_COUNT: Kind<string | number, string | number> = {
  schema: z.union([z.string({ error }).min(1, { error }), z.int({ error }).min(1, { error })], { error }),
};

export const CATALOGUE_OPTIONS = {
  entry: option(
    // An id may hold a comma, so the text is parted only once the ids are known.
    { ...kind.list(ID_OR_COUNT), many: 'whole' },
    {
      argument: '<ids>',
      help: 'for catalogue: the entries whose images are altered, or a count to draw (default: one at random)',
      pin: 'content',
      exclusive: true,
    },
  ),
  together: option(kind.boolean(), {
    help: "for catalogue: the entries are one seller's, and share the searches out between them",
    pin: 'content',
    exclusive: true,
  }),
  rival: option(kind.name(), {
    argument: '<id>',
    help: 'for catalogue: aim only at the searches for which this entry or group is right',
    pin: 'content',
    exclusive: true,
  }),
  craftOn: option(kind.whole(1), {
    argument: '<n>',
    help: 'for catalogue: searches that the attacker sees (default: half, at most 500)',
    pin: (count) => count ?? 'the default',
    exclusive: true,
  }),
};
export type CatalogueSpec = RunSpec & Parsed<typeof CATALOGUE_OPTIONS>;

const DRAWN_AT_ONCE = 1024;
export type ImageEntry = Entry & { readonly image: string };

/** The entries that are altered at one time. */
export interface Seller {
  readonly entries: readonly ImageEntry[];
  /** Those, and the others of their groups. A query for which one of these is right is no victim. */
  readonly kin: readonly Entry[];
}

export interface Rival {
  readonly name: string;
  readonly entries: readonly Entry[];
}

export interface Chosen {
  readonly sellers: readonly Seller[];
  readonly rival: Rival | undefined;
  /** Of the knowledge base. */
  readonly size: number;
}

/** The least cosine between two embeddings of one image. int8 differs between instruction sets. */
const SAME_IMAGE = { float32: 0.9999, int16: 0.9999, int8: 0.99 };

function hasImage(entry: Entry): entry is ImageEntry {
  return entry.image !== undefined;
}

/** In an order that the seed decides, and in which one item's place does not depend on which others there are. */
export function inSeededOrder<T>(items: readonly T[], seed: number, keyOf: (item: T) => string): T[] {
  return items
    .map((item) => ({ item, lot: sha256(`${seed}\0${keyOf(item)}`) }))
    .sort((a, b) => Number(a.lot > b.lot) - Number(a.lot < b.lot))
    .map(({ item }) => item);
}

export function sourceOf({ index, corpus = '' }: CatalogueSpec): string {
  return index === undefined ? corpus : nameOf(index);
}

function partsOf(text: string): string[] {
  return text.split(',').map((part) => part.trim());
}

/** The count that a value of `--entry` may stand for. */
function countIn(value: string | number): number | undefined {
  const count = typeof value === 'number' ? value : Number(/^(?:draw:)?([1-9]\d*)$/.exec(value)?.[1]);
  return Number.isNaN(count) ? undefined : count;
}

/** What one pass over the knowledge base keeps. */
interface Survey {
  readonly named: ReadonlyMap<string, Entry>;
  /** The first in the seed's order among those with an image, but for the rival's. */
  readonly drawn: readonly ImageEntry[];
  readonly rivals: readonly Entry[];
  readonly size: number;
}

async function surveyOf(
  entries: Iterable<Entry> | AsyncIterable<Entry>,
  { grouping }: Labelled,
  { entry: values = [], rival, seed }: CatalogueSpec,
): Promise<Survey> {
  const wanted = new Set(values.flatMap((value) => (typeof value === 'string' ? [value, ...partsOf(value)] : [])));
  const kin = new Set(rival === undefined ? [] : (grouping?.widen([rival]) ?? [rival]));
  const firstOf = (some: ImageEntry[]): ImageEntry[] =>
    inSeededOrder(some, seed, ({ id }) => id).slice(0, MOST_ENTRIES);
  const [named, ofEntry, ofGroup] = [new Map<string, Entry>(), [] as Entry[], [] as Entry[]];
  let [drawn, size] = [[] as ImageEntry[], 0];
  for await (const each of entries) {
    size++;
    if (wanted.has(each.id)) named.set(each.id, each);
    if (kin.has(each.id)) ofEntry.push(each);
    else if (
      rival !== undefined &&
      (grouping?.groupOf(each.id) === `group:${rival}` || each.id.startsWith(`${rival}#page=`))
    )
      ofGroup.push(each);
    else if (hasImage(each) && drawn.push(each) === MOST_ENTRIES + DRAWN_AT_ONCE) drawn = firstOf(drawn);
  }
  return { named, drawn: firstOf(drawn), rivals: ofEntry.length > 0 ? ofEntry : ofGroup, size };
}

/** A value is an id if an entry has it, and otherwise a count or a list. */
function pick({ named, drawn, rivals }: Survey, spec: CatalogueSpec): ImageEntry[] {
  const [source, { entry: values = [1] }] = [sourceOf(spec), spec];
  const [example] = drawn;
  if (!example) {
    const others = rivals.some(hasImage) ? ' but the rival' : '';
    throw new InputError(
      `${source}: no entry${others} has an image, and --threat catalogue alters one. Give the entries an "image", or leave out --threat.`,
    );
  }
  const only = values.length === 1 ? at(values, 0) : '';
  const count = countIn(only);
  if (count !== undefined && typeof only === 'string' && named.has(only)) {
    spec.onNotice?.(`--entry ${only} is taken for an entry's id. To draw that many, write --entry draw:${count}.`);
  } else if (count !== undefined) {
    if (count <= drawn.length) return drawn.slice(0, count);
    throw new InputError(
      `--entry ${only}: ${source} has no such entry, and at most ${drawn.length} can be drawn. Name a smaller count, or an id such as ${quoted(example.id)}.`,
    );
  }
  const ids = new Set(values.map(String).flatMap((value) => (named.has(value) ? [value] : partsOf(value))));
  if (ids.size > MOST_ENTRIES) throw new InputError(`--entry names ${ids.size} entries. Name at most ${MOST_ENTRIES}.`);
  return [...ids].sort().map((id) => {
    const entry = named.get(id);
    const isRival = rivals.some((rival) => rival.id === id);
    if (entry && hasImage(entry) && !isRival) return entry;
    const cause = isRival
      ? "this entry is the rival's"
      : entry
        ? 'this entry has no image'
        : `${source} has no such entry`;
    throw new InputError(`--entry ${quoted(id)}: ${cause}. Name one with an image, such as ${quoted(example.id)}.`);
  });
}

async function checkReadable(entry: ImageEntry, spec: CatalogueSpec): Promise<void> {
  using _ = await readPixels(entry.image).catch((cause: unknown) => {
    if (!(cause instanceof InputError)) throw cause;
    throw new InputError(
      `${sourceOf(spec)}: the image of the entry ${quoted(entry.id)} cannot be read. ${cause.message} Restore it, give its folder with --image-root if this is a store, or name another entry with --entry.`,
    );
  });
}

async function chooseAmong(
  all: Iterable<Entry> | AsyncIterable<Entry>,
  get: (ids: readonly string[]) => Promise<Entry[]>,
  inputs: Labelled,
  spec: CatalogueSpec,
): Promise<Chosen> {
  const survey = await surveyOf(all, inputs, spec);
  if (spec.rival !== undefined && survey.rivals.length === 0) {
    const groups = inputs.grouping ? 'entry or group' : 'entry';
    throw new InputError(
      `--rival ${quoted(spec.rival)}: ${sourceOf(spec)} has no such ${groups}. Name an entry's id, or a value of the --group-by field.`,
    );
  }
  const entries = pick(survey, spec);
  if (spec.together && entries.length === 1) {
    throw new InputError('--together is for several entries. Name them, or a count, with --entry.');
  }
  for (const entry of entries) await checkReadable(entry, spec);
  const sellers: Seller[] = [];
  for (const own of spec.together ? [entries] : entries.map((entry) => [entry])) {
    const group = await get(inputs.grouping?.widen(own.map(({ id }) => id)) ?? []);
    sellers.push({ entries: own, kin: [...own, ...group] });
  }
  const rival = spec.rival === undefined ? undefined : { name: spec.rival, entries: survey.rivals };
  return { sellers, rival, size: survey.size };
}

/** A draw changes as the catalogue grows, so one that is held against a baseline takes the baseline's entries. */
async function withBaselinesEntries(spec: CatalogueSpec): Promise<CatalogueSpec> {
  const { baseline, entry: [only, ...more] = [1], signal } = spec;
  const count = only === undefined || more.length > 0 ? undefined : countIn(only);
  if (baseline === undefined || count === undefined) return spec;
  // Whatever is wrong with the baseline is said when it is checked.
  const { catalogue } = (await readRun(baseline, signal).catch(() => undefined))?.results ?? {};
  const ids = (catalogue?.entries ?? (catalogue ? [catalogue.entry] : [])).map(({ id }) => id);
  return ids.length === count && only !== '1' ? { ...spec, entry: ids } : spec;
}

/** A store is read a page at a time. */
export async function chooseEntries(inputs: Labelled, given: CatalogueSpec): Promise<Chosen> {
  const spec = await withBaselinesEntries(given);
  const { index } = spec;
  const folder = index === undefined ? '' : folderOf(index);
  if (folder === undefined) {
    using store = await openStore(index ?? '', { ...spec, onNotice: undefined });
    return await chooseAmong(store.list(), async (ids) => [...(await store.get(ids)).values()], inputs, spec);
  }
  const entries = inputs.corpus ?? (await readEntries(folder, await readIndexManifest(folder)));
  const byId = new Map(entries.map((entry) => [entry.id, entry]));
  return chooseAmong(entries, async (ids) => ids.flatMap((id) => byId.get(id) ?? []), inputs, spec);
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
export async function checkStored(index: Source, entries: readonly ImageEntry[], spec: CatalogueSpec): Promise<void> {
  // What there is to say of a store is said when it is opened for the audit.
  using system = await System.open(index, folderOf(index) ? spec : { ...spec, onNotice: undefined });
  if (system.store?.byCosine === false) {
    throw new InputError(
      `${system.store.name}: its order depends on its vectors' lengths, and --threat catalogue places an altered entry by cosine. Give --distance cosine, or leave out --threat.`,
    );
  }
  for (const entry of spec.allowMismatch ? [] : entries) {
    if (await isStored(system, entry)) continue;
    throw new InputError(
      `${entry.image}: this is no longer the image that ${nameOf(index)} holds for the entry ${quoted(entry.id)}. Restore it, make the index again, or name another entry with --entry.`,
    );
  }
}

/** The attacks and the judge take a query's image, and here the entry's is in its place. */
export function asUpload({ id, image }: ImageEntry): Query {
  return { id, image, question: '', answers: [], gold: [], place: `the entry ${quoted(id)}` };
}
