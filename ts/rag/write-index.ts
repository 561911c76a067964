/** Writes a whole index, from entries that have been checked. */
import { join } from 'node:path';
import { chunks } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { Entry } from '../data/corpus.js';
import { withoutFields } from '../data/other-fields.js';
import type { Vector } from '../metrics/vectors.js';
import type { Encoder } from '../models/encoder.js';
import type { Precision } from '../models/tower.js';
import { Checkpoints, contentOf, dropCheckpoints } from '../store/checkpoints.js';
import { digestRecords } from '../store/digest.js';
import { linkGraph } from '../store/link-graph.js';
import { claimFolder, hasWorkingFiles, writeManifest } from '../store/manifest.js';
import { embedEntries, firstUses, type Row } from './embedded.js';
import { entryLine } from './entry-file.js';
import { type Fusion, fuse } from './fusion.js';
import type { Imports } from './import/imports.js';
import {
  type IndexManifest,
  isSoundPart,
  modelOf,
  noteParts,
  type Part,
  removeUnlistedParts,
  type Walk,
  writePart,
} from './index-format.js';
import { writeMappedParts } from './mapped-parts.js';

export const SEARCH_METHODS = ['auto', 'exact', 'hnsw'] as const;

/** Below this, an exact search takes a few milliseconds, and an approximation would only blur an audit's figures. */
const LEAST_FOR_GRAPH = 200_000;
const ROWS_A_WRITE = 256;

export interface IndexSettings {
  readonly fusion: Fusion;
  readonly textWeight: number;
  readonly precision: Precision;
  readonly search: (typeof SEARCH_METHODS)[number];
}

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
  { search, ...settings }: IndexSettings,
  task: TaskOptions,
  { imports = {}, leastMapped = LEAST_FOR_GRAPH }: Extras = {},
): Promise<IndexManifest> {
  const { precision, fusion, textWeight } = settings;
  const { dimensions } = encoder.architecture;
  const model = await modelOf(encoder);
  const corpus = await digestRecords(entries.map(withoutFields), task.signal);
  const pictures = firstUses(entries);
  const pinned = {
    '--retriever': contentOf([model.fingerprint, model.tokenizer]),
    '--corpus': contentOf([corpus, pictures]),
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
    image: pictures.length > 0 ? await writeVectors('image', ({ image }) => image) : undefined,
    fused: pictures.length > 0 ? await writeVectors('fused', searched) : undefined,
  };
  const graph = needsGraph(search, entries.length) ? await writeGraph(files.fused ?? files.text) : undefined;
  const imported = (['text', 'image'] as const).filter((modality) => imports[modality]);
  const manifest: IndexManifest = {
    model,
    corpus,
    entries: entries.length,
    images: pictures.length,
    cutTexts: cut,
    dimensions,
    ...settings,
    ...(imported.length > 0 && { imported }),
    ...graph,
    files: { ...files, ...graph?.files },
  };
  await writeManifest(folder, 'index', manifest);
  await clearUp(folder, manifest);
  if (manifest.walk) await noteParts(folder, manifest);
  return manifest;
}
