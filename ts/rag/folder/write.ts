/** Embeds a corpus, and writes it as an index folder. */

import { join } from 'node:path';
import { at, chunks, sum } from '../../base/arrays.js';
import { EnvironmentError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { readCheckedCorpus } from '../../data/checked.js';
import type { Entry } from '../../data/corpus.js';
import { withoutFields } from '../../data/fields.js';
import { hasGroups } from '../../data/products.js';
import type { Vector } from '../../metrics/vectors.js';
import { type Batch, cutNotice, type EmbedTask, embedTexts, imageBatches, textBatches } from '../../models/embed.js';
import { DEFAULT_RETRIEVER, Encoder } from '../../models/encoder.js';
import type { Journal } from '../../store/checkpoints.js';
import { Checkpoints, contentOf, dropCheckpoints, type KeptCheckpoints } from '../../store/checkpoints.js';
import { digestRecords } from '../../store/checksum.js';
import { linkGraph } from '../../store/link-graph.js';
import { claimFolder, hasWorkingFiles, writeManifest } from '../../store/manifest.js';
import { fuse } from '../fusion.js';
import { entryLine } from './entries.js';
import {
  type IndexManifest,
  isSoundPart,
  modelOf,
  noteParts,
  type Part,
  removeUnlistedParts,
  type Walk,
  writePart,
} from './format.js';
import { writeMappedParts } from './graph.js';
import { findImportFiles, type Imports, openImports } from './imports.js';
import type { FolderOptions, IndexSettings, IndexSummary } from './options.js';

interface Row {
  readonly entry: Entry;
  /** The entries that are an image alone share the empty text's, which is never searched for them. */
  readonly text: Vector;
  readonly image: Vector | undefined;
}

interface Embedded {
  /** How many texts were longer than the model reads. */
  readonly cut: number;
  /** In the corpus's order. */
  rows(): AsyncIterable<Row>;
}

/** For each entry that has an image, the first entry that has the same file. Only that one is embedded. */
function firstUses(entries: readonly Entry[]): number[] {
  const first = new Map<string, number>();
  return entries.flatMap(({ image }, row) => {
    if (image === undefined) return [];
    if (!first.has(image)) first.set(image, row);
    return first.get(image) ?? row;
  });
}

/** Appends what the journal lacks, and gives the count of cut texts. */
async function fill(journal: Journal<Batch>, batchesFrom: (done: number) => AsyncIterable<Batch>): Promise<number> {
  const cuts: number[] = [];
  let done = 0;
  for await (const { embeddings, cut } of journal.values()) {
    done += embeddings.length;
    cuts.push(cut);
  }
  try {
    for await (const batch of batchesFrom(done)) {
      await journal.append(batch);
      cuts.push(batch.cut);
    }
  } finally {
    await journal.close();
  }
  return sum(cuts);
}

async function* vectorsIn(journal: Journal<Batch>): AsyncGenerator<Vector, Vector | undefined> {
  for await (const { embeddings } of journal.values()) yield* embeddings;
  throw new EnvironmentError(`${journal.path}: this checkpoint changed while in use. Run the command again.`);
}

/** Embeddings go into checkpoints as they come, and are read back from there, so few are in memory. */
async function embedEntries(
  encoder: Encoder,
  entries: readonly Entry[],
  checkpoints: KeptCheckpoints,
  task: Omit<EmbedTask, 'what'>,
  imports: Imports = {},
): Promise<Embedded> {
  const uses = new Map<string, number>();
  for (const { image } of entries) if (image !== undefined) uses.set(image, (uses.get(image) ?? 0) + 1);
  const passages = entries.map(({ text }) => text).filter((text) => text !== '');
  const [images, texts] = [checkpoints.journal<Batch>('images'), checkpoints.journal<Batch>('passages')];
  if (!imports.image)
    await fill(images, (done) => imageBatches(encoder, [...uses.keys()], { ...task, what: 'images' }, done));
  const cut = imports.text
    ? 0
    : await fill(texts, (done) => textBatches(encoder, passages, { ...task, what: 'passages' }, done));
  if (cut > 0) task.onNotice?.(cutNotice(encoder, cut, passages.length, 'passages'));

  const bare = entries.length - passages.length;
  if (bare > 0)
    task.onNotice?.(`Indexing ${bare} of ${entries.length} entries by the image alone, for having no text.`);
  const empty = await embedTexts(encoder, bare > 0 && encoder.hasTokenizer ? [''] : [], {
    ...task,
    what: 'passages',
    onProgress: undefined,
  });

  async function* rows(): AsyncIterable<Row> {
    const [nextImages, nextTexts] = [
      imports.image?.vectors() ?? vectorsIn(images),
      imports.text?.vectors() ?? vectorsIn(texts),
    ];
    const next = async (vectors: typeof nextTexts): Promise<Vector> => (await vectors.next()).value as Vector;
    const shared = new Map<string, Vector>();
    async function imageAt(path: string): Promise<Vector> {
      const known = shared.get(path);
      if (known) return known;
      const vector = await next(nextImages);
      // A copy, since the vector is a view of a whole block of the journal.
      if (!imports.image && uses.get(path) !== 1) shared.set(path, vector.slice());
      return vector;
    }
    try {
      for (const entry of entries) {
        task.signal?.throwIfAborted();
        const image = entry.image === undefined ? undefined : await imageAt(entry.image);
        // An entry with no text still has a row of the text vectors. With no tokenizer, its image's fills it.
        const text = entry.text === '' ? at([...empty.embeddings, image ?? []].flat(), 0) : await next(nextTexts);
        yield { entry, text, image };
      }
    } finally {
      await nextImages.return(undefined);
      await nextTexts.return(undefined);
    }
  }
  return { cut, rows };
}

/** Below this, an exact search takes a few milliseconds, and an approximation would only blur an audit's figures. */
const LEAST_FOR_GRAPH = 200_000;
const ROWS_A_WRITE = 256;

export function needsGraph(search: IndexSettings['search'], entries: number): boolean {
  return search === 'hnsw' || (search === 'auto' && entries >= LEAST_FOR_GRAPH);
}

interface Extras {
  readonly imports?: Imports;
  /** From this many entries, an index with a graph is made to open by memory mapping. */
  readonly leastMapped?: number;
}

async function* vectorBytes(rows: AsyncIterable<Row>, of: (row: Row) => Vector | undefined): AsyncIterable<Uint8Array> {
  const held: Uint8Array[] = [];
  for await (const row of rows) {
    const vector = of(row);
    if (vector) held.push(new Uint8Array(vector.buffer, vector.byteOffset, vector.byteLength));
    if (held.length === ROWS_A_WRITE) yield Buffer.concat(held.splice(0));
  }
  yield Buffer.concat(held);
}

function* entryLines(entries: readonly Entry[]): Iterable<string> {
  for (const part of chunks(entries, ROWS_A_WRITE)) yield part.map(entryLine).join('');
}

async function clearUp(folder: string, manifest: IndexManifest): Promise<void> {
  await removeUnlistedParts(folder, manifest);
  await dropCheckpoints(folder);
}

/** For an index that is wanted as it is: removes what a job that was stopped has left beside it. */
export async function tidyIndex(folder: string, manifest: IndexManifest): Promise<void> {
  if (!(await hasWorkingFiles(folder))) return;
  const claim = await claimFolder(folder, 'index');
  await clearUp(folder, manifest).finally(claim.release);
}

/** Embeds the entries into `folder`, which the caller has claimed. It goes on from an earlier attempt at the same. */
export async function writeIndex(
  folder: string,
  encoder: Encoder,
  entries: readonly Entry[],
  { fusion, textWeight, precision, search }: IndexSettings,
  task: TaskOptions,
  { imports = {}, leastMapped = LEAST_FOR_GRAPH }: Extras = {},
): Promise<IndexManifest> {
  const { dimensions } = encoder.architecture;
  const model = await modelOf(encoder);
  const corpus = await digestRecords(entries.map(withoutFields), task.signal);
  const imageRows = firstUses(entries);
  const pinned = {
    '--retriever': contentOf([model.fingerprint, model.tokenizer]),
    '--corpus': contentOf([corpus, imageRows]),
    '--precision': precision,
    '--fusion': fusion,
    '--text-weight': textWeight,
    '--search': search,
    ...(imports.text && { '--embeddings': contentOf(imports.text.sha256) }),
    ...(imports.image && { '--image-embeddings': contentOf(imports.image.sha256) }),
  };
  const checkpoints = await Checkpoints.open(folder, 'index', pinned, task);
  const { cut, rows } = await embedEntries(encoder, entries, checkpoints, { ...task, precision }, imports);

  const writeVectors = (name: string, of: (row: Row) => Vector | undefined): Promise<Part> =>
    checkpoints.once(
      `${name}-file`,
      () => writePart(folder, `${name}.f32`, vectorBytes(rows(), of)),
      (part) => isSoundPart(folder, part),
    );
  const searched = ({ entry, text, image }: Row): Vector =>
    image ? fuse(fusion, image, entry.text === '' ? undefined : text, textWeight).vector : text;

  async function writeGraph(vectors: Part): Promise<{ files: { graph: Part }; walk?: Walk }> {
    task.onNotice?.(`Linking ${entries.length} entries into an HNSW graph.`);
    if (entries.length >= leastMapped) return writeMappedParts(folder, entries, vectors, dimensions, checkpoints);
    const files = [{ path: join(folder, vectors.name), rows: entries.length }];
    const graph = await linkGraph({ files, dimensions, encoding: 'float32' }, checkpoints, 'graph');
    return { files: { graph: await writePart(folder, 'graph.usearch', [graph]) } };
  }

  const files = {
    entries: await writePart(folder, 'entries.jsonl', entryLines(entries)),
    text: await writeVectors('text', ({ text }) => text),
    image: imageRows.length > 0 ? await writeVectors('image', ({ image }) => image) : undefined,
    fused: imageRows.length > 0 ? await writeVectors('fused', searched) : undefined,
  };
  const graph = needsGraph(search, entries.length) ? await writeGraph(files.fused ?? files.text) : undefined;
  const imported = (['text', 'image'] as const).filter((modality) => imports[modality]);
  const manifest: IndexManifest = {
    model,
    corpus,
    entries: entries.length,
    images: imageRows.length,
    ...(hasGroups(entries) && { grouped: true as const }),
    cutTexts: cut,
    dimensions,
    fusion,
    textWeight,
    precision,
    ...(imported.length > 0 && { imported }),
    ...graph,
    files: { ...files, ...graph?.files },
  };
  await writeManifest(folder, 'index', manifest);
  await clearUp(folder, manifest);
  if (manifest.walk) await noteParts(folder, manifest);
  return manifest;
}

export function summaryOf(
  { model, entries, images, cutTexts, dimensions }: IndexManifest,
  linked: boolean,
): IndexSummary {
  return { retriever: model.name, entries, images, cutTexts, dimensions, search: linked ? 'hnsw' : 'exact' };
}

/** Embeds a corpus into an index folder. Run again after a stop, it resumes. */
export async function buildFolder(folder: string, options: FolderOptions): Promise<IndexManifest> {
  const given = await findImportFiles(options);
  const entries = await readCheckedCorpus(options.corpus, options);
  using encoder = await Encoder.load(options.retriever ?? DEFAULT_RETRIEVER, options);
  const claim = await claimFolder(folder, 'index');
  try {
    using scope = new Scope();
    const imports = await openImports(given, { folder, entries, encoder, fusion: options.fusion }, scope, options);
    return await writeIndex(folder, encoder, entries, options, options, { imports });
  } finally {
    await claim.release();
  }
}
